package worker

import (
	"runtime"

	"github.com/tensorwire/tensorwire/core/accel"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote/link"
	"github.com/tensorwire/tensorwire/core/remote/wire"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// signature is an op that the client has defined, or why it cannot run here.
type signature struct {
	op   *ops.Op
	uses []exec.Use
	err  error
}

// Items implements link.Handler for the client's link.
func (s *session) Items(batch []byte) error {
	err := s.readItems(batch)
	// A launch has a goroutine of its own. Lending it this thread, which would only poll, spares waking another.
	if len(s.accelerators) > 0 && s.launching.Swap(false) {
		runtime.Gosched()
	}
	return err
}

func (s *session) readItems(batch []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := wire.NewDecoder(batch)
	for d.More() && !s.closed {
		switch kind := wire.Kind(d.Byte()); kind {
		case wire.Execute:
			s.execute(&d)
		case wire.Release:
			s.bind(d.Uint(), nil)
		case wire.Send, wire.Receive:
			s.transfer(kind, &d)
		case wire.Call:
			s.call(&d)
		case wire.Value:
			s.client.DeliverValue(&d, &s.steps)
		case wire.Keep, wire.Resume, wire.Repaid:
			s.client.HandleItem(kind, &d)
		case wire.Define:
			s.define(&d)
		case wire.Abort:
			s.steps.Abort(d.Uint(), d.Error())
		case wire.Cancel:
			cause := d.Error()
			s.executor.Cancel(cause)
			s.steps.AbortAll(cause)
			s.foreign.DropSteps()
		case wire.Peer:
			s.addPeer(&d)
		case wire.Request:
			s.request(&d)
		case wire.HandedOver:
			s.handedOver.Store(true)
		default:
			d.Fail("unknown kind")
		}
	}
	return d.Err()
}

// Bulk implements link.Handler.
func (s *session) Bulk(label []byte, t *tensor.Tensor, err error) {
	link.DeliverBulk(label, t, err, &s.steps)
}

// Place implements link.Placer.
func (s *session) Place(
	label []byte, dtype tensor.DType, shape tensor.Shape, allocate tensor.Allocator,
) (*tensor.Tensor, exec.Later, error) {
	d := wire.NewDecoder(label)
	step, _ := d.Address()
	return s.steps.Place(s.executor, step, dtype, shape, allocate)
}

// bind makes an id name a future, which it takes over, or nothing.
func (s *session) bind(id uint64, future *exec.Future) {
	if old := s.handles[id]; old != nil {
		delete(s.handles, id)
		old.Release()
	}
	if future != nil {
		s.handles[id] = future
	}
}

func (s *session) define(d *wire.Decoder) {
	var definition tfpb.NodeDef
	d.Message(&definition)
	var sig signature
	attrs, err := tfcodec.DecodeOpAttrs(definition.GetOp(), definition.GetAttr())
	if err == nil {
		sig.op, err = ops.Bind(definition.GetOp(), attrs)
	}
	if sig.err = err; err == nil {
		sig.uses = exec.UsesOf(sig.op)
	}
	s.signatures = append(s.signatures, sig)
}

// item is a job for the client, and answers it.
type item struct {
	exec.Job
	session    *session
	wantShapes bool
	// launches, unless nil, is work on accelerators that must end before the item has.
	launches *accel.Launches
	space    [4]*exec.Future // for the inputs and outputs of most ops
}

// readItem reads a head, and returns nil if it is malformed.
func (s *session) readItem(d *wire.Decoder) *item {
	it := s.spare
	if s.spare = nil; it == nil {
		it = new(item)
	}
	it.session = s
	it.ID, it.Site, it.Device, it.Reporter = d.Uint(), int64(d.Uint()), s.devices[0], it
	outputs := d.Uint()
	it.Inputs, it.Outputs, it.wantShapes = it.space[:0:3], it.space[3:3], outputs&1 != 0
	it.InPlace = outputs&2 != 0
	for range d.Count() {
		it.Inputs = append(it.Inputs, s.readInput(d, it.ID))
	}
	if outputs>>2 > ops.MaxListLength {
		d.Fail("too many outputs")
	}
	if d.Err() != nil {
		for _, input := range it.Inputs {
			input.Release()
		}
		return nil
	}
	for i := range outputs >> 2 {
		output := new(exec.Future)
		it.Outputs = append(it.Outputs, output)
		s.bind(it.ID+i, output)
	}
	return it
}

func (s *session) readInput(d *wire.Decoder, item uint64) *exec.Future {
	tag := d.Uint()
	switch tag & 3 {
	case wire.InputError:
		return exec.Failed(d.Error())
	case wire.InputValue:
		value, err := d.Tensor()
		if err != nil {
			return exec.Failed(err)
		}
		s.client.BytesReceived.Add(int64(len(value.Bytes())))
		return exec.Ready(value)
	}
	id := item - tag>>2
	future := s.handles[id]
	switch {
	case future == nil:
		return exec.Failed(status.Errorf(status.FailedPrecondition, "the worker has no tensor %d", id))
	case tag&3 == wire.InputConsumed:
		delete(s.handles, id)
		return future
	}
	return future.Retain()
}

// refuse makes the item fail with err when its turn comes.
func (it *item) refuse(err error) {
	it.Op, it.Start = nil, func(args []*tensor.Tensor, done func([]*tensor.Tensor, error)) {
		tensor.ReleaseAll(args)
		done(nil, err)
	}
}

// Report implements exec.Reporter.
func (it *item) Report(_ *exec.Job, results []*tensor.Tensor, err error) {
	if it.Step != nil {
		it.Step.End()
	}
	var shapes []tensor.Shape
	if it.wantShapes {
		shapes = lists.Map(results, (*tensor.Tensor).Shape)
	}
	if it.launches == nil || err != nil {
		it.answer(shapes, err)
		return
	}
	it.launches.Then(func(err error) {
		if err != nil {
			err = status.From(status.At(err, "", it.Device, it.Site), it.ID)
		}
		it.answer(shapes, err)
	})
}

func (it *item) answer(shapes []tensor.Shape, err error) {
	client := it.session.client
	b := client.Begin()
	switch {
	case err != nil:
		b = wire.AppendError(wire.AppendUint(append(b, byte(wire.Failed)), it.ID), err)
	case it.wantShapes:
		b = wire.AppendUint(wire.AppendUint(append(b, byte(wire.Shaped)), it.ID), len(shapes))
		for _, shape := range shapes {
			b = wire.AppendShape(b, shape)
		}
	default:
		b = wire.AppendUint(append(b, byte(wire.Done)), it.ID)
	}
	client.End(b, link.Now)
}

func (s *session) execute(d *wire.Decoder) {
	number, index := d.Uint(), d.Uint()
	it := s.readItem(d)
	switch {
	case it == nil:
		return
	case number >= uint64(len(s.signatures)):
		it.refuse(status.Invalidf("op %d was never defined", number))
	case index >= uint64(len(s.devices)):
		it.refuse(status.Errorf(status.NotFound, "the worker has only %d devices", len(s.devices)))
	default:
		sig := s.signatures[number]
		if it.Op, it.Uses, it.Device = sig.op, sig.uses, s.devices[index]; sig.err != nil {
			it.refuse(sig.err)
		} else if index >= uint64(s.server.config.Devices) {
			it.runOnDevice()
		}
	}
	if s.executor.Submit(&it.Job) {
		*it = item{}
		s.spare = it
	}
}

func (s *session) transfer(kind wire.Kind, d *wire.Decoder) {
	edge := rendezvous.Edge{From: d.Text(), To: d.Text()}
	it := s.readItem(d)
	if it == nil {
		return
	}
	it.Step = s.steps.Declare(s.executor.Context(), it.ID, s.routes)
	switch {
	case kind == wire.Send && len(it.Inputs) == 1:
		it.Device, it.Start = edge.From, it.Step.Sending(edge)
	case kind == wire.Receive && len(it.Inputs) == 0:
		if it.Device, it.Start = edge.To, it.Step.Receiving(edge); s.accelerators[edge.To] != nil {
			it.receiveOnAccelerator()
		}
	default:
		it.refuse(status.Invalidf("half of a copy cannot take %d inputs", len(it.Inputs)))
	}
	s.executor.Submit(&it.Job)
}

func (s *session) call(d *wire.Decoder) {
	component := s.components[string(d.Bytes())]
	it := s.readItem(d)
	switch {
	case it == nil:
		return
	case component == nil:
		it.refuse(status.Errorf(status.NotFound, "the function could not be registered on the worker"))
	case len(component.Args) != len(it.Inputs):
		it.refuse(status.Invalidf("the function takes %d arguments, not %d", len(component.Args), len(it.Inputs)))
	default:
		ctx := s.executor.Context()
		if it.TakesResident = component.OnAccelerator; it.TakesResident {
			it.launches = new(accel.Launches)
			s.launching.Store(true)
			ctx = accel.WithLaunches(ctx, it.launches)
		}
		it.Step = s.steps.Declare(ctx, it.ID, s.routes)
		it.Start, it.Uses = it.Step.Running(component), component.Uses()
	}
	s.executor.Submit(&it.Job)
}
