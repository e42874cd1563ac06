package worker

import (
	"maps"
	"slices"
	"sync"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// publishedStore keeps published tensors and variables for all clients. The zero value is ready.
type publishedStore struct {
	mu    sync.Mutex
	items map[string]published
}

type published struct {
	value *tensor.Tensor
	note  string
}

// put takes over value.
func (s *publishedStore) put(name string, value *tensor.Tensor, note string, replace bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, taken := s.items[name]
	if taken && !replace {
		value.Release()
		return status.Errorf(status.AlreadyExists, "the name is published already; pass replace=True")
	}
	old.value.Release()
	if s.items == nil {
		s.items = map[string]published{}
	}
	s.items[name] = published{value, note}
	return nil
}

var errNotPublished = status.Errorf(status.NotFound, "nothing is published under the name")

// get returns an item whose value the caller owns.
func (s *publishedStore) get(name string) (published, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	item, ok := s.items[name]
	if !ok {
		return item, errNotPublished
	}
	item.value.Retain()
	return item, nil
}

func (s *publishedStore) remove(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	item, ok := s.items[name]
	if !ok {
		return errNotPublished
	}
	item.value.Release()
	delete(s.items, name)
	return nil
}

func (s *publishedStore) names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.items))
}

func (s *publishedStore) clear() {
	for _, name := range s.names() {
		_ = s.remove(name) // it may be gone already
	}
}

// publication is the job that publishes a handle once its value, and earlier writes to it, are there.
type publication struct {
	session *session
	request uint64
}

func (p publication) Report(_ *exec.Job, _ []*tensor.Tensor, err error) {
	p.session.respond(p.request, nil, err)
}

func (s *session) publish(id uint64, request *wirepb.Request_Publish) {
	future := s.handles[request.GetHandle()]
	if future == nil {
		s.respond(id, nil, status.Errorf(status.FailedPrecondition, "the worker has no tensor %d", request.GetHandle()))
		return
	}
	// The client publishes only handles that are done.
	if value, _ := future.Result(); value != nil && value.DType() == tensor.Resource {
		s.chains[value.Object()] = s.executor.ChainOf(future)
	}
	s.executor.Submit(&exec.Job{
		ID: id, Device: s.devices[0], TakesResident: true, Reporter: publication{s, id},
		Inputs: []*exec.Future{future.Retain()}, Uses: []exec.Use{{Access: ops.Read}},
		Start: func(args []*tensor.Tensor, done func([]*tensor.Tensor, error)) {
			done(nil, s.server.published.put(request.GetName(), args[0], request.GetNote(), request.GetReplace()))
		},
	})
}

func (s *session) lookup(request *wirepb.Request_Lookup) (*wirepb.Response_Found, error) {
	item, err := s.server.published.get(request.GetName())
	if err != nil {
		return nil, err
	}
	spec := ops.SpecOf(item.value)
	found := &wirepb.Response_Found{Note: item.note, Variable: spec.Holds != nil}
	if found.GetVariable() {
		spec = *spec.Holds
		if s.chains[item.value.Object()] == nil {
			s.chains[item.value.Object()] = new(exec.Chain)
		}
		s.bind(request.GetHandle(), exec.ReadyOn(s.chains[item.value.Object()], item.value))
	} else {
		s.bind(request.GetHandle(), exec.Ready(item.value))
	}
	found.Dtype = int32(spec.DType)
	found.Shape = lists.Map(spec.Shape, func(n int) int64 { return int64(n) })
	return found, nil
}
