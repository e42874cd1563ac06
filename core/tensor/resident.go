package tensor

import "slices"

// Resident holds a tensor's elements in an accelerator's memory. Such a tensor has no Bytes,
// and is never Exclusive. Work that makes the elements may still be running.
type Resident interface {
	// Download waits for the elements, and returns an owned tensor of the host that has them.
	Download() (*Tensor, error)
	// Free is called after the tensor's last owner.
	Free()
}

// NewResident returns an owned tensor that has taken over elements.
func NewResident(dtype DType, shape Shape, elements Resident) *Tensor {
	return NewObject(dtype, shape, elements, elements.Free)
}

// Resident returns what NewResident was given, and nil for any other tensor.
func (t *Tensor) Resident() Resident {
	if t.data != nil || t.buf.object == nil {
		return nil
	}
	elements, _ := t.buf.object.(Resident)
	return elements
}

// AnyResident reports whether some tensor is in an accelerator's memory.
func AnyResident(tensors []*Tensor) bool {
	return slices.ContainsFunc(tensors, func(t *Tensor) bool { return t.Resident() != nil })
}

// OnHost returns an owned tensor with t's elements in the host's memory. It may wait for an accelerator.
func (t *Tensor) OnHost() (*Tensor, error) {
	if elements := t.Resident(); elements != nil {
		return elements.Download()
	}
	return t.Retain(), nil
}

// MoveToHost replaces each of the owned tensors by its OnHost. After an error the rest stay as they were.
func MoveToHost(tensors []*Tensor) error {
	for i, t := range tensors {
		moved, err := t.OnHost()
		if err != nil {
			return err
		}
		t.Release()
		tensors[i] = moved
	}
	return nil
}
