package tfserver

import (
	"cmp"
	"sync"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

var errClosed = status.Errorf(status.Aborted, "the context was closed")

// operand is what a handle or an input stands for. Exactly one of tensor, remote and members is set.
type operand struct {
	// tensor is owned. It is in this process even if device is another task's.
	tensor *tensor.Tensor
	// remote names a tensor that device's task holds.
	remote *tfpb.RemoteTensorHandle
	// members are those of a packed value, which has no device.
	members []operand
	device  device.Name
}

// held returns the operand of a tensor that is on a device. A variable's handle is where its variable is.
func held(t *tensor.Tensor, on device.Name) operand {
	switch object := t.Object().(type) {
	case *foreignResource:
		on = object.device
	case *variable.Variable:
		if address, listed := object.Address(); listed {
			if name, err := device.Parse(address.Device); err == nil {
				on = name
			}
		}
	}
	return operand{tensor: t, device: on}
}

func (o operand) retain() operand {
	o.tensor.RetainIfAny()
	for _, member := range o.members {
		member.retain()
	}
	return o
}

func (o operand) release() {
	o.tensor.Release()
	releaseAll(o.members)
}

func releaseAll(operands []operand) {
	for _, o := range operands {
		o.release()
	}
}

type handleID struct {
	op     int64
	output int32
}

func idOf(handle *tfpb.RemoteTensorHandle) handleID {
	return handleID{handle.GetOpId(), handle.GetOutputNum()}
}

// missingHandle is the error for a handle that is not in the table.
type missingHandle struct {
	error
	op int64
}

func (m missingHandle) Unwrap() error { return m.error }

// missing has the text by which ClusterCoordinator knows of a restarted worker.
func (id handleID) missing() error {
	const text = "Unable to find the relevant tensor remote_handle: Op ID: %d, Output num: %d"
	return missingHandle{status.Invalidf(text, id.op, id.output), id.op}
}

// handles is a session's table of tensors. The zero value is ready.
type handles struct {
	mu     sync.Mutex
	byID   map[handleID]operand
	closed bool
	// loss is the failure that last ended a stream, and lostFrom the first op that it cost.
	loss     error
	lostFrom int64
}

// noteLoss remembers why the outputs of an op, and of those queued behind it,
// will never exist. The client may use them before it has heard.
func (h *handles) noteLoss(op int64, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if op > 0 && cause != h.loss { //nolint:errorlint // the very same one, come back through whyMissing
		h.loss, h.lostFrom = cause, op
	}
}

// whyMissing returns the failure that a handle was lost to, if there is one.
func (h *handles) whyMissing(m missingHandle) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.loss != nil && m.op >= h.lostFrom {
		return h.loss
	}
	return m
}

// put takes over o. As in TensorFlow, an id that is in use keeps its tensor.
func (h *handles) put(id handleID, o operand) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, used := h.byID[id]; used || h.closed {
		o.release()
		return
	}
	if h.byID == nil {
		h.byID = map[handleID]operand{}
	}
	h.byID[id] = o
}

// get returns an owned operand.
func (h *handles) get(id handleID) (operand, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	o, ok := h.byID[id]
	return o.retain(), ok
}

func (h *handles) delete(id handleID) error {
	h.mu.Lock()
	o, ok := h.byID[id]
	delete(h.byID, id)
	h.mu.Unlock()
	if !ok {
		return id.missing()
	}
	o.release()
	return nil
}

func (h *handles) usage() (tensors, bytes int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, o := range h.byID {
		if o.tensor == nil {
			continue
		}
		bytes += int64(len(o.tensor.Bytes()))
		if v, ok := o.tensor.Object().(*variable.Variable); ok {
			bytes += int64(v.Describe().Bytes())
		}
	}
	return int64(len(h.byID)), bytes
}

func (h *handles) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, o := range h.byID {
		o.release()
	}
	h.byID, h.closed = nil, true
}

// resolve returns the owned operand that a handle names, here or on another task.
func (s *session) resolve(handle *tfpb.RemoteTensorHandle) (operand, error) {
	c := s.cluster.Load()
	_, heldHere := c.own[handle.GetDevice()]
	if _, madeHere := c.own[handle.GetOpDevice()]; !heldHere && !madeHere {
		name, err := parseFull(cmp.Or(handle.GetDevice(), handle.GetOpDevice()))
		if err != nil {
			return operand{}, status.Prefixf(err, "the handle of op %d", handle.GetOpId())
		}
		if !c.isHome(name) && name.Type != "COMPOSITE" {
			return operand{remote: handle, device: name}, nil
		}
	}
	o, ok := s.handles.get(idOf(handle))
	if !ok {
		return o, idOf(handle).missing()
	}
	return o, nil
}

// inputs returns the owned operands of an operation on a device.
func (s *session) inputs(op *tfpb.Operation, on device.Name) ([]operand, error) {
	operands := make([]operand, len(op.GetOpInputs()))
	for i, input := range op.GetOpInputs() {
		var err error
		if handle := input.GetRemoteHandle(); handle != nil {
			operands[i], err = s.resolve(handle)
		} else {
			operands[i], err = s.decode(input.GetTensor(), on)
		}
		if err != nil {
			releaseAll(operands[:i])
			return nil, err
		}
	}
	return operands, nil
}

func (s *session) decode(message *tfpb.TensorProto, on device.Name) (operand, error) {
	t, err := s.codec.DecodeTensor(message)
	if err != nil {
		return operand{}, err
	}
	return held(t, on), nil
}

func (s *session) storeTensors(item *tfpb.SendTensorOp) error {
	on, err := s.cluster.Load().local(item.GetDeviceName())
	if err != nil {
		return err
	}
	operands := make([]operand, len(item.GetTensors()))
	for i, message := range item.GetTensors() {
		if operands[i], err = s.decode(message, on); err != nil {
			releaseAll(operands[:i])
			return err
		}
	}
	for i, o := range operands {
		s.handles.put(handleID{item.GetOpId(), int32(i)}, o)
	}
	return nil
}

func (s *session) storePacked(item *tfpb.SendPackedHandleOp) (err error) {
	if len(item.GetHandles()) == 0 {
		return status.Invalidf("a packed tensor needs a member")
	}
	members := make([]operand, len(item.GetHandles()))
	for i, handle := range item.GetHandles() {
		if members[i], err = s.member(handle); err == nil && members[i].members != nil {
			err = status.Invalidf("packed tensors cannot be nested")
		}
		if err != nil {
			releaseAll(members)
			return err
		}
	}
	s.handles.put(handleID{op: item.GetOpId()}, operand{members: members})
	return nil
}

func (s *session) member(handle *tfpb.SendPackedHandleOp_Handle) (operand, error) {
	if remote := handle.GetRemoteHandle(); remote != nil {
		return s.resolve(remote)
	}
	on, err := parseFull(handle.GetLocalHandle().GetDevice())
	if err != nil {
		return operand{}, err
	}
	return s.decode(handle.GetLocalHandle().GetTensor(), on)
}
