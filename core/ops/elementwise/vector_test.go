package elementwise

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// A loop that is given one element runs the portable code, if it has vector code for the same bits.
// So this checks both that the two agree, and that no result depends on its position.
func TestLoopsGiveTheSameOneElementAtATime(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	shape := tensor.Shape{2*block + 45}
	check := func(t *testing.T, what any, run loop, result tensor.DType, inputs ...*tensor.Tensor) {
		t.Helper()
		together, alone := sample(t, random, result, shape), sample(t, random, result, shape)
		apply(code{run: run}, false, together, inputs...)
		for i := range shape.Size() {
			var at [maxInputs]unsafe.Pointer
			for j, input := range inputs {
				at[j] = unsafe.Add(address(input), i*input.DType().Size())
			}
			run(1, unsafe.Add(address(alone), i*result.Size()), at[0], at[1], at[2])
		}
		requireSame(t, what, together, alone)
	}
	for _, d := range plainDTypes() {
		t.Run(d.String(), func(t *testing.T) {
			for _, to := range plainDTypes() {
				check(t, to, castLoop(d, to), to, sample(t, random, d, shape))
			}
			for _, name := range slices.Sorted(maps.Keys(functions)) {
				f := functions[name]
				if !f.types.Has(d) || f.shape != nil {
					continue
				}
				var inputs []*tensor.Tensor
				for _, arg := range f.def.InputArgs() {
					inputs = append(inputs, sample(t, random, dtypeOf(&arg, d), shape))
				}
				check(t, name, f.loop(d), dtypeOf(&f.def.OutputArgs()[0], d), inputs...)
			}
		})
	}
}

func TestOpsMayOverwriteTheirInputs(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for _, name := range append(slices.Sorted(maps.Keys(functions)), "AddN") {
		for _, d := range []tensor.DType{tensor.Float32, tensor.Float16, tensor.Complex64} {
			inputs := 3
			if name != "AddN" {
				if inputs = Arity(name); !Fusable(name, slices.Repeat([]tensor.DType{d}, inputs), d) {
					continue
				}
			}
			x := sample(t, random, d, tensor.Shape{block + 45})
			want := run(t, name, nil, slices.Repeat([]*tensor.Tensor{x}, inputs)...)
			only, _ := x.Clone()
			op, _ := ops.Bind(name, nil)
			c := ops.Call{Op: op, Args: slices.Repeat([]*tensor.Tensor{only}, inputs)}
			if err := c.Prepare(); err != nil {
				t.Fatal(err)
			}
			if err := c.Run(); err != nil {
				t.Fatal(err)
			}
			if name != "AddN" && address(c.Results[0]) != address(only) {
				t.Errorf("%s did not reuse its input", name)
			}
			requireSame(t, name, c.Results[0], want)
			tensor.ReleaseAll(append(c.Results, only))
		}
	}
}

func BenchmarkOps(b *testing.B) {
	for _, d := range []tensor.DType{tensor.Float32, tensor.Float64} {
		x := run(b, "Cast", ops.Attrs{"DstT": d}, counting(tensor.Shape{8, 1024}, 1))
		x = run(b, "Sigmoid", nil, run(b, "Sin", nil, x))
		for _, name := range []string{"AddV2", "Less", "Maximum", "Exp", "Log", "Tanh", "Sin", "Erf", "Pow"} {
			b.Run(name+"/"+d.String(), func(b *testing.B) {
				out, f := run(b, "Neg", nil, x), functions[name].loop(d)
				for b.Loop() {
					f(x.Size(), address(out), address(x), address(x), nil)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*x.Size()), "ns/element")
			})
		}
	}
}
