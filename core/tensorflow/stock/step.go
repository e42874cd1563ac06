package stock

import (
	"context"
	"slices"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

var errStepOver = status.Errorf(status.Aborted, "the step is over")

// step is the session's part in a copy or a call.
type step struct {
	item *item
	// fetched passes a fetch's value to the client.
	fetched rendezvous.Table

	// The session's mu guards the rest.

	// holders counts the item until it finishes, and the client until it ends the step.
	holders int
	// onWorker is set once the worker may have state for the step.
	onWorker bool
}

func (s *session) openStepLocked(it *item) {
	it.step = &step{item: it, holders: 2}
	s.steps[it.id] = it.step
}

func (s *session) leaveStepLocked(st *step) {
	if st.holders--; st.holders == 0 && st.onWorker {
		s.addCleanupLocked(s.stepCleanup(st.item.id), 0)
	}
}

// stepCleanup drops what a step sent that nobody received, and fails its waiting receives.
func (s *session) stepCleanup(step uint64) *tfpb.QueueItem {
	return &tfpb.QueueItem{Item: &tfpb.QueueItem_CleanupFunction{CleanupFunction: &tfpb.CleanupFunctionOp{StepId: s.stepID(step)}}}
}

func (s *session) stepID(step uint64) int64 { return s.worker.firstStep + int64(step) }

func (s *session) BeginStep(id uint64, among []remote.Session) { s.hold(id, among, false) }

// hold tells the step's other kinds of worker for how long to keep what they
// send, since a stock worker pulls it. The first stock session speaks for all.
func (s *session) hold(id uint64, among []remote.Session, over bool) {
	isStock := func(other remote.Session) bool { _, ok := other.(*session); return ok }
	if among[slices.IndexFunc(among, isStock)] != remote.Session(s) {
		return
	}
	for _, other := range among {
		if !isStock(other) {
			hold := &wirepb.Request_Hold_{Hold: &wirepb.Request_Hold{Step: s.stepID(id), Over: over}}
			other.Request(&wirepb.Request{Kind: hold}, func(*wirepb.Response, error) {}) // if this fails, so does its part
		}
	}
}

func (s *session) Abort(id uint64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if it := s.pending[id]; it != nil {
		s.failLocked(it, err)
	}
}

func (s *session) EndStep(id uint64, among []remote.Session) {
	defer s.hold(id, among, true)
	s.mu.Lock()
	st := s.steps[id]
	if st != nil {
		delete(s.steps, id)
		s.leaveStepLocked(st)
	}
	s.mu.Unlock()
	if st != nil {
		st.fetched.Abort(errStepOver)
	}
}

func newHalf(t *remote.Transfer, k kind, device string) *item {
	return &item{id: t.Step, site: t.Site, done: t.Done, kind: k, name: remote.CopyName, device: device}
}

func (s *session) Send(t *remote.Transfer, source remote.Input) {
	it := newHalf(t, fetch, t.Edge.From)
	s.issue(it, func() (err error) {
		s.openStepLocked(it)
		s.addInputsLocked(it, []remote.Input{source})
		if t.Peer != nil {
			it.kind = component
			err = s.useCopyLocked(it, t, nil)
		}
		return err
	})
}

func (s *session) Receive(t *remote.Transfer) {
	it := newHalf(t, upload, t.Edge.To)
	s.issue(it, func() error {
		s.openStepLocked(it)
		s.addOutputLocked(it, t.Spec, t.Edge.To)
		if t.Peer != nil {
			it.kind = component
			if err := s.useCopyLocked(it, t, []remote.Session{t.Peer}); err != nil {
				return err
			}
		}
		return tfrpc.CheckSize(t.Spec.Bytes())
	})
}

// copyKey names the function that is one half of every copy on a route.
type copyKey struct {
	from, to string
	dtype    tensor.DType
}

// useCopyLocked makes the item receive from its one source, or send if it has none.
func (s *session) useCopyLocked(it *item, t *remote.Transfer, sources []remote.Session) error {
	return s.useBoundLocked(it, copyKey{t.Edge.From, t.Edge.To, t.Spec.DType}, sources, func(r *boundComponent) error {
		attrs := ops.Attrs{"tensor_name": tfrpc.CopyName, "send_device": t.Edge.From, "recv_device": t.Edge.To, "client_terminated": false}
		g, spec := &graph.Graph{}, ops.Spec{DType: t.Spec.DType, Shape: tensor.UnknownRank}
		var half *graph.Node
		if r.sendsArgument = len(sources) == 0; r.sendsArgument {
			arg := g.Add(graph.NewNode(graph.Structural("_Arg", nil), nil, spec))
			half = g.Add(graph.NewNode(graph.Structural("_Send", attrs), arg.Outputs()))
		} else {
			half = g.Add(graph.NewNode(graph.Structural("_Recv", attrs), nil, spec))
			g.Results = []graph.Result{{Value: half.Value()}}
		}
		half.Device, _ = device.Parse(it.device) // a Name wrote it
		def, err := tfcodec.EncodeGraph("copy", g)
		r.definition = &tfpb.RegisterFunctionOp{FunctionDef: def, IsComponentFunction: true}
		return err
	})
}

// Push implements exec.Route, for uploads alone.
func (s *session) Push(id uint64, _ rendezvous.Edge, value rendezvous.Value) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	it, err := s.pending[id], errStepOver
	switch {
	case value == nil || !tensor.Plain.Has(value.DType()):
		err = status.Errorf(status.Unimplemented, "only numbers can be sent to a stock TensorFlow worker")
	case it == nil:
	case it.failure != nil:
		err = it.failure
	case it.awaitsPayload:
		if err = tfrpc.CheckSize(len(value.Bytes())); err == nil {
			s.supplyLocked(it, value)
			return nil
		}
	}
	value.Release()
	return err
}

// Pull implements exec.Puller.
func (s *session) Pull(ctx context.Context, id uint64, edge rendezvous.Edge, deliver func(rendezvous.Value, error)) {
	s.mu.Lock()
	st := s.steps[id]
	if st != nil && st.item.kind == component {
		st.onWorker = true
	}
	s.mu.Unlock()
	switch {
	case st == nil:
		deliver(nil, errStepOver)
	case st.item.kind == fetch:
		st.fetched.Recv(rendezvous.Edge{}, deliver) // ending the step ends this too
	default:
		if i := slices.IndexFunc(s.listed, func(d *tfpb.DeviceAttributes) bool { return d.GetName() == edge.From }); i >= 0 {
			edge.Incarnation = s.listed[i].GetIncarnation()
		}
		go func() { deliver(s.worker.conn.Load().RecvTensor(ctx, s.stepID(id), edge, tfcodec.Codec{})) }()
	}
}

// acceptFetched hands the client the value that the worker returned.
func (it *item) acceptFetched(messages []*tfpb.TensorProto) error {
	if len(messages) != 1 {
		return status.Errorf(status.Internal, "the worker returned %d tensors, not 1", len(messages))
	}
	t, err := tfcodec.Codec{}.DecodeTensor(messages[0])
	if err != nil {
		return err
	}
	if want := it.inputs[0].spec; t.DType() != want.DType || !t.Shape().Equal(want.Shape) {
		defer t.Release()
		return status.Errorf(status.DType, "the worker holds a %v tensor of shape %v, not a %v one of shape %v; is result_dtypes right?",
			t.DType(), t.Shape(), want.DType, want.Shape)
	}
	return it.step.fetched.Send(rendezvous.Edge{}, t)
}
