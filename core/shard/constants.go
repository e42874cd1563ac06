package shard

import (
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Constant returns an array outside with the value of t, which must need no releasing.
func (pl *planner) Constant(t *tensor.Tensor) *Array {
	x := pl.newValue(ops.SpecOf(t), Place{planner: pl}, value{step: -1, certain: true})
	pl.plan.Constants[x.id] = t
	return x
}

// Bytes gives a constant of any dtype. It borrows data, so that a plan needs no releasing.
func (pl *planner) Bytes(dtype tensor.DType, shape tensor.Shape, data []byte) *Array {
	t, err := tensor.Borrow(dtype, shape, data, func() {})
	pl.Must(err)
	return pl.Constant(t)
}

// IntsShaped gives an int64 constant.
func (pl *planner) IntsShaped(shape tensor.Shape, ns ...int) *Array {
	return pl.Bytes(tensor.Int64, shape, tensor.BytesOf(lists.Map(ns, func(n int) int64 { return int64(n) })))
}

// Int gives an int64 scalar.
func (pl *planner) Int(n int) *Array { return pl.IntsShaped(nil, n) }

// Ints gives an int64 vector.
func (pl *planner) Ints(ns ...int) *Array { return pl.IntsShaped(tensor.Shape{len(ns)}, ns...) }

// Empty gives an array that has no elements.
func (pl *planner) Empty(dtype tensor.DType, shape tensor.Shape) *Array {
	return pl.Bytes(dtype, shape, []byte{})
}

// Zero gives a scalar of a dtype.
func (pl *planner) Zero(dtype tensor.DType) *Array {
	return pl.Bytes(dtype, nil, tensor.BytesOf(make([]uint64, 2))[:dtype.Size()])
}

// Number gives a scalar of a dtype, here.
func (p Place) Number(dtype tensor.DType, number float64) *Array {
	return p.Cast(p.Bytes(tensor.Float64, nil, tensor.BytesOf([]float64{number})), dtype)
}
