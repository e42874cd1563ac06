package link

import (
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/remote/wire"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Push implements exec.Route, by whichever lane suits the value's size.
func (l *Link) Push(step uint64, edge rendezvous.Edge, value rendezvous.Value) error {
	switch {
	case value == nil:
		l.End(append(wire.AppendAddress(append(l.Begin(), byte(wire.Value)), step, edge.Key), 0), Now)
	case !tensor.Plain.Has(value.DType()):
		defer value.Release()
		return status.Errorf(status.Unimplemented, "a %v tensor cannot leave its worker", value.DType())
	case len(value.Bytes()) > wire.MaxSmallValue:
		l.SendBulk(wire.AppendAddress(nil, step, edge.Key), value)
	default:
		l.BytesSent.Add(int64(len(value.Bytes())))
		item := wire.AppendAddress(append(l.Begin(), byte(wire.Value)), step, edge.Key)
		l.End(wire.AppendTensor(append(item, 1), value), Now)
		value.Release()
	}
	return nil
}

// DeliverValue reads the rest of a Value item into its step.
func (l *Link) DeliverValue(d *wire.Decoder, steps *exec.Steps) {
	step, key := d.Address()
	var value *tensor.Tensor
	var err error
	if d.Byte() != 0 {
		if value, err = d.Tensor(); value != nil {
			l.BytesReceived.Add(int64(len(value.Bytes())))
		}
	}
	if d.Err() == nil {
		steps.Deliver(step, key, value, err)
	}
}

// DeliverBulk is Handler.Bulk for values that Push sent.
func DeliverBulk(label []byte, t *tensor.Tensor, err error, steps *exec.Steps) {
	d := wire.NewDecoder(label)
	step, key := d.Address()
	steps.Deliver(step, key, t, err)
}
