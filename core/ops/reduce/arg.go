package reduce

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/cloops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// ArgMax and ArgMin give the first position of the extreme, or of a NaN if there is one.
// With _flat they take the input for a vector, which spares borrowed memory the
// copy that a Reshape would make.
func init() {
	for name, greatest := range map[string]bool{"ArgMax": true, "ArgMin": false} {
		ops.Register(ops.Def{
			Name: name, Inputs: "input:T, dimension:Tidx", Outputs: "output:output_type",
			Types:    map[string]tensor.DTypeSet{"T": ordered, "Tidx": tensor.Indices, "output_type": tensor.Indices},
			Defaults: ops.Attrs{"output_type": tensor.Int64, "_flat": false},
			Shape:    argShape,
			Axes:     argAxes,
			Kernel:   func(c *ops.Call) error { return argExtreme(c, greatest) },
		})
	}
}

// scalarAxis returns the axis that input 1 names, or Unknown.
func scalarAxis(c *ops.Call, rank int) (int, error) {
	if len(c.In[1].Shape) != 0 {
		return 0, status.Invalidf("the axis must be a scalar, not of shape %v", c.In[1].Shape)
	}
	if axis, known := c.In[1].Ints(); known {
		return ops.Axis(axis[0], rank)
	}
	if rank == 0 {
		return 0, status.Invalidf("a scalar has no axis")
	}
	return tensor.Unknown, nil
}

func argInput(c *ops.Call) tensor.Shape {
	if c.Attrs.Bool("_flat") {
		return tensor.Shape{c.In[0].Shape.Size()}
	}
	return c.In[0].Shape
}

func argShape(c *ops.Call) error {
	in := argInput(c)
	axis, err := scalarAxis(c, len(in))
	switch {
	case err != nil:
		return err
	case axis == tensor.Unknown:
		c.Out[0].Shape = tensor.UnknownDims(len(in) - 1)
	case in[axis] == 0:
		return emptyAxis(axis, in)
	case in[axis] > 1<<31 && c.Out[0].DType == tensor.Int32:
		return status.Invalidf("positions along an axis of %d elements do not fit int32", in[axis])
	default:
		c.Out[0].Shape = slices.Concat(in[:axis], in[axis+1:])
	}
	return nil
}

func argAxes(c *ops.Call) *ops.Axes {
	if c.Attrs.Bool("_flat") {
		return nil
	}
	return reducedAxes("")(c)
}

const (
	// locateWidth is the most columns that family.locate takes.
	locateWidth = 512
	// searchBytes is how much of a run is searched once its extreme is known.
	searchBytes = 16 << 10
)

func argExtreme(c *ops.Call, greatest bool) error {
	return computeAs(c, Accumulator(c.In[0].DType), tensor.Int64, func(out, x *tensor.Tensor) error {
		shape := argInput(c)
		axis, _ := scalarAxis(c, len(shape))
		f, e := &families()[x.DType()], around(shape, axis, axis+1)
		if e.inner == 1 {
			f.locateInRuns(tensor.Data[int64](out), x.Bytes(), e.n, greatest)
		} else {
			f.locateInColumns(tensor.Data[int64](out), x.Bytes(), e, greatest)
		}
		return nil
	})
}

// locateInRuns finds the extreme of each block of a run, which is as fast as
// reading it, and then searches only the block that won.
func (f *family) locateInRuns(dst []int64, x []byte, n int, greatest bool) {
	fold, atOnce := f.least, f.argLeast
	if greatest {
		fold, atOnce = f.greatest, f.argGreatest
	}
	size := len(fold.identity)
	block := min(searchBytes/size, n)
	blocks := ceilDiv(n, block)
	parallel.For(len(dst), taskBytes/(n*size), func(lo, hi int) {
		if blocks == 1 && atOnce != 0 && n >= cloops.Unit {
			atOnce.Run(tensor.BytesOf(dst[lo:hi]), x[lo*n*size:hi*n*size], nil, hi-lo, n, 0)
			return
		}
		if blocks == 1 {
			f.locateInShortRuns(dst[lo:hi], x[lo*n*size:hi*n*size], n, fold)
			return
		}
		space := make([]byte, (blocks+1)*size)
		extremes, best := space[size:], space[:size]
		for i := lo; i < hi; i++ {
			run := x[i*n*size:][:n*size]
			parallel.For(n/block, taskBytes/searchBytes, func(first, end int) {
				fold.runs(extremes[first*size:end*size], run[first*block*size:end*block*size], block)
			})
			if rest := n % block; rest > 0 {
				fold.runs(extremes[(blocks-1)*size:], run[(n-rest)*size:], rest)
			}
			var winner [1]int64
			f.locate(winner[:], extremes, blocks, 1, greatest)
			start := int(winner[0]) * block
			copy(best, extremes[int(winner[0])*size:])
			f.findInRuns(dst[i:i+1], run[start*size:], best, min(block, n-start))
			dst[i] += int64(start)
		}
	})
}

func (f *family) locateInShortRuns(dst []int64, x []byte, n int, fold *folder) {
	size := len(fold.identity)
	batch := min(searchBytes/(n*size), len(dst)) // as many runs as stay in the first cache
	extremes := make([]byte, max(batch*size, 8))
	for lo := 0; lo < len(dst); lo += batch {
		count := min(batch, len(dst)-lo)
		runs := x[lo*n*size:][:count*n*size]
		fold.runs(extremes[:count*size], runs, n)
		f.findInRuns(dst[lo:lo+count], runs, extremes, n)
	}
}

// findInRuns is find for consecutive runs of n elements, each with its value.
func (f *family) findInRuns(dst []int64, x, values []byte, n int) {
	switch size := len(f.least.identity); {
	case f.findEach != nil && n >= 8 && n <= 64:
		f.findEach(dst, x, values[:len(dst)*size], n)
	case f.findLong != nil && n >= cloops.Unit:
		f.findLong(dst, x, values, n)
	default:
		for i := range dst {
			dst[i] = int64(f.find(x[i*n*size:][:n*size], values[i*size:][:size]))
		}
	}
}

func (f *family) locateInColumns(dst []int64, x []byte, e extent, greatest bool) {
	size, tiles := len(f.least.identity), ceilDiv(e.inner, locateWidth)
	parallel.For(e.outer*tiles, taskBytes/(e.n*min(e.inner, locateWidth)*size), func(lo, hi int) {
		for task := lo; task < hi; task++ {
			matrix, column := task/tiles, task%tiles*locateWidth
			out := dst[matrix*e.inner+column:][:min(locateWidth, e.inner-column)]
			f.locate(out, x[(matrix*e.n*e.inner+column)*size:], e.n, e.inner, greatest)
		}
	})
}
