package elementwise

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/cloops"
	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// twins runs a portable loop, and the compiled one of each set, and requires that the sets give the same bits.
// It returns nil if there is no compiled one.
func twins(t *testing.T, what any, compiled func(*cloops.Set) *cloops.Loop, portable loop, result tensor.DType, inputs ...*tensor.Tensor) (got, want *tensor.Tensor) {
	t.Helper()
	by := func(c code) *tensor.Tensor {
		out := run(t, "Cast", ops.Attrs{"DstT": result}, counting(inputs[0].Shape(), 1))
		apply(c, false, out, inputs...)
		return out
	}
	for _, set := range cloops.Sets() {
		l, before := compiled(set), got
		if l == nil {
			return nil, nil
		}
		if got = by(code{run: l.Run}); before != nil {
			requireSame(t, fmt.Sprint(what, " with ", set.Name), got, before)
		}
	}
	return got, by(code{run: portable})
}

// corners returns arguments in which every two special values meet, followed by ordinary ones and random bits.
func corners(t *testing.T, random *rand.Rand, d tensor.DType, second bool) *tensor.Tensor {
	t.Helper()
	var special, values []float64
	for _, x := range []float64{0, 5e-324, 1e-40, 1e-30, 0.5, 1, 2, 3, math.Pi, 88.72, 88.73, 89.4, 103.9, 709.78, 709.79, 710.4, 745, 1e30, 3e38, 1.7e308, math.Inf(1), math.NaN()} {
		special = append(special, x, -x)
	}
	for i := range len(special) * len(special) {
		if second {
			i /= len(special)
		}
		values = append(values, special[i%len(special)])
	}
	for range 2000 {
		values = append(values, math.Ldexp(random.NormFloat64(), random.IntN(20)-12), 80*random.Float64()-40)
	}
	known := run(t, "Cast", ops.Attrs{"DstT": d}, tensor.Of(tensor.Shape{len(values)}, values...))
	out := sample(t, random, d, tensor.Shape{len(values) + 3001})
	copy(out.Bytes(), known.Bytes())
	return out
}

func TestCompiledCastsAgreeWithPortableOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, from := range plainDTypes() {
		x := corners(t, random, from, false)
		for _, to := range plainDTypes() {
			compiled := func(set *cloops.Set) *cloops.Loop { return compiledCast(set, from, to) }
			if got, want := twins(t, to, compiled, portableCast(from, to), to, x); got != nil {
				requireSame(t, fmt.Sprint(from, " to ", to), got, want)
			}
		}
	}
}

// The distance from exact results is measured in tests/ops/test_elementwise_accuracy.py.
func TestCompiledLoopsAgreeWithPortableOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, d := range plainDTypes() {
		operands := []*tensor.Tensor{corners(t, random, d, false), corners(t, random, d, true), corners(t, random, d, false)}
		// Long integers are divided in another way where all of them are small.
		small := run(t, "Cast", ops.Attrs{"DstT": d}, counting(tensor.Shape{1000}, -7919))
		for _, name := range slices.Sorted(maps.Keys(functions)) {
			f := functions[name]
			if !f.types.Has(d) || f.shape != nil {
				continue
			}
			t.Run(fmt.Sprint(name, "/", d), func(t *testing.T) {
				inputs, result := slices.Clone(operands[:Arity(name)]), dtypeOf(&f.def.OutputArgs()[0], d)
				if name == "SelectV2" {
					inputs[0] = sample(t, random, tensor.Uint8, inputs[0].Shape())
				}
				compiled := func(set *cloops.Set) *cloops.Loop { return f.compiled(set, d) }
				got, want := twins(t, name, compiled, f.inGo(d), result, inputs...)
				switch {
				case got == nil:
				case strings.HasPrefix(name, "Floor") && len(inputs) == 2:
					requireSame(t, name, got, want)
					got, want = twins(t, name, compiled, f.inGo(d), result, small, run(t, "Cast", ops.Attrs{"DstT": d}, run(t, "Cast", ops.Attrs{"DstT": tensor.Int8}, small)))
					requireSame(t, name, got, want)
				case f.costly && tensor.Floats.Has(d):
					requireNear(t, name, got, want, inputs)
				default:
					requireSame(t, name, got, want)
				}
			})
		}
	}
}

func TestCompiledLeakyLoopsAgreeWithPortableOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, d := range []tensor.DType{tensor.Float32, tensor.Float64} {
		x, y := corners(t, random, d, false), corners(t, random, d, true)
		got, want := sample(t, random, d, x.Shape()), sample(t, random, d, x.Shape())
		apply(code{run: leakyLoop(nil, -0.375, d)}, false, want, x, y)
		for _, set := range cloops.Sets() {
			apply(code{run: leakyLoop(set, -0.375, d)}, false, got, x, y)
			requireSame(t, set.Name, got, want)
		}
	}
}

// Some loops take another way where an operand is the same throughout.
func TestScalarOperandsChangeNoBits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, d := range plainDTypes() {
		if tensor.Halves.Has(d) { // whose loops are those of float32
			continue
		}
		x := corners(t, random, d, false)
		for _, name := range []string{"FloorDiv", "RightShift", "Pow", "TwPowOrRoot"} {
			for _, value := range []uint8{1, 2, 3, 7, 8, 127, 255} {
				for _, set := range cloops.Sets() {
					l := functions[name].compiled(set, d)
					for place := 0; place < 2 && l != nil; place++ {
						n, at := x.Size()&^(cloops.Unit-1)-cloops.Unit, [2]unsafe.Pointer{address(x), address(x)}
						at[place] = constant(value, d, n+cloops.Unit)
						view[byte](at[place], (n+1)*d.Size())[n*d.Size()] ^= 1 // which only the longer run sees
						got, want := run(t, "Cast", ops.Attrs{"DstT": d}, counting(tensor.Shape{n}, 1)), run(t, "Cast", ops.Attrs{"DstT": d}, counting(tensor.Shape{n + cloops.Unit}, 1))
						l.Run(n, address(got), at[0], at[1], nil)
						l.Run(n+cloops.Unit, address(want), at[0], at[1], nil)
						requireSame(t, fmt.Sprint(name, " ", d, " ", value, " ", place), got, want.View(d, got.Shape(), 0))
					}
				}
			}
		}
	}
}

// Many loops take another way for a whole vector if one lane needs it.
func TestNeighboursChangeNoBits(t *testing.T) {
	const n, apart = 1024, 5
	random, odd := rand.New(rand.NewPCG(1, 2)), []float64{math.NaN(), math.Inf(1), 0, -1e-40, 3e38, 2, 0.5}
	for _, d := range []tensor.DType{tensor.Float32, tensor.Float64} {
		var operands [2][2]*tensor.Tensor // plain, and then with odd neighbours
		for place := range 2 {
			values := make([]float64, n)
			for i := range values {
				values[i] = math.Ldexp(0.5+random.Float64(), i/256-2)
			}
			operands[0][place] = run(t, "Cast", ops.Attrs{"DstT": d}, tensor.Of(tensor.Shape{n}, values...))
			for i := 0; i < n; i += apart {
				values[i] = odd[random.IntN(len(odd))]
			}
			operands[1][place] = run(t, "Cast", ops.Attrs{"DstT": d}, tensor.Of(tensor.Shape{n}, values...))
		}
		for name, f := range functions {
			for _, set := range cloops.Sets() {
				if !f.costly || !f.types.Has(d) || f.compiled(set, d) == nil {
					continue
				}
				var results [2]*tensor.Tensor
				for i, in := range operands {
					results[i] = sample(t, random, d, tensor.Shape{n})
					f.compiled(set, d).Run(n, address(results[i]), address(in[0]), address(in[1]), nil)
					for at := 0; at < n; at += apart {
						clear(results[i].Bytes()[at*d.Size():][:d.Size()])
					}
				}
				requireSame(t, fmt.Sprint(name, " ", d, " ", set.Name), results[1], results[0])
			}
		}
	}
}

func TestGatesGiveNoSubnormals(t *testing.T) {
	const n = 1 << 12
	xs, ones := make([]float32, n), make([]float32, n)
	for i := range xs {
		xs[i], ones[i] = -float32(i)/32, 1
	}
	for _, gate := range []string{"TwSilu", "TwGelu", "TwGeluTanh"} {
		for name, first := range map[string][]float32{gate: xs, gate + "Grad": ones} {
			for _, set := range cloops.Sets() {
				got := make([]float32, n)
				functions[name].compiled(set, tensor.Float32).Run(n, unsafe.Pointer(&got[0]), unsafe.Pointer(&first[0]), unsafe.Pointer(&xs[0]), nil)
				for i, y := range got {
					if y != 0 && math.Abs(float64(y)) < 0x1p-126 {
						t.Fatalf("%s of %v in %s is %v", name, xs[i], set.Name, y)
					}
				}
			}
		}
	}
}

func requireNear(t *testing.T, name string, got, want *tensor.Tensor, inputs []*tensor.Tensor) {
	t.Helper()
	wide := func(x *tensor.Tensor) []float64 {
		return tensor.Data[float64](run(t, "Cast", ops.Attrs{"DstT": tensor.Float64}, x))
	}
	d := got.DType()
	epsilon := math.Ldexp(1, -d.FractionBits())
	smallest := map[tensor.DType]float64{tensor.Float16: 0x1p-24, tensor.BFloat16: 0x1p-133, tensor.Float32: 0x1p-149, tensor.Float64: 0x1p-1074}[d]
	as, bs, firsts, lasts := wide(got), wide(want), wide(inputs[0]), wide(inputs[len(inputs)-1])
	isGate, isSlope := strings.Contains(name, "elu") && name != "Elu" || strings.Contains(name, "Silu"), strings.HasSuffix(name, "Grad")
	for i, b := range bs {
		a, x, size, floor := as[i], lasts[i], math.Abs(b), smallest
		if isSlope && x < -10 && math.IsInf(firsts[i], 0) { // the slope may underflow in one twin only
			continue
		}
		if isSlope { // whose factor may be subnormal, or near its root
			if floor *= 1 + math.Abs(firsts[i]); x > -3 && x < 0 {
				size = max(size, math.Abs(firsts[i])/2)
			}
		}
		if isGate {
			if a == 0 && d != tensor.Float16 && strings.HasPrefix(name, "Tw") && math.Abs(b) < smallest/epsilon { // it was subnormal
				b = math.Copysign(0, b)
			}
			floor *= 1 << 10
		}
		if strings.Contains(name, "Gelu") && x < 0 { // the rounding of x, or of the exponent that is made of it, is multiplied
			bounded := max(x, -40)
			if size *= 1 + bounded*bounded/16; d == tensor.Float64 || strings.Contains(name, "Tanh") {
				size = max(size, math.Abs(b)*(1-bounded*(vec.GeluLinear+vec.GeluCubic*bounded*bounded)/2))
			}
		}
		if name == "TwLogAddExp" {
			size = max(size, 1)
		}
		near := math.Abs(a-b) <= 5*epsilon*size+floor && (math.Signbit(a) == math.Signbit(b) || isSlope) && !math.IsInf(b, 0)
		if !near && math.Float64bits(a) != math.Float64bits(b) && (!math.IsNaN(a) || !math.IsNaN(b)) {
			t.Fatalf("at %v and %v: got %v, want %v", firsts[i], x, a, b)
		}
	}
}
