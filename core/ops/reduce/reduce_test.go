package reduce

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// bothKernels runs a test with this CPU's kernels and with the portable ones.
func bothKernels(t *testing.T, test func(t *testing.T)) {
	t.Run("native", test)
	native := families
	defer func() { families = native }()
	portable := portableFamilies()
	families = func() *familyTable { return portable }
	t.Run("portable", test)
}

func apply(tb testing.TB, name string, x, axes *tensor.Tensor) *tensor.Tensor {
	tb.Helper()
	out, err := ops.Apply(tb.Context(), name, nil, x.Retain(), axes)
	if err != nil {
		tb.Fatalf("%s of %v: %v", name, x.Shape(), err)
	}
	return out
}

func vector(values ...int64) *tensor.Tensor { return tensor.Of(tensor.Shape{len(values)}, values...) }

// extents reach every tail of the kernels and every level of the trees.
func extents() []extent {
	all := []extent{
		{1, 70001, 1}, {2, 33000, 1}, {70, 1100, 1}, {1, 70, 4200}, {2, 1100, 70}, {1, 30011, 3}, {3, 131, 5}, {9000, 3, 2},
		{2, 150, 531},
	}
	for n := 1; n <= 70; n++ {
		all = append(all, extent{3, n, 1}, extent{2, n%11 + 1, n})
	}
	return all
}

func TestKernelsAgreeWithLoops(t *testing.T) {
	bothKernels(t, func(t *testing.T) {
		for _, e := range extents() {
			agreeWithLoops[float32](t, e, false)
			agreeWithLoops[float32](t, e, true)
			agreeWithLoops[float64](t, e, false)
			agreeWithLoops[float64](t, e, true)
		}
	})
}

// agreeWithLoops uses whole numbers, whose sums are exact in any order.
func agreeWithLoops[T float32 | float64](t *testing.T, e extent, special bool) {
	random := rand.New(rand.NewPCG(uint64(e.n), uint64(e.inner)))
	values := make([]T, e.outer*e.n*e.inner)
	for i := range values {
		values[i] = T(random.IntN(2*e.n+1)/(e.n/100+1) - min(e.n, 100))
		if special && random.IntN(e.n) == 0 {
			values[i] = T([]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[random.IntN(3)])
		}
	}
	x := tensor.Of(tensor.Shape{e.outer, e.n, e.inner}, values...)
	defer x.Release()
	got := map[string]*tensor.Tensor{}
	for _, name := range []string{"Sum", "Max", "Min", "ArgMax", "ArgMin"} {
		got[name] = apply(t, name, x, tensor.Of[int64](nil, 1))
		defer got[name].Release()
	}
	same := func(a, b T) bool { return a == b || isNaN(a) && isNaN(b) }
	lane := make([]T, e.n)
	for i := range e.outer * e.inner {
		var sum T
		for j := range lane {
			lane[j] = values[(i/e.inner*e.n+j)*e.inner+i%e.inner]
			sum += lane[j]
		}
		for name, want := range map[string]T{"Sum": sum, "Max": slices.Max(lane), "Min": slices.Min(lane)} {
			if v := tensor.Data[T](got[name])[i]; !same(v, want) {
				t.Fatalf("%s of %T %v: element %d is %v, want %v", name, want, e, i, v, want)
			}
			if positions := got["Arg"+name]; positions != nil {
				first := slices.IndexFunc(lane, func(v T) bool { return same(v, want) })
				if at := tensor.Data[int64](positions)[i]; at != int64(first) {
					t.Fatalf("Arg%s of %T %v: element %d is %d, want %d", name, want, e, i, at, first)
				}
			}
		}
	}
}

func TestSumsAreAccurateAlongEveryAxis(t *testing.T) {
	const n = 1 << 18 // one running float32 sum of this many is off by a thousandth
	bothKernels(t, func(t *testing.T) {
		for _, shape := range []tensor.Shape{{n, 1}, {n, 3}, {n / 8, 33}} {
			x := tensor.Of(shape, slices.Repeat([]float32{0.1}, shape.Size())...)
			sums := apply(t, "Sum", x, vector(0))
			for _, sum := range tensor.Data[float32](sums) {
				if ulps := math.Abs(float64(sum)/(float64(float32(0.1))*float64(shape[0]))-1) * 0x1p23; ulps > 4 {
					t.Errorf("a sum along %v is off by %.1f ULPs", shape, ulps)
				}
			}
			tensor.ReleaseAll([]*tensor.Tensor{x, sums})
		}
	})
}

func noise[T float32 | float64](shape tensor.Shape) *tensor.Tensor {
	random, values := rand.New(rand.NewPCG(1, 2)), make([]T, shape.Size())
	for i := range values {
		values[i] = T(random.NormFloat64())
	}
	return tensor.Of(shape, values...)
}

func TestSumsDoNotDependOnThreads(t *testing.T) {
	defer parallel.SetThreads(0)
	x := noise[float32](tensor.Shape{301, 7, 211})
	defer x.Release()
	for _, axes := range [][]int64{{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}} {
		parallel.SetThreads(1)
		one := apply(t, "Sum", x, vector(axes...))
		parallel.SetThreads(5)
		five := apply(t, "Sum", x, vector(axes...))
		if !bytes.Equal(one.Bytes(), five.Bytes()) {
			t.Errorf("sums over axes %v differ", axes)
		}
		tensor.ReleaseAll([]*tensor.Tensor{one, five})
	}
}

func TestShapeRules(t *testing.T) {
	const unknown = tensor.Unknown
	known := func(axes *tensor.Tensor) ops.Spec { t.Cleanup(axes.Release); return ops.SpecOf(axes) }
	absent := func(shape ...int) ops.Spec { return ops.Spec{DType: tensor.Int32, Shape: shape} }
	for _, test := range []struct {
		name     string
		attrs    ops.Attrs
		in, want tensor.Shape
		axes     ops.Spec
		code     status.Code
	}{
		{name: "Sum", in: tensor.Shape{unknown, 3}, axes: known(vector(-1)), want: tensor.Shape{unknown}},
		{name: "Sum", in: tensor.Shape{2, 3}, axes: absent(1), want: tensor.Shape{unknown}},
		{name: "Sum", in: tensor.Shape{2, 3}, axes: absent(unknown), want: tensor.UnknownRank},
		{name: "Sum", attrs: ops.Attrs{"keep_dims": true}, in: tensor.Shape{2}, axes: absent(), want: tensor.Shape{unknown}},
		{name: "Sum", in: tensor.Shape{2, 3}, axes: known(vector(2)), code: status.Axis},
		{name: "Sum", in: tensor.Shape{2, 3}, axes: known(vector(1, -1)), code: status.InvalidArgument},
		{name: "Sum", in: tensor.Shape{2, 3}, axes: absent(1, 1), code: status.InvalidArgument},
		{name: "Max", in: tensor.Shape{0, 3}, axes: known(vector(0)), want: tensor.Shape{3}},
		{name: "Max", attrs: ops.Attrs{"_refuse_empty": true}, in: tensor.Shape{0}, axes: known(vector(0)), code: status.InvalidArgument},
		{name: "ArgMax", in: tensor.Shape{2, 3}, axes: absent(), want: tensor.Shape{unknown}},
		{name: "ArgMax", in: tensor.Shape{}, axes: absent(), code: status.InvalidArgument},
		{name: "Cumsum", in: tensor.Shape{2}, axes: known(vector()), code: status.InvalidArgument},
	} {
		op, _ := ops.Bind(test.name, test.attrs)
		c := ops.Call{Op: op, In: []ops.Spec{{DType: tensor.Float32, Shape: test.in}, test.axes}}
		if err := c.Infer(); status.CodeOf(err) != test.code || err == nil && !c.Out[0].Shape.Equal(test.want) {
			t.Errorf("%+v: got %v, %v", test, c.Out, err)
		}
	}
}

func BenchmarkReduce(b *testing.B) {
	for _, x := range []*tensor.Tensor{noise[float32](tensor.Shape{1024, 1024}), noise[float64](tensor.Shape{1024, 1024})} {
		for _, name := range []string{"Sum", "Max", "ArgMax"} {
			for axis := range int64(2) {
				b.Run(fmt.Sprintf("%s/%v/axis=%d", name, x.DType(), axis), func(b *testing.B) {
					b.SetBytes(int64(len(x.Bytes())))
					for b.Loop() {
						apply(b, name, x, tensor.Of(nil, axis)).Release()
					}
				})
			}
		}
		x.Release()
	}
}
