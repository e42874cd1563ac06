package reduce

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops/cloops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// elements returns random bits, or for floats a few small numbers, whose sums and products are exact, and perhaps a NaN.
func elements(random *rand.Rand, d tensor.DType, n int) []byte {
	x := make([]byte, n*d.Size())
	for i := range x {
		x[i] = byte(random.Uint32())
	}
	for i := 0; i < n && tensor.Floats.Has(d); i++ {
		value := []float64{-1, 1}[random.IntN(2)]
		if random.IntN(100) == 0 {
			value *= 4
		}
		if i == n/2 {
			value = math.NaN()
		}
		if d == tensor.Float32 {
			view[float32](x)[i] = float32(value)
		} else {
			view[float64](x)[i] = value
		}
	}
	return x
}

func sameElements(d tensor.DType, a, b []byte) bool {
	switch d {
	case tensor.Float32:
		return slices.Compare(view[float32](a), view[float32](b)) == 0
	case tensor.Float64:
		return slices.Compare(view[float64](a), view[float64](b)) == 0
	}
	return bytes.Equal(a, b)
}

func TestCompiledFoldsAgreeWithPortableOnes(t *testing.T) {
	const few = 8
	random := rand.New(rand.NewPCG(1, 2))
	for _, set := range cloops.Sets() {
		compiled, portable := portableFamilies(), portableFamilies()
		compiled.compile(set)
		for d := range tensor.DType(len(portable)) {
			if portable[d].find == nil || d == tensor.Bool {
				continue
			}
			for _, n := range []int{63, 64, 65, 200, 777} {
				x, size, a, b := elements(random, d, few*n), d.Size(), &compiled[d], &portable[d]
				for i, pair := range [][2]*folder{{a.add, b.add}, {a.multiply, b.multiply}, {a.greatest, b.greatest}, {a.least, b.least}} {
					var rows, runs [2][]byte
					var places [2][few]int64
					for j, f := range pair {
						rows[j], runs[j] = make([]byte, (n-1)*size), make([]byte, few*size)
						f.rows(rows[j], x, few-n%2*3, n)
						if f.runs(runs[j], x, n); i >= 2 {
							[]*family{a, b}[j].locateInRuns(places[j][:], x, n, i == 2)
						}
					}
					long, want := make([]byte, n*size), make([]byte, n*size)
					pair[0].longRows.Run(long, x, nil, n, few, n)
					pair[1].rows(want, x, few, n)
					if !sameElements(d, long, want) || !sameElements(d, rows[0], rows[1]) || !sameElements(d, runs[0], runs[1]) || places[0] != places[1] {
						t.Errorf("%s: fold %d of %d %vs differs", set.Name, i, n, d)
					}
				}
			}
		}
	}
}

// Each run has one extreme, or two, at another place. A bool's is the first that decides.
func TestCompiledSearchesFindEveryPlace(t *testing.T) {
	for _, set := range cloops.Sets() {
		compiled := portableFamilies()
		compiled.compile(set)
		for _, d := range []tensor.DType{tensor.Bool, tensor.Int32, tensor.Uint32, tensor.Int64, tensor.Uint64} {
			for _, n := range []int{64, 100, 300} {
				for usual, greatest := range []bool{true, false} {
					size, places := d.Size(), make([]int64, n)
					x := bytes.Repeat([]byte{byte(usual)}, n*n*size)
					for run := range n {
						x[(run*n+run)*size] ^= 1
						x[(run*n+min(run+run%70, n-1))*size] = byte(1 - usual)
					}
					compiled[d].locateInRuns(places, x, n, greatest)
					for run, place := range places {
						if place != int64(run) {
							t.Fatalf("%s: found the extreme of %d %vs at %d, not at %d", set.Name, n, d, place, run)
						}
					}
				}
			}
		}
	}
}

func TestCompiledTotalsAgreeWithPortableOnes(t *testing.T) {
	const rows, columns = 300, 150
	random := rand.New(rand.NewPCG(3, 4))
	check := func(set *cloops.Set, name string, d tensor.DType, portable totaller) {
		// A product of many even numbers is zero, and so is hardly any wide random number.
		odd, sparse := elements(random, d, rows*columns), make([]byte, rows*columns*d.Size())
		for i := range odd {
			odd[i], sparse[random.IntN(len(sparse))/7*7] = odd[i]|1, odd[i]
		}
		for _, x := range [][]byte{elements(random, d, rows*columns), odd, sparse, bytes.Repeat([]byte{0xff}, len(odd))} {
			var totals [2][columns + 1]int64
			for i, each := range []totaller{portable, portable.compiled(set, name, d)} {
				each.reset(totals[i][:])
				each.rows(totals[i][:columns], x, rows, columns)
				each.runs(totals[i][columns:], x, rows*columns)
			}
			if totals[0] != totals[1] {
				t.Errorf("%s: %s of %v differs", set.Name, name, d)
			}
		}
	}
	for _, set := range cloops.Sets() {
		for name, portables := range map[string]map[tensor.DType]totaller{"Count": counts, "Total": wideSums, "Product": wideProducts} {
			for d, portable := range portables {
				check(set, name, d, portable)
			}
		}
	}
}
