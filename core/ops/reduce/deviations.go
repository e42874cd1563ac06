package reduce

import (
	"slices"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TwSquaredDeviations sums the squares of input - center, with no temporary of the input's
// size. center has the shape of a result that keeps its axes.
func init() {
	ops.Register(ops.Def{
		Name: "TwSquaredDeviations", Inputs: "input:T, reduction_indices:Tidx, center:T", Outputs: "output:T",
		Types:    map[string]tensor.DTypeSet{"T": 1<<tensor.Float32 | 1<<tensor.Float64, "Tidx": tensor.Indices},
		Defaults: ops.Attrs{"keep_dims": false}, Shape: deviationsShape, Kernel: deviations,
		Axes: func(c *ops.Call) *ops.Axes {
			axes := reducedAxes("AddV2")(c)
			if axes != nil {
				center := slices.Clone(axes.In[0])
				for axis, label := range center {
					if !slices.Contains(axes.Out[0], label) {
						center[axis] = ops.Whole
					}
				}
				axes.In = append(axes.In, nil, center)
			}
			return axes
		},
		Decompose: func(b *ops.Builder, in []ops.Value) ops.Value {
			return b.With("Sum", ops.Attrs{"keep_dims": b.Of.Attrs.Bool("keep_dims")}, b.Op("SquaredDifference", in[0], in[2]), in[1])
		},
	})
}

func deviationsShape(c *ops.Call) error {
	if err := reducedShape(c); err != nil {
		return err
	}
	kept := tensor.UnknownDims(len(c.In[0].Shape))
	if axes, known := c.In[1].Ints(); known {
		set, _ := parseAxes(axes, len(kept))
		for axis, n := range c.In[0].Shape {
			if kept[axis] = n; set.has(axis) {
				kept[axis] = 1
			}
		}
	}
	if !c.In[2].Shape.Compatible(kept) {
		return status.Invalidf("the center has shape %v, not %v", c.In[2].Shape, kept)
	}
	return nil
}

// deviations folds the last stretch of reduced axes a block at a time, and leaves the rest to Sum.
func deviations(c *ops.Call) error {
	x, center := c.Args[0], c.Args[2]
	if len(x.Bytes()) <= taskBytes || x.Size() == center.Size() {
		return ops.RunDecomposed(c)
	}
	shape := x.Shape()
	hi := len(shape)
	for center.Shape()[hi-1] == shape[hi-1] {
		hi--
	}
	lo, folded := hi, slices.Clone(shape)
	for ; lo > 0 && center.Shape()[lo-1] == 1; lo-- {
		folded[lo-1] = 1
	}
	sizes := make([]int64, len(folded))
	for i, n := range folded {
		sizes[i] = int64(n)
	}
	centers, err := ops.Apply(c.Context, "BroadcastTo", nil, center.Retain(), tensor.Of(tensor.Shape{len(sizes)}, sizes...))
	if err != nil {
		return err
	}
	defer centers.Release()
	b := blocksOf(around(shape, lo, hi), x.DType().Size())
	folded[hi-1] = ceilDiv(b.n, b.span)
	partial, err := tensor.New(x.DType(), folded)
	if err != nil {
		return err
	}
	defer partial.Release()
	var failure atomic.Pointer[error]
	parallel.For(ceilDiv(b.outer, b.batch)*folded[hi-1]*ceilDiv(b.inner, b.width), 2, func(lo, hi int) {
		for task := lo; task < hi && failure.Load() == nil; task++ {
			if err := b.foldDeviations(c, task, partial, centers); err != nil {
				failure.Store(&err)
			}
		}
	})
	if err := failure.Load(); err != nil {
		return *err
	}
	c.Results[0], err = ops.Apply(c.Context, "Sum", ops.Attrs{"keep_dims": c.Attrs.Bool("keep_dims")}, partial.Retain(), c.Args[1].Retain())
	return err
}

// blocks cuts an extent into parts of batch matrices, span rows and width columns, which stay in the second cache.
type blocks struct {
	extent
	batch, span, width int
}

func blocksOf(e extent, size int) blocks {
	const blockBytes, widthBytes = 128 << 10, 4 << 10
	width := min(e.inner, widthBytes/size)
	b := blocks{e, 1, min(e.n, blockBytes/(width*size)), width}
	if width == e.inner {
		b.batch = max(blockBytes/(e.n*width*size), 1)
	}
	return b
}

func (b blocks) foldDeviations(c *ops.Call, task int, partial, centers *tensor.Tensor) (err error) {
	x, dtype := c.Args[0], c.Args[0].DType()
	size, spans, tiles := dtype.Size(), ceilDiv(b.n, b.span), ceilDiv(b.inner, b.width)
	matrix, part, column := task/tiles/spans*b.batch, task/tiles%spans, task%tiles*b.width
	e := extent{min(b.batch, b.outer-matrix), min(b.span, b.n-part*b.span), min(b.width, b.inner-column)}
	shape, start := tensor.Shape{e.outer, e.n, e.inner}, ((matrix*b.n+part*b.span)*b.inner+column)*size
	out := partial.Bytes()[((matrix*spans+part)*b.inner+column)*size:][:e.outer*e.inner*size]
	center := centers.View(dtype, tensor.Shape{e.outer, 1, e.inner}, (matrix*b.inner+column)*size)
	defer center.Release()
	if f := &families()[dtype]; f.deviations != nil && e.inner*size >= fusedBytes {
		f.foldDeviations(out, x.Bytes()[start:], center.Bytes(), e, b.inner)
		return nil
	}
	var block *tensor.Tensor
	if tiles == 1 {
		block = x.View(dtype, shape, start)
	} else if block, err = tensor.New(dtype, shape); err != nil {
		return err
	}
	for row := 0; tiles > 1 && row < e.n; row++ {
		copy(block.Bytes()[row*e.inner*size:][:e.inner*size], x.Bytes()[start+row*b.inner*size:])
	}
	squares, err := ops.Apply(c.Context, "SquaredDifference", nil, block, center.Retain())
	if err != nil {
		return err
	}
	defer squares.Release()
	return adding(dtype).fold(out, squares.Bytes(), e)
}

// fusedBytes is the shortest row for family.deviations.
const fusedBytes = 32

// foldDeviations does one block, whose rows start stride elements apart.
func (f *family) foldDeviations(dst, x, centers []byte, e extent, stride int) {
	space := scratches.Get().(*scratch)
	defer scratches.Put(space)
	size, groups := len(f.add.identity), ceilDiv(e.n, fanIn)
	width := e.inner * size
	for m := range e.outer {
		for g := range groups {
			rows := x[(m*e.n+g*fanIn)*stride*size:]
			f.deviations(space[g*width:][:width], rows, centers[m*width:], min(fanIn, e.n-g*fanIn), stride)
		}
		f.add.foldRows(dst[m*width:][:width], space[:], groups, e.inner, space[groups*width:])
	}
}
