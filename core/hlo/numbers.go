package hlo

import (
	"math"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// Widened converts 16-bit floats to float32, in which kernels compute them.
func (x *Value) Widened() *Value {
	if tensor.Halves.Has(x.DType) {
		return x.Convert(tensor.Float32)
	}
	return x
}

// Bitcast takes the bits of reals for those of another real dtype of their size.
func (x *Value) Bitcast(dtype tensor.DType) *Value {
	if x.DType == dtype {
		return x
	}
	return x.b.Emit("bitcast_convert", Type{dtype, x.Shape}, "", x)
}

// IsNaN is x != x.
func (x *Value) IsNaN() *Value { return x.Is(NE, x) }

// Parts returns the real and imaginary parts of complex numbers.
func (x *Value) Parts() (re, im *Value) {
	if x.op == "complex" {
		return x.operands[0], x.operands[1]
	}
	part := Type{x.DType.Real(), x.Shape}
	return x.b.Emit("real", part, "", x), x.b.Emit("imag", part, "", x)
}

// Complex joins parts of float32 or float64.
func Complex(re, im *Value) *Value {
	both, dtype := Together(re, im), tensor.Complex64
	if re.DType == tensor.Float64 {
		dtype = tensor.Complex128
	}
	return re.b.Emit("complex", Type{dtype, both[0].Shape}, "", both...)
}

// Lowest returns the scalar of x's dtype that nothing is below.
func (x *Value) Lowest() *Value {
	switch {
	case tensor.Floats.Has(x.DType):
		return x.Like(math.Inf(-1))
	case tensor.Signed.Has(x.DType):
		return Scalar(x.b, x.DType, -1<<(8*x.DType.Size()-1))
	}
	return x.Like(0)
}

// Highest returns the scalar of x's dtype that nothing is above.
func (x *Value) Highest() *Value {
	switch {
	case tensor.Floats.Has(x.DType):
		return x.Like(math.Inf(1))
	case tensor.Signed.Has(x.DType):
		return Scalar(x.b, x.DType, 1<<(8*x.DType.Size()-1)-1)
	}
	return Scalar(x.b, x.DType, -1)
}

// Sum adds along axes, in x's own dtype.
func (x *Value) Sum(axes ...int) *Value { return x.Reduce(axes, x.Like(0), (*Value).Add) }

// Any reports whether some element of x holds.
func (x *Value) Any() *Value { return x.Not().All().Not() }

// Iterate replaces values by body(values) for as long as test(values) holds. Nothing can stop it, so it
// is for the few rounds of an algorithm. Neither function may call Require.
func (b *Builder) Iterate(values []*Value, test func([]*Value) *Value, body func([]*Value) []*Value) []*Value {
	types := Types(values)
	condition := b.Region(types, func(args []*Value) []*Value { return []*Value{test(args)} })
	return b.EmitAll("while", types, "", values, condition, b.Region(types, body))
}
