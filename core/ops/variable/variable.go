// Package variable defines mutable state on a device and the ops that use it.
package variable

import (
	"sync"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Variable is the object of a resource tensor. A read shares the stored
// tensor, and a write changes it in place only while nothing else holds it.
type Variable struct {
	spec ops.Spec
	// address and directory are set if a Directory lists the variable, whose mutex guards handles.
	address   Address
	directory *Directory
	handles   int

	mu    sync.Mutex
	value *tensor.Tensor
}

// New returns an owned resource tensor for a variable that has no value yet.
func New(dtype tensor.DType, shape tensor.Shape) *tensor.Tensor {
	v := &Variable{spec: ops.Spec{DType: dtype, Shape: shape}}
	return tensor.NewObject(tensor.Resource, nil, v, func() { v.value.Release() })
}

// Of returns the variable behind a resource tensor.
func Of(resource *tensor.Tensor) (*Variable, error) {
	v, ok := resource.Object().(*Variable)
	if !ok {
		return nil, status.Invalidf("the resource is not a variable on this device")
	}
	return v, nil
}

// Describe implements ops.Describer.
func (v *Variable) Describe() *ops.Spec { return &v.spec }

var errUnset = status.Errorf(status.FailedPrecondition, "the variable has no value yet")

// Read returns an owned snapshot.
func (v *Variable) Read() (*tensor.Tensor, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.value == nil {
		return nil, errUnset
	}
	return v.value.Retain(), nil
}

// HasValue reports whether the variable has been assigned since it was made or cleared.
func (v *Variable) HasValue() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.value != nil
}

// Clear frees the value, and reports whether there was one.
func (v *Variable) Clear() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	value := v.value
	v.value = nil
	value.Release()
	return value != nil
}

// Assign stores value, which stays the caller's.
func (v *Variable) Assign(value *tensor.Tensor) error {
	kept, err := value.Keep()
	if err != nil {
		return err
	}
	v.mu.Lock()
	v.value, kept = kept, v.value
	v.mu.Unlock()
	kept.Release()
	return nil
}

// Update atomically replaces the value by what change makes of it. change does
// not own its argument, and may overwrite it if it is Exclusive and it cannot fail.
func (v *Variable) Update(change func(*tensor.Tensor) (*tensor.Tensor, error)) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.value == nil {
		return errUnset
	}
	next, err := change(v.value)
	if err != nil {
		return err
	}
	v.value.Release()
	v.value = next
	return nil
}

// UpdateWith is Update by an op whose first input is the value.
func (v *Variable) UpdateWith(c *ops.Call, op *ops.Op, others ...*tensor.Tensor) error {
	return v.Update(func(value *tensor.Tensor) (*tensor.Tensor, error) { return updated(c, op, value, others) })
}

// updated runs an op that may overwrite value, and returns its owned result.
func updated(c *ops.Call, op *ops.Op, value *tensor.Tensor, others []*tensor.Tensor) (*tensor.Tensor, error) {
	inner := ops.Call{Op: op, Context: c.Context, Device: c.Device, Args: append([]*tensor.Tensor{value}, others...)}
	if err := inner.Prepare(); err != nil {
		return nil, err
	}
	if !inner.Out[0].Shape.Equal(value.Shape()) {
		return nil, status.Invalidf("would change a variable's shape from %v to %v", value.Shape(), inner.Out[0].Shape)
	}
	if err := inner.Run(); err != nil {
		return nil, err
	}
	return inner.Results[0], nil
}
