package elementwise

import (
	"math"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	rounding := func(name string, f func(float64) float64) {
		unary(name, tensor.Plain, func(d tensor.DType) loop {
			switch {
			case tensor.Complexes.Has(d):
				parts := realLoops(f)(d.Real())
				return func(n int, out, x, _, _ unsafe.Pointer) { parts(2*n, out, x, nil, nil) }
			case tensor.Floats.Has(d):
				return realLoops(f)(d)
			}
			return copyLoop(d)
		})
	}
	rounding("Floor", math.Floor)
	rounding("Ceil", math.Ceil)
	rounding("Round", math.RoundToEven)

	predicate := func(name string, portable func(tensor.DType) loop) {
		register(&function{name: name, inputs: oneInput, output: "y:bool", types: tensor.Inexact, portable: portable})
	}
	predicate("IsNan", func(d tensor.DType) loop { return twice(functions["NotEqual"].loop(d)) })
	predicate("IsInf", isInfLoops)
	predicate("IsFinite", isFiniteLoops)

	register(&function{
		name: "NextAfter", inputs: "x1:T, x2:T", output: "output:T", types: tensor.Floats,
		portable: nextAfterLoops, ownHalves: true,
	})

	fromComplex := func(name, inputs, output string, portable func(tensor.DType) loop) {
		register(&function{
			name: name, inputs: inputs, output: output, types: tensor.Complexes, portable: portable,
			defaults: ops.Attrs{"Tout": tensor.Float32}, shape: partsShape,
		})
	}
	fromComplex("Real", "input:T", "output:Tout", partLoops(0))
	fromComplex("Imag", "input:T", "output:Tout", partLoops(1))
	fromComplex("ComplexAbs", oneInput, "y:Tout", complexAbsLoops)
	fromComplex("Angle", "input:T", "output:Tout", ofParts(func(re, im float64) float64 { return atan2(im, re) }))
	register(&function{
		name: "Complex", inputs: "real:T, imag:T", output: "out:Tout", types: 1<<tensor.Float32 | 1<<tensor.Float64,
		portable: pairLoops, defaults: ops.Attrs{"Tout": tensor.Complex64}, shape: partsShape,
	})
	register(&function{name: "Conj", inputs: "input:T", output: "output:T", types: tensor.Complexes, portable: conjLoops})
	// These give x with one part taken from y, so that a variable's update can leave the other part alone.
	binary("TwWithReal", tensor.Complexes, withPartLoops(0)).Decompose = inDoubles(partsFrom(1, 0))
	binary("TwWithImag", tensor.Complexes, withPartLoops(1)).Decompose = inDoubles(partsFrom(0, 1))
}

// partsFrom joins the real part of one input and the imaginary part of another.
func partsFrom(re, im int) ops.Decomposition {
	return func(b *ops.Builder, in []ops.Value) ops.Value {
		wide := ops.Attrs{"Tout": tensor.Float64}
		return b.With("Complex", ops.Attrs{"Tout": tensor.Complex128}, b.With("Real", wide, in[re]), b.With("Imag", wide, in[im]))
	}
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func infinite(x float64) bool { return math.Abs(x) > math.MaxFloat64 }

func isInfLoops(d tensor.DType) loop {
	return loops{
		f32: isInf[float32], f64: isInf[float64],
		c64: each1(hasInf[float32]), c128: each1(hasInf[float64]),
	}.of(d)
}

func isInf[T float](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[uint8, T](n, po, px)
	for i := range out {
		out[i] = bit(infinite(float64(x[i])))
	}
}

func hasInf[T float](z [2]T) bool { return infinite(float64(z[0])) || infinite(float64(z[1])) }

func isFiniteLoops(d tensor.DType) loop {
	return loops{
		f32: isFinite[float32], f64: isFinite[float64],
		c64: each1(allFinite[float32]), c128: each1(allFinite[float64]),
	}.of(d)
}

func isFinite[T float](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[uint8, T](n, po, px)
	for i := range out {
		out[i] = bit(finite(float64(x[i])))
	}
}

func allFinite[T float](z [2]T) bool { return finite(float64(z[0])) && finite(float64(z[1])) }

func nextAfterLoops(d tensor.DType) loop {
	switch d.Size() {
	case 2:
		return nextAfter(uint16(d.Infinity()))
	case 4:
		return nextAfter(uint32(d.Infinity()))
	}
	return nextAfter(d.Infinity())
}

// nextAfter works on the bits of the format whose infinity is inf.
func nextAfter[T unsigned](inf T) loop {
	magnitude := ^T(0) >> 1
	return each2(func(x, y T) T {
		switch a, b := x&magnitude, y&magnitude; {
		case a > inf:
			return x
		case b > inf || x == y || a|b == 0:
			return y
		case a == 0:
			return y&^magnitude | 1
		case a > b || (x^y)&^magnitude != 0:
			return x - 1
		}
		return x + 1
	})
}

// partsShape is the shape rule of ops between a complex dtype and that of its parts.
func partsShape(c *ops.Call) error {
	whole, parts := c.In[0].DType, c.Out[0].DType
	if !tensor.Complexes.Has(whole) {
		whole, parts = parts, whole
	}
	if !tensor.Complexes.Has(whole) || whole.Real() != parts {
		return status.Errorf(status.DType, "cannot give %v from %v; set Tout to match", c.Out[0].DType, c.In[0].DType)
	}
	return ops.BroadcastShape(c)
}

func partLoops(which int) func(tensor.DType) loop {
	return func(d tensor.DType) loop { return loops{c64: part[float32](which), c128: part[float64](which)}.of(d) }
}

func ofParts(f func(re, im float64) float64) func(tensor.DType) loop {
	return func(d tensor.DType) loop {
		return loops{
			c64:  each1(func(z [2]float32) float32 { return float32(f(float64(z[0]), float64(z[1]))) }),
			c128: each1(func(z [2]float64) float64 { return f(z[0], z[1]) }),
		}.of(d)
	}
}

// complexAbsLoops gives what hypot does, and for complex128 takes the roots in vectors.
func complexAbsLoops(d tensor.DType) loop {
	if d != tensor.Complex128 {
		return ofParts(hypot)(d)
	}
	root := functions["Sqrt"].loop(tensor.Float64)
	return func(n int, po, px, _, _ unsafe.Pointer) {
		all, numbers := view1[float64, [2]float64](n, po, px)
		for lo := 0; lo < n; lo += block {
			out := all[lo:min(lo+block, n)]
			z := numbers[lo:][:len(out)]
			usual := true
			for i := range out {
				out[i] = math.FMA(z[i][0], z[i][0], z[i][1]*z[i][1])
				if !(out[i] > 0x1p-900 && out[i] < 0x1p900) && z[i] != [2]float64{} {
					usual = false
				}
			}
			if at := unsafe.Pointer(&out[0]); usual {
				root(len(out), at, at, at, nil)
				continue
			}
			for i := range out {
				out[i] = hypot(z[i][0], z[i][1])
			}
		}
	}
}

func pairLoops(d tensor.DType) loop { return loops{f32: pair[float32], f64: pair[float64]}.of(d) }

func pair[T float](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[[2]T, T](n, po, px, py)
	for i := range out {
		out[i] = [2]T{x[i], y[i]}
	}
}

func withPartLoops(which int) func(tensor.DType) loop {
	return func(d tensor.DType) loop {
		return loops{c64: withPart[float32](which), c128: withPart[float64](which)}.of(d)
	}
}

func withPart[T float](which int) loop {
	return each2(func(x, y [2]T) [2]T {
		x[which] = y[which]
		return x
	})
}

func conjLoops(d tensor.DType) loop { return loops{c64: conj[float32], c128: conj[float64]}.of(d) }

func conj[T float](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[[2]T, [2]T](n, po, px)
	for i := range out {
		out[i] = [2]T{x[i][0], -x[i][1]}
	}
}
