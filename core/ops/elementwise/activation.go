package elementwise

import (
	"math"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/cloops"
	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The activations and gradients that TensorFlow and Keras send.
func init() {
	activation := func(name string, types tensor.DTypeSet, portable func(tensor.DType) loop) *function {
		f := &function{name: name, inputs: "features:T", output: "activations:T", types: types, portable: portable}
		register(f)
		return f
	}
	activation("Relu", tensor.Reals, withConstant("Maximum", 0, false))
	activation("Relu6", tensor.Reals, func(d tensor.DType) loop {
		return chain(functions["Relu"].loop(d), withConstant("Minimum", 6, false)(d), d.Size(), d.Size())
	})
	activation("Softplus", tensor.Floats, realLoops(vec.Softplus)).costly = true
	activation("Elu", tensor.Floats, realLoops(elu)).costly = true

	leaky := func(name, inputs, output string) {
		ops.Register(ops.Def{
			Name: name, Inputs: inputs, Outputs: output, Types: map[string]tensor.DTypeSet{"T": tensor.Floats},
			Defaults: ops.Attrs{"alpha": 0.2}, Shape: equalShapes, Axes: ops.Elementwise, Kernel: leakyRelu,
		})
	}
	leaky("LeakyRelu", "features:T", "activations:T")
	leaky("LeakyReluGrad", "gradients:T, features:T", "backprops:T")

	gradient := func(name, inputs, output string, portable func(tensor.DType) loop) {
		register(&function{name: name, inputs: inputs, output: output, types: tensor.Floats, portable: portable})
	}
	const ofResult, ofFeatures = "y:T, dy:T", "gradients:T, features:T"
	gradient("TanhGrad", ofResult, "z:T", loops{f32: tanhGrad[float32], f64: tanhGrad[float64]}.of)
	gradient("SigmoidGrad", ofResult, "z:T", loops{f32: sigmoidGrad[float32], f64: sigmoidGrad[float64]}.of)
	gradient("SqrtGrad", ofResult, "z:T", realLoops2(func(y, dy float64) float64 { return dy / (2 * y) }))
	gradient("RsqrtGrad", ofResult, "z:T", realLoops2(func(y, dy float64) float64 { return -dy * y * y * y / 2 }))
	gradient("ReciprocalGrad", ofResult, "z:T", realLoops2(func(y, dy float64) float64 { return -dy * y * y }))
	gradient("ReluGrad", ofFeatures, "backprops:T", realLoops2(func(dy, x float64) float64 { return onlyIf(x > 0, dy) }))
	gradient("Relu6Grad", ofFeatures, "backprops:T", realLoops2(func(dy, x float64) float64 { return onlyIf(x > 0 && x < 6, dy) }))
	register(&function{
		name: "SoftplusGrad", inputs: ofFeatures, output: "backprops:T", types: tensor.Floats, portable: timesSlope(vec.Sigmoid), costly: true,
	})
	gradient("EluGrad", "gradients:T, outputs:T", "backprops:T", realLoops2(func(dy, y float64) float64 { return dy * min(y+1, 1) }))

	binary("DivNoNan", tensor.Floats, realLoops2(func(x, y float64) float64 { return onlyIf(y != 0, x/y) }))
	binary("MulNoNan", tensor.Floats, realLoops2(func(x, y float64) float64 { return onlyIf(y != 0, x*y) }))
	costlyBinary("Xlogy", twoInputs, tensor.Floats, realLoops2(func(x, y float64) float64 { return onlyIf(x != 0, x*vec.Log(y)) }))
	binary("Xdivy", tensor.Floats, realLoops2(func(x, y float64) float64 { return onlyIf(x != 0, x/y) }))
	binary("SquaredDifference", tensor.Reals, func(d tensor.DType) loop {
		return chain(functions["Sub"].loop(d), functions["Square"].loop(d), d.Size(), d.Size())
	})
}

// leakyRelu scales its first input wherever its last is not positive.
func leakyRelu(c *ops.Call) error {
	// A float attribute has single precision in TensorFlow.
	alpha, d := float64(float32(c.Attrs.Float("alpha"))), c.Out[0].DType
	run := leakyLoop(cloops.Best(), alpha, d)
	if tensor.Halves.Has(d) {
		run = inFloat32(leakyLoop(cloops.Best(), alpha, tensor.Float32), d, 2, false)
	}
	if len(c.Args) == 1 {
		run = twice(run)
	}
	return runLoop(c, code{run: run}, false)
}

func leakyLoop(set *cloops.Set, alpha float64, d tensor.DType) loop {
	slopes, single := [2]float64{alpha, 1}, float32(alpha)
	portable := realLoops2(func(value, x float64) float64 { return value * slopes[bit(x > 0)] })(d)
	compiled, slope := set.Loop("Leaky", d.String(), d.Size(), d.Size(), d.Size()), unsafe.Pointer(&alpha)
	if compiled == nil {
		return portable
	}
	if d == tensor.Float32 {
		slope = unsafe.Pointer(&single)
	}
	return func(n int, out, x, y, _ unsafe.Pointer) {
		// It reads one element of its third operand, and so must not be padded.
		whole := n &^ (cloops.Unit - 1)
		if compiled.Run(whole, out, x, y, slope); whole < n {
			done := whole * d.Size()
			portable(n-whole, unsafe.Add(out, done), unsafe.Add(x, done), unsafe.Add(y, done), nil)
		}
	}
}

func elu(x float64) float64 {
	if x < 0 {
		return math.Expm1(x)
	}
	return x
}

// onlyIf returns x or zero, without a branch that data could mispredict.
func onlyIf(condition bool, x float64) float64 {
	return math.Float64frombits(math.Float64bits(x) & -uint64(bit(condition)))
}

func tanhGrad[T float](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = y[i] * (1 - T(x[i]*x[i])) //nolint:unconvert // the conversion keeps arm64 from fusing them
	}
}

func sigmoidGrad[T float](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = y[i] * x[i] * (1 - x[i])
	}
}
