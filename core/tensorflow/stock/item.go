package stock

import (
	"cmp"
	"regexp"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// value is what one of the client's handles stands for. The session's mu guards it.
type value struct {
	spec   ops.Spec // with the worker's shape, once that is known
	device string
	// handle is its name on the worker, which is new each time that its item is sent.
	handle *tfpb.RemoteTensorHandle
	stored bool
	err    error
	// owners counts the client's handle and the unfinished items that make or use it.
	owners int
	// after is the item that the next use must follow: its maker, or a variable's latest user.
	after *item
	// failedWrite is what a variable remembers.
	failedWrite error
}

// input is a value of the session, or a small tensor.
type input struct {
	*value
	inline *tfpb.TensorProto
}

// kind says how an item travels.
type kind int

const (
	pure      kind = iota // with others, and again if they fail
	upload                // like pure
	fetch                 // like pure
	effect                // alone, and once
	mark                  // not at all: it only clears a variable's failed write
	component             // in a call of its own, while the sender goes on
)

func (k kind) repeatable() bool { return k <= fetch }

// item is one piece of work, from when it is issued until the worker is done with it.
type item struct {
	id   uint64
	site int64
	kind kind
	// name and device are for errors.
	name, device   string
	inputs         []input
	outputs        []*value
	uses           []exec.Use
	done           remote.Completion
	signature      *signature      // of an op
	boundComponent *boundComponent // of a component
	step           *step           // of all but ops

	// The session's mu guards the rest.

	// An item with a failure is not sent, or if it has been, its answer is ignored.
	failure error
	// missing counts what keeps it out of the queue, and followers are kept out by it.
	missing   int
	followers []*item
	// passed is set once whatever joins the queue will run after it.
	passed bool
	// payload is an upload's tensor, which is missing while awaitsPayload is set.
	payload       *tensor.Tensor
	awaitsPayload bool
	// abort, unless nil, is closed to stop a running component.
	abort chan struct{}
}

func newItem(from *remote.Item, k kind, device string) *item {
	return &item{id: from.ID, site: from.Site, done: from.Done, kind: k, device: device}
}

// blame names the item in an error that arose in it.
func (it *item) blame(err error) error {
	if err == nil {
		return nil
	}
	return status.From(status.At(refined(err), it.name, it.device, it.site), it.id)
}

// badMatrix matches TensorFlow's complaints about a matrix that it cannot factorise.
var badMatrix = regexp.MustCompile(`is not invertible|decomposition was not successful|` + notDefinite)

// refined gives an error the kind that our own kernels would, where gRPC has no code for that.
func refined(err error) error {
	e := *status.Convert(err)
	if e.Code != status.InvalidArgument || !badMatrix.MatchString(e.Msg) {
		return err
	}
	e.Code = status.LinAlg
	return &e
}

// addOutputLocked gives the item's next id to a new value.
func (s *session) addOutputLocked(it *item, spec ops.Spec, device string) {
	spec.Value = nil
	v := &value{spec: spec, device: device, owners: 2, after: it}
	s.values[it.id+uint64(len(it.outputs))] = v
	it.outputs = append(it.outputs, v)
}

func (s *session) addInputsLocked(it *item, inputs []remote.Input) {
	it.inputs = make([]input, len(inputs))
	for i, given := range inputs {
		v, err := s.values[given.ID], given.Err
		switch {
		case err != nil:
		case given.Value != nil:
			it.inputs[i].inline, err = tfcodec.Codec{}.EncodeTensor(given.Value)
			err = it.blame(err)
		case v == nil:
			err = it.blame(status.Errorf(status.FailedPrecondition, "the worker has no tensor %d", given.ID))
		default:
			it.inputs[i].value = v
			v.owners++
			if before := v.after; before != nil && before != it && !before.passed {
				before.followers = append(before.followers, it)
				it.missing++
			}
			if v.spec.DType == tensor.Resource {
				v.after = it
			}
			if given.Consume {
				s.releaseLocked(given.ID)
			}
		}
		it.failure = cmp.Or(it.failure, err)
	}
}

// issue calls prepare, with s.mu held, to give the item its inputs and outputs, and then queues it.
func (s *session) issue(it *item, prepare func() error) {
	s.mu.Lock()
	if err := prepare(); it.failure == nil {
		it.failure = it.blame(err)
	}
	if s.down != nil && it.failure == nil {
		it.failure = copyError(s.down)
	}
	failure := it.failure
	if failure == nil {
		s.pending[it.id] = it
	}
	if it.awaitsPayload = it.kind == upload && failure == nil; it.awaitsPayload {
		it.missing++
	}
	if it.missing == 0 && s.ended.Load() == nil {
		s.queueLocked(it)
	}
	s.mu.Unlock()
	if failure != nil {
		it.done.Complete(nil, failure)
	}
}

func (s *session) queueLocked(it *item) {
	first := len(s.queue)
	s.queue = append(s.queue, it)
	for i := first; i < len(s.queue); i++ {
		// The sender takes its items in order, but does not wait for a component.
		if next := s.queue[i]; next.kind != component {
			s.queue = append(s.queue, next.pass()...)
		}
	}
	s.wakeSender()
}

// pass returns the followers that waited for nothing else.
func (it *item) pass() []*item {
	free := it.followers[:0]
	for _, follower := range it.followers {
		if follower.missing--; follower.missing == 0 {
			free = append(free, follower)
		}
	}
	it.passed, it.followers = true, nil
	return free
}

func (s *session) supplyLocked(it *item, payload *tensor.Tensor) {
	it.payload, it.awaitsPayload = payload, false
	it.missing--
	s.queueLocked(it) // an upload has no inputs
}

func (s *session) failLocked(it *item, err error) {
	if it.failure != nil {
		return
	}
	it.failure = err
	if it.awaitsPayload {
		s.supplyLocked(it, nil)
	}
	if it.abort != nil {
		close(it.abort)
	}
}

// obstacleLocked returns what keeps an item from being sent when its turn has come.
func (it *item) obstacleLocked() error {
	if it.failure != nil {
		return it.failure
	}
	for _, in := range it.inputs {
		if in.value != nil && in.err != nil {
			return in.err
		}
	}
	for _, use := range it.uses {
		if v := it.variable(use); v != nil && v.failedWrite != nil && use.Access != ops.Overwrite {
			return v.failedWrite
		}
	}
	if it.kind == fetch || it.boundComponent != nil && it.boundComponent.sendsArgument {
		return it.blame(tfrpc.CheckSize(it.inputs[0].spec.Bytes()))
	}
	return nil
}

func (it *item) variable(use exec.Use) *value {
	if use.Input >= len(it.inputs) {
		return nil
	}
	return it.inputs[use.Input].value
}

// storedLocked notes that the worker holds the item's outputs, and checks the shapes that it gave for them.
func (it *item) storedLocked(messages []*tfpb.TensorShapeProto) ([]tensor.Shape, error) {
	for _, v := range it.outputs[:min(len(messages), len(it.outputs))] {
		v.stored = true
	}
	if len(messages) != len(it.outputs) {
		return nil, status.Invalidf("gives %d results, not the %d expected", len(messages), len(it.outputs))
	}
	shapes := make([]tensor.Shape, len(messages))
	for i, v := range it.outputs {
		shape, err := tfcodec.DecodeShape(messages[i])
		if err != nil {
			return nil, err
		}
		if !shape.Known() || !v.spec.Shape.Compatible(shape) {
			return nil, status.Errorf(status.Unimplemented, "stock TensorFlow gives shape %v here, where Tensorwire gives %v", shape, v.spec.Shape)
		}
		shapes[i], v.spec.Shape = shape, shape
	}
	return shapes, nil
}

// finish ends an item. It is reported before its followers can fail, so that
// a root cause is known before its consequences.
func (s *session) finish(it *item, shapes []tensor.Shape, err error) {
	s.mu.Lock()
	err = cmp.Or(it.failure, err)
	unreported := s.pending[it.id] == it
	if unreported {
		delete(s.pending, it.id)
		s.makeRoomLocked()
	}
	s.mu.Unlock()
	if unreported {
		if err != nil {
			shapes = nil
		}
		it.done.Complete(shapes, err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, use := range it.uses {
		v := it.variable(use)
		if v != nil && (use.Access == ops.Overwrite || use.Access == ops.Update && v.failedWrite == nil) {
			if v.failedWrite = nil; err != nil {
				v.failedWrite = status.At(err, "an earlier write to the variable", "", 0)
			}
		}
	}
	for _, v := range it.outputs {
		v.err = err
		s.disownLocked(v, it)
	}
	for _, in := range it.inputs {
		if in.value != nil {
			s.disownLocked(in.value, it)
		}
	}
	it.payload.Release()
	it.payload = nil
	if it.step != nil {
		s.leaveStepLocked(it.step)
	}
	for _, follower := range it.pass() {
		s.queueLocked(follower)
	}
}

func (s *session) Release(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseLocked(id)
}

func (s *session) releaseLocked(id uint64) {
	if v := s.values[id]; v != nil {
		delete(s.values, id)
		s.disownLocked(v, nil)
	}
}

func (s *session) disownLocked(v *value, owner *item) {
	if v.after == owner {
		v.after = nil
	}
	if v.owners--; v.owners == 0 && v.stored {
		s.addCleanupLocked(deletion(v.handle), v.spec.Bytes())
	}
}

func deletion(handle *tfpb.RemoteTensorHandle) *tfpb.QueueItem {
	return &tfpb.QueueItem{Item: &tfpb.QueueItem_HandleToDecref{
		HandleToDecref: &tfpb.RemoteTensorHandle{OpId: handle.GetOpId(), OutputNum: handle.GetOutputNum()},
	}}
}
