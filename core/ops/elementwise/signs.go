package elementwise

import (
	"math"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// These are NumPy's functions that look at a float's sign, or skip a NaN. TensorFlow takes several ops for each.
func init() {
	unary("TwTrunc", tensor.Floats, realLoops(math.Trunc)).Decompose = func(b *ops.Builder, in []ops.Value) ops.Value {
		x := in[0]
		return b.Where(b.Op("Less", x, b.Like(x, 0)), b.Op("Ceil", x), b.Op("Floor", x))
	}
	negative := &function{name: "TwSignBit", inputs: oneInput, output: "y:bool", types: tensor.Floats, portable: signBitLoops.of}
	register(negative).Decompose = func(b *ops.Builder, in []ops.Value) ops.Value { return signBitInSteps(b, in[0]) }
	binary("TwCopySign", tensor.Floats, copySignLoops.of).Decompose = func(b *ops.Builder, in []ops.Value) ops.Value {
		x := in[0]
		return b.Where(b.Op("NotEqual", signBitInSteps(b, x), signBitInSteps(b, in[1])), b.Op("Neg", x), x)
	}
	binary("TwFMax", tensor.Floats, realLoops2(skippingNaN(math.Max))).Decompose = skippingNaNInSteps("Maximum")
	binary("TwFMin", tensor.Floats, realLoops2(skippingNaN(math.Min))).Decompose = skippingNaNInSteps("Minimum")
}

var (
	signBitLoops  = loops{f32: signBit[int32], f64: signBit[int64]}
	copySignLoops = loops{f32: copySign[uint32], f64: copySign[uint64]}
)

func signBit[T signed](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[uint8, T](n, po, px)
	for i := range out {
		out[i] = bit(x[i] < 0)
	}
}

func copySign[T unsigned](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	magnitude := ^T(0) >> 1
	for i := range out {
		out[i] = x[i]&magnitude | y[i]&^magnitude
	}
}

func signBitInSteps(b *ops.Builder, x ops.Value) ops.Value {
	whole := map[int]tensor.DType{2: tensor.Int16, 4: tensor.Int32, 8: tensor.Int64}[x.DType.Size()]
	bits := b.With("Bitcast", ops.Attrs{"type": whole}, x)
	return b.Op("Less", bits, b.Like(bits, 0))
}

func skippingNaN(choose func(x, y float64) float64) func(x, y float64) float64 {
	return func(x, y float64) float64 {
		switch {
		case math.IsNaN(x):
			return y
		case math.IsNaN(y):
			return x
		}
		return choose(x, y)
	}
}

func skippingNaNInSteps(choose string) ops.Decomposition {
	return func(b *ops.Builder, in []ops.Value) ops.Value {
		x, y := in[0], in[1]
		return b.Where(b.Op("IsNan", x), y, b.Where(b.Op("IsNan", y), x, b.Op(choose, x, y)))
	}
}
