package hlo

import (
	"context"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// These are StableHLO's own ops, with its meaning, except that they broadcast as NumPy does.

// Scalar returns a constant of the dtype, converted from number as the CPU would.
func Scalar[T int | int64 | uint64 | float64](b *Builder, dtype tensor.DType, number T) *Value {
	var given *tensor.Tensor
	switch number := any(number).(type) {
	case int:
		given = tensor.Of(nil, int64(number))
	case int64:
		given = tensor.Of(nil, number)
	case uint64:
		given = tensor.Of(nil, number)
	case float64:
		given = tensor.Of(nil, number)
	}
	converted := status.Must(ops.Apply(context.Background(), "Cast", ops.Attrs{"DstT": dtype}, given))
	defer converted.Release()
	v := b.constant(b.text, Type{DType: dtype}, converted.Bytes())
	v.recipe = &recipe{fixed: true, constant: onHeap(converted)}
	return v
}

// Int returns an int64 scalar.
func (b *Builder) Int(n int) *Value { return Scalar(b, tensor.Int64, n) }

// Like returns a scalar of x's dtype.
func (x *Value) Like(number float64) *Value { return Scalar(x.b, x.DType, number) }

// Unary applies an op whose result has the type of its operand, such as "negate" or "chlo.erf".
func (x *Value) Unary(op string) *Value { return x.b.Emit(op, x.Type, "", x) }

// Binary applies an op whose result has the dtype of its operands, such as "maximum".
func (x *Value) Binary(op string, y *Value) *Value {
	both := Together(x, y)
	return x.b.Emit(op, both[0].Type, "", both...)
}

// Add is x + y.
func (x *Value) Add(y *Value) *Value { return x.Binary("add", y) }

// Sub is x - y.
func (x *Value) Sub(y *Value) *Value { return x.Binary("subtract", y) }

// Mul is x * y.
func (x *Value) Mul(y *Value) *Value { return x.Binary("multiply", y) }

// Div is x / y, which rounds integers towards zero.
func (x *Value) Div(y *Value) *Value { return x.Binary("divide", y) }

// And is x & y.
func (x *Value) And(y *Value) *Value { return x.Binary("and", y) }

// Or is x | y.
func (x *Value) Or(y *Value) *Value { return x.Binary("or", y) }

// Not is ~x.
func (x *Value) Not() *Value { return x.Unary("not") }

// Direction is the kind of a comparison.
type Direction string

// The directions.
const (
	EQ Direction = "EQ"
	NE Direction = "NE"
	LT Direction = "LT"
	LE Direction = "LE"
	GT Direction = "GT"
	GE Direction = "GE"
)

// Is compares x with y.
func (x *Value) Is(direction Direction, y *Value) *Value {
	both, attrs := Together(x, y), "comparison_direction = #stablehlo<comparison_direction "+string(direction)+">"
	if tensor.Signed.Has(x.DType) { // or else constants are folded as if they were unsigned
		attrs += ", compare_type = #stablehlo<comparison_type SIGNED>"
	}
	return x.b.Emit("compare", Type{tensor.Bool, both[0].Shape}, attrs, both...)
}

// Pick takes from yes where x holds, and elsewhere from no.
func (x *Value) Pick(yes, no *Value) *Value {
	all := Together(x, yes, no)
	return x.b.Emit("select", all[1].Type, "", all...)
}

// Convert changes the dtype. What becomes of a value that does not fit is up to the device.
func (x *Value) Convert(dtype tensor.DType) *Value {
	if x.DType == dtype {
		return x
	}
	return x.b.Emit("convert", Type{dtype, x.Shape}, "", x)
}

// Together broadcasts values to one shape.
func Together(values ...*Value) []*Value {
	var shape tensor.Shape
	for _, v := range values {
		shape = status.Must(tensor.Broadcast(shape, v.Shape))
	}
	broadcast := make([]*Value, len(values))
	for i, v := range values {
		broadcast[i] = v.Broadcast(shape)
	}
	return broadcast
}
