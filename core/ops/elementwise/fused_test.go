package elementwise

import (
	"bytes"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func plainDTypes() (dtypes []tensor.DType) {
	for d := range tensor.Uint64 + 1 {
		if tensor.Plain.Has(d) {
			dtypes = append(dtypes, d)
		}
	}
	return dtypes
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

// sample mixes special values, ordinary ones and random bits.
func sample(t testing.TB, random *rand.Rand, d tensor.DType, shape tensor.Shape) *tensor.Tensor {
	t.Helper()
	special := []float64{0, math.Copysign(0, -1), 1, -1, 0.5, 2.5, 65520, 6e-8, 1e-40, math.Inf(1), math.Inf(-1), math.NaN()}
	values := make([]float64, shape.Size())
	for i := range values {
		values[i] = pick(random, []float64{pick(random, special), 10 * random.NormFloat64()})
	}
	wide := tensor.Of(shape, values...)
	defer wide.Release()
	out := run(t, "Cast", ops.Attrs{"DstT": d}, wide)
	for element := range slices.Chunk(out.Bytes(), d.Size()) {
		if d != tensor.Bool && random.IntN(3) == 0 {
			for i := range element {
				element[i] = byte(random.Uint32())
			}
		}
	}
	return out
}

// requireSame compares bits, but lets any NaN stand for another.
func requireSame(t *testing.T, what any, got, want *tensor.Tensor) {
	t.Helper()
	if got.DType() != want.DType() || !got.Shape().Equal(want.Shape()) {
		t.Fatalf("%v: got %v %v, want %v %v", what, got.DType(), got.Shape(), want.DType(), want.Shape())
	}
	width := got.DType().Size()
	gotNaN, wantNaN := run(t, "NotEqual", nil, got, got).Bytes(), run(t, "NotEqual", nil, want, want).Bytes()
	for i := range got.Size() {
		a, b := got.Bytes()[i*width:][:width], want.Bytes()[i*width:][:width]
		if !bytes.Equal(a, b) && gotNaN[i]&wantNaN[i] == 0 {
			t.Fatalf("%v: element %d is %x, not %x", what, i, a, b)
		}
	}
}

func TestFusedProgramsEqualTheirOps(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	names := append(slices.Sorted(maps.Keys(functions)), "Cast", "Cast", "Cast", "SelectV2")
	for range 300 {
		t.Run("", func(t *testing.T) {
			d, rows, columns := pick(random, plainDTypes()), pick(random, []int{0, 1, 3, 40}), pick(random, []int{1, 5, 1100})
			inputs := []*tensor.Tensor{
				sample(t, random, d, tensor.Shape{rows, columns}), sample(t, random, d, tensor.Shape{rows, 1}),
				sample(t, random, d, nil), sample(t, random, tensor.Bool, tensor.Shape{columns}),
			}
			values, latest := slices.Clone(inputs), 0
			var steps []Step
			for length := 1 + random.IntN(6); len(steps) < length; {
				next := Step{Op: pick(random, names), Result: pick(random, plainDTypes())}
				var (
					args   []*tensor.Tensor
					dtypes []tensor.DType
				)
				for range Arity(next.Op) {
					i := random.IntN(len(values))
					next.Operands, args, dtypes = append(next.Operands, i), append(args, values[i]), append(dtypes, values[i].DType())
				}
				if slices.Contains(next.Operands, latest) && Fusable(next.Op, dtypes, next.Result) {
					steps, latest = append(steps, next), len(values)
					values = append(values, run(t, next.Op, ops.Lookup(next.Op).Pick(ops.Attrs{"DstT": next.Result}), args...))
				}
			}
			requireSame(t, steps, run(t, FusedOp, FusedAttrs(steps), inputs...), values[latest])
		})
	}
}

func TestJoinedStepsEqualTheirOps(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	names := []string{"AddV2", "Sub", "Mul", "Maximum", "Minimum"}
	for range 400 {
		t.Run("", func(t *testing.T) {
			d := pick(random, []tensor.DType{tensor.Float32, tensor.Float64, tensor.BFloat16, tensor.Int16, tensor.Uint8})
			values := []*tensor.Tensor{sample(t, random, d, tensor.Shape{150}), sample(t, random, d, tensor.Shape{150}), sample(t, random, d, nil)}
			var steps []Step
			for latest := 0; len(steps) < 4; latest = len(values) - 1 {
				operands := []int{latest, random.IntN(len(values))}
				if random.IntN(2) == 0 {
					slices.Reverse(operands)
				}
				steps = append(steps, Step{pick(random, names), operands, d})
				values = append(values, run(t, steps[len(steps)-1].Op, nil, values[operands[0]], values[operands[1]]))
			}
			requireSame(t, steps, run(t, FusedOp, FusedAttrs(steps), values[:3]...), values[len(values)-1])
		})
	}
}

func TestFusedRefusesMalformedPrograms(t *testing.T) {
	f32 := tensor.Float32
	for name, attrs := range map[string]ops.Attrs{
		"no program":        {"Tout": f32},
		"not elementwise":   FusedAttrs([]Step{{"Identity", []int{0}, f32}}),
		"its own operand":   FusedAttrs([]Step{{"Neg", []int{2}, f32}}),
		"negative operand":  FusedAttrs([]Step{{"Neg", []int{-1}, f32}}),
		"too few operands":  FusedAttrs([]Step{{"Mul", []int{0}, f32}}),
		"too many operands": FusedAttrs([]Step{{"Neg", []int{0, 0}, f32}}),
		"mixed dtypes":      FusedAttrs([]Step{{"Mul", []int{1, 0}, f32}}),
		"wrong result":      FusedAttrs([]Step{{"Less", []int{0, 0}, f32}}),
		"an op that fails":  FusedAttrs([]Step{{"Pow", []int{1, 1}, tensor.Int8}}),
		"too long":          FusedAttrs(slices.Repeat([]Step{{"Neg", []int{0}, f32}}, MaxFused+1)),
	} {
		_, err := ops.Apply(t.Context(), FusedOp, attrs, tensor.Of[float32](nil, 1), tensor.Of[int8](nil, 1))
		if status.CodeOf(err) != status.InvalidArgument {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
