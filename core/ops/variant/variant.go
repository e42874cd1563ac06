// Package variant defines TensorFlow's lists and optionals, in which its
// gradients of loops and branches keep their intermediate values.
package variant

import (
	"context"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// MaxLength bounds a list, whose places are not counted as tensor memory.
	MaxLength = 1 << 22
	// MaxDepth bounds how deep variants may hold each other.
	MaxDepth = 32
)

// Kind tells what a Value is.
type Kind uint8

// The kinds.
const (
	List Kind = iota
	Some      // an optional that holds its items
	None      // an optional that holds nothing
)

// Value is the object of a scalar Variant tensor. Only the tensor's sole owner may change it.
type Value struct {
	Kind Kind
	// Items are owned. In a list, one that was never set is nil and stands for zeros.
	Items []*tensor.Tensor
	// DType and Shape describe a list's items, and Limit bounds their number unless it is negative.
	DType tensor.DType
	Shape tensor.Shape
	Limit int

	depth int
}

// Wrap takes over v, also when it fails, and returns an owned tensor.
func Wrap(v *Value) (*tensor.Tensor, error) {
	t := tensor.NewObject(tensor.Variant, nil, v, func() { tensor.ReleaseAll(v.Items) })
	for _, item := range v.Items {
		if item == nil {
			continue
		}
		if err := v.admit(item); err != nil {
			t.Release()
			return nil, err
		}
	}
	return t, nil
}

// admit checks that v may hold item.
func (v *Value) admit(item *tensor.Tensor) error {
	if v.Kind == List && (item.DType() != v.DType || !v.Shape.Compatible(item.Shape())) {
		return status.Invalidf("a list of %v tensors of shape %v cannot hold a %v tensor of shape %v", v.DType, v.Shape, item.DType(), item.Shape())
	}
	if inner, ok := item.Object().(*Value); ok {
		if inner.depth >= MaxDepth {
			return status.Invalidf("lists and optionals are nested more than %d deep", MaxDepth)
		}
		v.depth = max(v.depth, inner.depth+1)
	}
	return nil
}

// of returns the list, or the optional, that t holds.
func of(t *tensor.Tensor, list bool) (*Value, error) {
	v, ok := t.Object().(*Value)
	switch {
	case ok && (v.Kind == List) == list:
		return v, nil
	case list:
		return nil, status.Invalidf("the input is not a list")
	}
	return nil, status.Invalidf("the input is not an optional")
}

// mapped returns a tensor like v, whose item i is the owned result of item(i).
func (v *Value) mapped(item func(int) (*tensor.Tensor, error)) (_ *tensor.Tensor, err error) {
	twin := *v
	twin.Items = make([]*tensor.Tensor, len(v.Items))
	for i := range twin.Items {
		if twin.Items[i], err = item(i); err != nil {
			tensor.ReleaseAll(twin.Items)
			return nil, err
		}
	}
	return Wrap(&twin)
}

// Zeros is ZerosLike for a variant.
func (v *Value) Zeros(ctx context.Context) (*tensor.Tensor, error) {
	return v.mapped(func(i int) (*tensor.Tensor, error) {
		if v.Items[i] == nil {
			return nil, nil
		}
		return ops.Apply(ctx, "ZerosLike", nil, v.Items[i].Retain())
	})
}

// Plus is AddN for two variants.
func (v *Value) Plus(ctx context.Context, t *tensor.Tensor) (*tensor.Tensor, error) {
	other, ok := t.Object().(*Value)
	if !ok || other.Kind != v.Kind || other.DType != v.DType || len(other.Items) != len(v.Items) {
		return nil, status.Invalidf("cannot add lists or optionals that differ in kind, dtype or length")
	}
	return v.mapped(func(i int) (*tensor.Tensor, error) {
		pair := slices.DeleteFunc([]*tensor.Tensor{v.Items[i].RetainIfAny(), other.Items[i].RetainIfAny()},
			func(t *tensor.Tensor) bool { return t == nil })
		if len(pair) == 0 {
			return nil, nil
		}
		return ops.Apply(ctx, "AddN", nil, pair...)
	})
}

// scalars is the shape rule of ops whose first output is a scalar, and whose others depend on the data.
func scalars(c *ops.Call) error {
	c.Out[0].Shape = nil
	return nil
}
