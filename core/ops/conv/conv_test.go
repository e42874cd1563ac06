package conv

import (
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

// array holds small integers, so that every order of summing gives the same result.
type array struct {
	shape  tensor.Shape
	values []float64
}

func zeros(shape ...int) array { return array{shape, make([]float64, tensor.Shape(shape).Size())} }

func random(r *rand.Rand, shape ...int) array {
	a := zeros(shape...)
	for i := range a.values {
		a.values[i] = float64(r.IntN(9) - 4)
	}
	return a
}

func (a array) as(dtype tensor.DType) *tensor.Tensor {
	t, _ := tensor.New(dtype, a.shape)
	for i, v := range a.values {
		switch dtype {
		case tensor.Float32:
			tensor.Data[float32](t)[i] = float32(v)
		case tensor.Float64:
			tensor.Data[float64](t)[i] = v
		default:
			tensor.Data[int64](t)[i] = int64(v)
		}
	}
	return t
}

func sizes(shape tensor.Shape) *tensor.Tensor {
	a := zeros(len(shape) - 2)
	for i := range a.values {
		a.values[i] = float64(shape[i+2])
	}
	return a.as(tensor.Int64)
}

// expect runs an op with every set of kernels, and with the portable code in both dtypes.
func expect(t *testing.T, name string, attrs ops.Attrs, inputs []array, extra *tensor.Tensor, want ...array) {
	t.Helper()
	defer func(k *kernelSet) { chosen = k }(chosen)
	defer extra.Release()
	for i, k := range append([]*kernelSet{nil, nil}, available...) {
		dtype, path := tensor.Float32, "portable"
		if chosen = k; k != nil {
			path = k.name
		} else if i == 0 {
			dtype = tensor.Float64
		}
		var args []*tensor.Tensor
		for _, a := range inputs {
			args = append(args, a.as(dtype))
		}
		if extra != nil {
			args = append(args, extra.Retain())
		}
		where := fmt.Sprint(name, attrs, inputs[0].shape, want[0].shape, " in ", dtype, ", ", path)
		results, err := ops.ApplyAll(t.Context(), name, attrs, args...)
		if err != nil {
			t.Fatal(where, err)
		}
		for j, got := range results {
			if !got.Shape().Equal(want[j].shape) {
				t.Fatal(where, ": got shape ", got.Shape())
			}
			for n, v := range want[j].values {
				if g := valueAt(got, n); g != v && (!math.IsNaN(g) || !math.IsNaN(v)) {
					t.Fatalf("%s: element %d is %v, not %v", where, n, g, v)
				}
			}
		}
		tensor.ReleaseAll(results)
	}
}

func valueAt(t *tensor.Tensor, i int) float64 {
	switch t.DType() {
	case tensor.Float32:
		return float64(tensor.Data[float32](t)[i])
	case tensor.Float64:
		return tensor.Data[float64](t)[i]
	}
	return float64(tensor.Data[int64](t)[i])
}

type geometry struct {
	attrs               ops.Attrs
	space, taps, places tensor.Shape
}

func randomGeometry(r *rand.Rand) geometry {
	for {
		rank := 1 + r.IntN(3)
		g := geometry{attrs: ops.Attrs{}}
		for range rank {
			g.space, g.taps = append(g.space, r.IntN([]int{60, 14, 6}[rank-1])), append(g.taps, 1+r.IntN([]int{11, 4, 3}[rank-1]))
			for i, name := range []string{"strides", "dilations", "before", "after"} {
				choices := [][]int64{{1, 1, 2, 3}, {1, 1, 1, 2, 3}, {0, 0, 1, 3}, {0, 0, 1, 2, -1}}[i]
				g.attrs[name] = append(g.attrs.Ints(name), choices[r.IntN(len(choices))])
			}
		}
		var err error
		if g.places, err = slidOver(g.attrs, g.space, g.taps); err == nil {
			return g
		}
	}
}

// each visits every element of a plane that a tap reads at a place.
func (g geometry) each(visit func(place, tap, element int)) {
	for place := range g.places.Size() {
		for tap := range g.taps.Size() {
			p, t, element, unit := place, tap, 0, 1
			for axis, size := range slices.Backward(g.space) {
				attr := func(name string) int { return int(g.attrs.Ints(name)[axis]) }
				i := p%g.places[axis]*attr("strides") + t%g.taps[axis]*attr("dilations") - attr("before")
				if i < 0 || i >= size {
					element = -1
					break
				}
				p, t, element, unit = p/g.places[axis], t/g.taps[axis], element+i*unit, unit*size
			}
			if element >= 0 {
				visit(place, tap, element)
			}
		}
	}
}

func with(first, second int, rest tensor.Shape) []int { return append([]int{first, second}, rest...) }

// shrinkBlocks makes small arrays take several chunks, blocks and threads.
func shrinkBlocks(t *testing.T) {
	chunk, rows, terms := chunkBytes, mostRows, mostTerms
	chunkBytes, mostRows, mostTerms = 1<<10, 30, 20
	parallel.SetThreads(3)
	t.Cleanup(func() {
		chunkBytes, mostRows, mostTerms = chunk, rows, terms
		parallel.SetThreads(0)
	})
}

func TestConvolutionsMatchTheirDefinition(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	// Groups, and the inputs and outputs of each.
	channels := [][3]int{
		{1, 1, 1}, {1, 3, 17}, {1, 9, 40}, {1, 2, 64}, {1, 70, 2}, {1, 1, 90}, {2, 3, 9}, {3, 1, 1},
		{5, 1, 1}, {16, 1, 1}, {27, 1, 2}, {9, 3, 2}, {1, 0, 3}, {2, 2, 0},
	}
	for i := range 8 * len(channels) {
		if i == 3*len(channels) {
			shrinkBlocks(t)
		}
		c := channels[i%len(channels)]
		checkLayer(t, r, randomGeometry(r), []int{1, 2, 3, 1, 0}[i%5], c[0], c[1], c[2], nil)
	}
}

func TestWinogradMatchesTheDefinition(t *testing.T) {
	defer func(f func(a, b, c, d float64) bool) { repays = f }(repays)
	repays = func(_, _, _, _ float64) bool { return true }
	r := rand.New(rand.NewPCG(7, 8))
	for i := range 28 {
		if i == 14 {
			shrinkBlocks(t)
		}
		channels := [][2]int{{1, 1}, {16, 32}, {3, 70}, {150, 5}, {20, 9}, {33, 17}, {7, 2}}[i%7]
		padding := func() []int64 { return []int64{r.Int64N(4), r.Int64N(3)} }
		g := geometry{space: tensor.Shape{3 + r.IntN(14), 3 + r.IntN(10)}, taps: tensor.Shape{3, 3}}
		g.attrs = ops.Attrs{"strides": []int64{1, 1}, "dilations": []int64{1, 1}, "before": padding(), "after": padding()}
		var edit func(x, w, dy array)
		if i%6 == 5 { // without padding, whose zeros would make NaNs of these
			g.attrs["before"], g.attrs["after"] = []int64{0, 0}, []int64{0, 0}
			edit = func(x, _, dy array) { x.values[len(x.values)-2], dy.values[0] = math.Inf(1), math.Inf(-1) }
		}
		g.places, _ = slidOver(g.attrs, g.space, g.taps)
		checkLayer(t, r, g, 1+i%3, 1, channels[0], channels[1], edit)
	}
}

// checkLayer compares a convolution and its gradients with their definitions. edit may change the operands.
func checkLayer(t *testing.T, r *rand.Rand, g geometry, images, groups, inputs, outputs int, edit func(x, w, dy array)) {
	t.Helper()
	g.attrs["groups"] = int64(groups)
	x, w := random(r, with(images, groups*inputs, g.space)...), random(r, with(groups*outputs, inputs, g.taps)...)
	dy := random(r, with(images, groups*outputs, g.places)...)
	if edit != nil {
		edit(x, w, dy)
	}
	y, dx, dw := zeros(dy.shape...), zeros(x.shape...), zeros(w.shape...)
	volume, taps, places := g.space.Size(), g.taps.Size(), g.places.Size()
	g.each(func(place, tap, element int) {
		for plane := range images * groups * outputs {
			for c := range inputs {
				ix, iw, iy := (plane/outputs*inputs+c)*volume+element, (plane%(groups*outputs)*inputs+c)*taps+tap, plane*places+place
				y.values[iy] += x.values[ix] * w.values[iw]
				dx.values[ix] += dy.values[iy] * w.values[iw]
				dw.values[iw] += dy.values[iy] * x.values[ix]
			}
		}
	})
	expect(t, "TwConvTranspose", g.attrs, []array{dy, w}, sizes(x.shape), dx)
	expect(t, "TwConvWeightGrad", g.attrs, []array{x, dy}, sizes(w.shape), dw)
	steps, operands := randomSteps(r, y)
	g.attrs["steps"] = steps
	expect(t, convOp, g.attrs, append([]array{x, w}, operands...), nil, y)
}

// randomSteps picks some, and applies them to y.
func randomSteps(r *rand.Rand, y array) (steps []string, operands []array) {
	steps = []string{}
	for _, step := range stepOrder {
		if r.IntN(5) >= 2 {
			continue
		}
		operand := random(r, y.shape[1])
		if step == "addend" {
			operand = random(r, y.shape...)
		}
		if steps = append(steps, step); !isActivation(step) {
			operands = append(operands, operand)
		}
		for i, v := range y.values {
			switch u := operand.values[i/y.shape[2:].Size()%y.shape[1]]; step {
			case "bias", "offset":
				v += u
			case "centre":
				v -= u
			case "scale":
				v *= u
			case "addend":
				v += operand.values[i]
			case "relu":
				v = max(v, 0)
			default:
				v = min(max(v, 0), 6)
			}
			y.values[i] = v
		}
	}
	return steps, operands
}

func spoil(r *rand.Rand, a array) {
	for i := range a.values {
		if n := r.IntN(40); n < 20 {
			a.values[i] = []float64{math.NaN(), math.Inf(1), math.Inf(-1)}[min(n, 2)]
		}
	}
}

func TestMaxPoolsMatchTheirDefinition(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for i := range 80 {
		g := randomGeometry(r)
		if i == 0 { // more places than one pass finds
			g.space, g.taps = tensor.Shape{2000}, tensor.Shape{3}
			g.attrs = ops.Attrs{"strides": []int64{2}, "dilations": []int64{1}, "before": []int64{1}, "after": []int64{1}}
			g.places, _ = slidOver(g.attrs, g.space, g.taps)
		}
		for _, n := range g.taps {
			g.attrs["window"] = append(g.attrs.Ints("window"), int64(n))
		}
		images, channels := 1+i%2, []int{19, 1, 5, 16, 0}[i%5]
		x, dy := random(r, with(images, channels, g.space)...), random(r, with(images, channels, g.places)...)
		if i%3 == 1 {
			spoil(r, x)
		}
		y, indices, dx := zeros(dy.shape...), zeros(dy.shape...), zeros(x.shape...)
		fill(y.values, math.Inf(-1))
		fill(indices.values, -1)
		volume, places := g.space.Size(), g.places.Size()
		g.each(func(place, _, element int) {
			for plane := range images * channels {
				if v, at := x.values[plane*volume+element], plane*places+place; v > y.values[at] || math.IsNaN(v) || indices.values[at] < 0 {
					y.values[at], indices.values[at] = v, float64(element)
				}
			}
		})
		for at, index := range indices.values {
			if index >= 0 {
				dx.values[at/places*volume+int(index)] += dy.values[at]
			}
		}
		expect(t, "TwMaxPool", g.attrs, []array{x}, nil, y)
		expect(t, "TwMaxPoolIndices", g.attrs, []array{x}, nil, indices)
		expect(t, "TwMaxPoolGrad", g.attrs, []array{x, dy}, nil, dx)
	}
}

func TestChannelOpsMatchTheirDefinition(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for _, shape := range []tensor.Shape{{70, 530}, {3, 90, 7}, {2, 3}, {2, 3, 7, 7}, {3, 2, 8}, {2, 9, 4101}, {0, 2, 3}, {2, 0, 3}, {2, 3, 0}} {
		x, y, centre := random(r, shape...), random(r, shape...), random(r, shape[1])
		sums, products := zeros(shape[1]), zeros(shape[1])
		for i, v := range x.values {
			channel := i / shape[2:].Size() % shape[1]
			sums.values[channel] += v
			products.values[channel] += v * (y.values[i] - centre.values[channel])
		}
		expect(t, "TwChannelSums", nil, []array{x, y, centre}, nil, sums, products)
		for range 4 {
			spoil(r, x)
			copy(y.values, x.values)
			steps, operands := randomSteps(r, y)
			expect(t, scaleOp, ops.Attrs{"steps": steps}, append([]array{x}, operands...), nil, y)
			x = random(r, shape...)
		}
	}
}

func TestMomentsAreAccurateFarFromZero(t *testing.T) {
	x := zeros(2, 1, 4096)
	for i := range x.values {
		x.values[i] = 1e7 + float64(i%2*2)
	}
	expect(t, "TwChannelMoments", nil, []array{x}, nil, array{tensor.Shape{1}, []float64{1e7 + 1}}, array{tensor.Shape{1}, []float64{1}})
}

// With less room it falls back on the direct sum, and then fails, but leaks nothing.
func TestScarceMemoryGivesTheResultOrAShortage(t *testing.T) {
	r, one := rand.New(rand.NewPCG(9, 10)), []int64{1, 1}
	attrs := ops.Attrs{"strides": one, "dilations": one, "before": one, "after": one}
	x, w := random(r, 1, 64, 24, 24).as(tensor.Float32), random(r, 64, 64, 3, 3).as(tensor.Float32)
	want, _ := ops.Apply(t.Context(), convOp, attrs, x.Retain(), w.Retain())
	defer tensor.ReleaseAll([]*tensor.Tensor{x, w, want})
	defer tensor.SetLimit(0)
	before := tensor.LiveBytes()
	for room, fits := range map[int64]bool{100 << 10: false, 200 << 10: false, 350 << 10: true, 500 << 10: true} {
		tensor.SetLimit(before + room)
		got, err := ops.Apply(t.Context(), convOp, attrs, x.Retain(), w.Retain())
		if fits && (err != nil || !slices.Equal(tensor.Data[float32](got), tensor.Data[float32](want))) || !fits && !tensor.IsShortage(err) {
			t.Errorf("with room for %d bytes: wrong, with error %v", room, err)
		}
		if got.Release(); tensor.LiveBytes() != before {
			t.Errorf("with room for %d bytes, %d leaked", room, tensor.LiveBytes()-before)
		}
	}
}

func TestPaddingThatNoMemoryHoldsIsAnError(t *testing.T) {
	huge, one := []int64{mostSize, mostSize, mostSize}, []int64{1, 1, 1}
	attrs := ops.Attrs{"strides": huge, "dilations": one, "before": huge, "after": huge}
	x := zeros(1, 1, 1, 1, 1)
	before := tensor.LiveBytes()
	_, err := ops.Apply(t.Context(), convOp, attrs, x.as(tensor.Float32), x.as(tensor.Float32))
	if code := status.CodeOf(err); code != status.InvalidArgument && code != status.ResourceExhausted || tensor.LiveBytes() > before {
		t.Fatal(err, tensor.LiveBytes()-before)
	}
}
