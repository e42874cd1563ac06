package sgemm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/tensor"
)

const deepest = 2048

var dtypes = []tensor.DType{tensor.Float32, tensor.BFloat16, tensor.Float16}

// filled returns a matrix of small integers, whose sums are exact in any order, with NaNs between its rows.
func filled(random *rand.Rand, dtype tensor.DType, rows, columns int, flipped bool, gap int) Matrix {
	if flipped {
		return filled(random, dtype, columns, rows, false, gap).transposed()
	}
	down := columns + gap
	m := Matrix{make([]byte, ((rows-1)*down+columns)*dtype.Size()), dtype, down, 1}
	for i := range len(m.Data) / dtype.Size() {
		if m.set(i, float32(random.IntN(15)-7)); i%down >= columns {
			m.set(i, float32(math.NaN()))
		}
	}
	return m
}

func plainProduct(c, a, b []float32, m, n, k int) {
	clear(c[:m*n])
	for i := range m {
		for t, factor := range a[i*k:][:k] {
			for j, value := range b[t*n:][:n] {
				c[i*n+j] += factor * value
			}
		}
	}
}

func dense(m Matrix, rows, columns int) []float32 {
	values := make([]float32, rows*columns)
	for i := range values {
		values[i] = m.at(i/columns*m.Down + i%columns*m.Across)
	}
	return values
}

func checkProducts(t *testing.T, sizes [][3]int, run func(*Product)) {
	random := rand.New(rand.NewPCG(1, 2))
	for index, size := range sizes {
		m, n, k := size[0], size[1], size[2]
		for forms := range 4 {
			dtype, gap, extra := dtypes[(index+forms)%3], [...]int{0, 0, 2, 3}[random.IntN(4)], random.IntN(6)
			p := Product{M: m, N: n, K: k, Adds: extra == 0}
			p.A, p.B = filled(random, dtype, m, k, forms&1 != 0, gap), filled(random, dtype, k, n, forms&2 != 0, gap)
			if extra <= 1 {
				dtype = tensor.Float32
			}
			p.C = filled(random, dtype, m, n, false, gap)
			if extra == 2 || extra == 3 {
				p.Bias = dense(filled(random, dtype, 1, n, false, 0), 1, n)
			}
			if extra == 3 || extra == 4 {
				p.RowBias = dense(filled(random, dtype, 1, m, false, 0), 1, m)
			}
			p.A.set(0, float32(math.Inf(1)))
			want := expected(&p)
			run(&p)
			for i := range len(p.C.Data) / dtype.Size() {
				if got, want := p.C.at(i), want.at(i); got != want && !(math.IsNaN(float64(got)) && math.IsNaN(float64(want))) {
					t.Fatalf("%v %d×%d×%d, forms %d, gap %d, extra %d: element %d is %v, not %v", p.A.DType, m, n, k, forms, gap, extra, i, got, want)
				}
			}
		}
	}
}

func expected(p *Product) Matrix {
	want, sums := p.C, make([]float32, p.M*p.N)
	want.Data = slices.Clone(p.C.Data)
	plainProduct(sums, dense(p.A, p.M, p.K), dense(p.B, p.K, p.N), p.M, p.N, p.K)
	for index, sum := range sums {
		i, j := index/p.N, index%p.N
		if p.Adds {
			sum += want.at(i*want.Down + j)
		}
		if p.Bias != nil {
			sum += p.Bias[j]
		}
		if p.RowBias != nil {
			sum += p.RowBias[i]
		}
		want.set(i*want.Down+j, sum)
	}
	return want
}

// edgeSizes crosses the end of every vector, tile and block.
func edgeSizes() (sizes [][3]int) {
	for _, m := range []int{1, 2, 3, 4, 5, 8, 13, 16, groupRows + 2} {
		for _, n := range []int{1, 3, 16, 23, 41, 64} {
			for _, k := range []int{1, 9, 18, 64} {
				sizes = append(sizes, [3]int{m, n, k})
			}
		}
	}
	return append(sizes, [][3]int{
		{1, fewSums + 9, 16}, {2, 17, fewDepth + 11}, {3, 260, 520}, {9, 1030, 6}, {9, 19, 2*deepest + 6},
		{blockEdge + 1, 2, blockDepth*2 + 9}, {40, 1, 530},
	}...)
}

func onEachMachine(t *testing.T, test func(t *testing.T)) {
	defer func(best machine) { host = best }(host)
	for _, host = range machines {
		t.Run(host.name, test)
	}
}

func TestKernelsGiveExactSums(t *testing.T) {
	onEachMachine(t, func(t *testing.T) {
		if !Available() {
			t.Skip("it has no kernels")
		}
		checkProducts(t, edgeSizes(), (*Product).Run)
	})
}

func TestTilesGiveExactSumsEitherWayRound(t *testing.T) {
	onEachMachine(t, func(t *testing.T) {
		if !Available() {
			t.Skip("it has no kernels")
		}
		host.blockCells, host.mostDepth = 16*32, 32 // so that small products have several blocks
		sizes := append(edgeSizes()[24:216], [3]int{17, 33, 130}, [3]int{50, 17, 130})
		checkProducts(t, sizes, func(p *Product) {
			if flipped := p.transposed(); !p.Adds {
				p = &flipped
			}
			new(workspace).manyRows(p)
		})
	})
}

func TestBlocksGiveExactSums(t *testing.T) {
	onEachMachine(t, func(t *testing.T) {
		sizes := edgeSizes()
		checkProducts(t, sizes[len(sizes)-30:], func(p *Product) { p.RunBy(plainProduct) })
	})
}

func TestMemoryThatIsTooShortIsRefused(t *testing.T) {
	for i := range 4 {
		random := rand.New(rand.NewPCG(1, 2))
		square := func() Matrix { return filled(random, tensor.Float32, 16, 16, false, 0) }
		p := Product{C: square(), A: square(), B: square(), M: 16, N: 16, K: 16, Bias: make([]float32, 16-i/3)}
		if i < 3 {
			short := [...]*Matrix{&p.A, &p.B, &p.C}[i]
			short.Data = short.Data[1:]
		}
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("operand %d was taken", i)
				}
			}()
			p.Run()
		}()
	}
}

func TestVectorsConvertAsScalarsDo(t *testing.T) { onEachMachine(t, checkConversions) }

func checkConversions(t *testing.T) {
	const count = 1 << 16
	for _, dtype := range dtypes[1:] {
		t.Run(fmt.Sprint(dtype), func(t *testing.T) {
			same := func(x, y float32) bool {
				return math.Float32bits(x) == math.Float32bits(y) || math.IsNaN(float64(x)) && math.IsNaN(float64(y))
			}
			bits, wide := make([]uint16, count), make([]float32, count)
			for i := range bits {
				bits[i] = uint16(i)
			}
			halves, one := Matrix{tensor.BytesOf(bits), dtype, count, 1}, Matrix{make([]byte, 2), dtype, 1, 1}
			Widen(dtype, wide, halves.Data)
			for i, value := range wide {
				if !same(value, halves.at(i)) {
					t.Fatalf("%#x widens to %v", i, value)
				}
				// Ties of both dtypes, and their neighbours.
				wide[i] = math.Float32frombits(math.Float32bits(value) + [...]uint32{0x8000, 0x1000, 0x7fff, 0x8001, 0x1001}[i%5])
			}
			Narrow(dtype, halves.Data, wide)
			for i, value := range wide {
				if one.set(0, value); !same(halves.at(i), one.at(0)) {
					t.Fatalf("%v rounds to %v, not %v", value, halves.at(i), one.at(0))
				}
			}
		})
	}
}

func TestATinyFactorCountsWhereverItIs(t *testing.T) {
	onEachMachine(t, func(t *testing.T) {
		if !Available() {
			t.Skip("it has no kernels")
		}
		random := rand.New(rand.NewPCG(3, 4))
		for turn := range 160 {
			m, n, k := 9+random.IntN(60), 9+random.IntN(60), 2+2*random.IntN(80)
			p := Product{M: m, N: n, K: k, C: filled(random, tensor.Float32, m, n, false, 0)}
			p.A, p.B = filled(random, tensor.BFloat16, m, k, turn&1 != 0, 2), filled(random, tensor.BFloat16, k, n, turn&2 != 0, 0)
			clear(p.A.Data)
			clear(p.B.Data)
			i, j, term, factors := random.IntN(m), random.IntN(n), random.IntN(k), [2]float32{0x1p-130, 0x1p120}
			p.A.set(i*p.A.Down+term*p.A.Across, factors[turn>>2&1])
			p.B.set(term*p.B.Down+j*p.B.Across, factors[1-turn>>2&1])
			if p.Run(); p.C.at(i*n+j) != 0x1p-10 {
				t.Fatalf("%d×%d×%d, turn %d: element (%d, %d) is %v", m, n, k, turn, i, j, p.C.at(i*n+j))
			}
		}
	})
}
