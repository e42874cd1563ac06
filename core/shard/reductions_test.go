package shard

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func vectorOf(values ...float64) *tensor.Tensor {
	return tensor.Of(tensor.Shape{len(values)}, values...)
}

func TestPositionsOfExtremes(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	ties := cast(apply("Mul", nil, floats(9, 4), tensor.Of(nil, 0.2)), tensor.Int8)
	for _, name := range []string{"ArgMax", "ArgMin"} {
		for _, x := range operands(floats(7, 3, 2), ties, cast(ties, tensor.Bool), floats(0, 2), floats(2, 0),
			vectorOf(1, inf, -inf, nan, 2, nan, 3), vectorOf(-inf, -inf, -inf), vectorOf(inf, inf, inf)) {
			check(t, example{op: name, in: operands(x, integer(0)), plain: []int{1}})
		}
		check(t, example{op: name, attrs: ops.Attrs{"output_type": tensor.Int32}, in: operands(floats(4, 6), integer(-1)), plain: []int{1}})
	}
}

func TestExtremesOfUnknownSizesStayApart(t *testing.T) {
	for _, e := range []example{{op: "Max", attrs: ops.Attrs{"_refuse_empty": true}}, {op: "ArgMin"}} {
		for seed := range uint64(12) {
			e.in, e.plain = operands(floats(5, 2), integer(0)), []int{1}
			if plan, _, err := e.trial(rand.New(rand.NewPCG(seed, 0)), testMeshes[0], false, true).results(); err != nil || plan.Gathers > 0 {
				t.Fatalf("%s gathers or fails: %v", e.op, err)
			}
			e.in[0] = floats(0, 2)
			_, _, err := e.trial(rand.New(rand.NewPCG(seed, 0)), testMeshes[0], false, true).results()
			if err == nil || !strings.Contains(err.Error(), "is empty, so it has no extreme") {
				t.Fatalf("%s of nothing gives %v", e.op, err)
			}
		}
	}
}

func TestEuclideanNorms(t *testing.T) {
	for _, x := range operands(floats(7, 3), floats(0, 3), vectorOf(1e300, 2e300, 0, 3e300), vectorOf(math.Inf(1), 1, 2, math.NaN())) {
		check(t,
			example{op: "EuclideanNorm", in: operands(x, ints(0)), plain: []int{1}},
			example{op: "EuclideanNorm", attrs: ops.Attrs{"keep_dims": true}, in: operands(x, ints(-1)), plain: []int{1}},
		)
	}
}

func TestScans(t *testing.T) {
	for _, name := range []string{"Cumsum", "Cumprod"} {
		for flags := range 4 {
			attrs := ops.Attrs{"exclusive": flags&1 != 0, "reverse": flags&2 != 0}
			for _, x := range operands(floats(7, 3), cast(floats(8), tensor.Int8), floats(0, 2), vectorOf(0, 1e300, 1e300, 1e300, 1e300, 0)) {
				check(t, example{op: name, attrs: attrs, in: operands(x, integer(0)), plain: []int{1}})
			}
		}
		check(t, example{op: name, in: operands(cast(floats(2, 4), tensor.Float16), integer(-1)), plain: []int{1}})
	}
}
