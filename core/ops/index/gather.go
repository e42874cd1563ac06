package index

import (
	"slices"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	ops.Register(ops.Def{
		Name: "GatherV2", Picks: true, Inputs: "params:Tparams, indices:Tindices, axis:Taxis", Outputs: "output:Tparams",
		Types: indexTypes, Defaults: ops.Attrs{"batch_dims": int64(0)}, Shape: gatherShape, Kernel: gatherKernel, Axes: gatherAxes,
	})
	ops.Register(ops.Def{
		Name: "GatherNd", Picks: true, Inputs: "params:Tparams, indices:Tindices", Outputs: "output:Tparams",
		Types: indexTypes, Shape: gatherNdShape, Kernel: gatherNd, Axes: gatherNdAxes,
	})
	// TwRepeatIndices lists each position i counts[i] times.
	ops.Register(ops.Def{
		Name: "TwRepeatIndices", Inputs: "counts:int64", Outputs: "indices:int64",
		Shape: repeatIndicesShape, Kernel: repeatIndices, Decompose: repeatIndicesInSteps,
	})
}

// batchRank returns how many leading axes the indices share with params.
func batchRank(c *ops.Call) (int, error) {
	given, rank := c.Attrs.Int("batch_dims"), len(c.In[1].Shape)
	if given < -rank || given > rank {
		return 0, status.Invalidf("batch_dims %d is out of range for indices of rank %d", given, rank)
	}
	if given < 0 {
		return given + rank, nil
	}
	return given, nil
}

func gatherShape(c *ops.Call) error {
	params, indices := c.In[0].Shape, c.In[1].Shape
	shared, err := batchRank(c)
	if err != nil {
		return err
	}
	axis, known, err := arg.Axis(c.In[2], len(params))
	if !known {
		c.Out[0].Shape = tensor.UnknownDims(max(len(params)-1+len(indices)-shared, 0))
		return err
	}
	if axis < shared {
		return status.Invalidf("axis %d is among the %d batch axes", axis, shared)
	}
	batches, ok := arg.Merge(params[:shared], indices[:shared])
	if !ok {
		return status.Invalidf("shapes %v and %v differ in their %d batch axes", params, indices, shared)
	}
	c.Out[0].Shape = slices.Concat(batches, params[shared:axis], indices[shared:], params[axis+1:])
	l := lookup{c.In[1].Value, params[axis : axis+1], axis, indices.Size()}
	return l.check()
}

func gatherKernel(c *ops.Call) error {
	params, indices := c.In[0].Shape, c.In[1].Shape
	shared, _ := batchRank(c)
	axis, _, _ := arg.Axis(c.In[2], len(params))
	l := lookup{c.Args[1], params[axis : axis+1], axis, indices.Size()}
	return gather(c, l, params[shared:axis].Size(), indices[shared:].Size())
}

// gather sees params as a list of tables, and takes picks rows from each. Every
// run of tablesPerBatch tables uses the same picks coordinates.
func gather(c *ops.Call, l lookup, tablesPerBatch, picks int) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	dst, src := out.Bytes(), c.Args[0].Bytes()
	width := c.In[0].Shape[l.firstAxis+len(l.sizes):].Size() * out.DType().Size()
	tableBytes := l.sizes.Size() * width
	if read := l.elementReader(width); read != nil && picks > batch {
		parallel.For(len(dst)/width, strided.GrainBytes/8, func(at, end int) {
			for at < end {
				table, pick := at/picks, at%picks
				n := min(picks-pick, end-at)
				read(dst[at*width:][:n*width], src[table*tableBytes:][:tableBytes], l.indices, table/tablesPerBatch*picks+pick)
				at += n
			}
		})
		return nil
	}
	var failed atomic.Bool
	parallel.For(len(dst)/width, strided.GrainBytes/max(width, 16), func(lo, hi int) {
		var room [batch]int
		var rows []int
		resolved := -1
		for at := lo; at < hi; at += len(rows) {
			table, pick := at/picks, at%picks
			first, n := table/tablesPerBatch*picks+pick, min(batch, picks-pick, hi-at)
			if first != resolved || n != len(rows) {
				resolved, rows = first, room[:n]
				if l.resolve(rows, first) != nil {
					failed.Store(true)
					return
				}
			}
			readRows(dst[at*width:], src[table*tableBytes:], rows, width)
		}
	})
	if failed.Load() {
		return status.Invalidf("the indices changed while they were read")
	}
	return nil
}

// coordinates reads indices whose last axis runs over the leading axes of shape,
// and returns the shape of what they pick.
func coordinates(shape tensor.Shape, indices ops.Spec) (lookup, tensor.Shape, error) {
	last := len(indices.Shape) - 1
	if last < 0 {
		return lookup{}, nil, status.Invalidf("indices must have at least one axis")
	}
	depth := indices.Shape[last]
	if depth == tensor.Unknown || !shape.HasRank() {
		return lookup{}, tensor.UnknownRank, nil
	}
	if depth > len(shape) {
		return lookup{}, nil, status.Errorf(status.OutOfRange, "too many indices: %d for shape %v", depth, shape)
	}
	l := lookup{indices.Value, shape[:depth], 0, indices.Shape[:last].Size()}
	return l, slices.Concat(indices.Shape[:last], shape[depth:]), nil
}

func gatherNdShape(c *ops.Call) error {
	l, picked, err := coordinates(c.In[0].Shape, c.In[1])
	if err != nil {
		return err
	}
	c.Out[0].Shape = picked
	return l.check()
}

func gatherNd(c *ops.Call) error {
	l, _, _ := coordinates(c.In[0].Shape, c.In[1])
	return gather(c, l, 1, l.count)
}

func repeatIndicesShape(c *ops.Call) error {
	if len(c.In[0].Shape) != 1 {
		return status.Invalidf("counts must be a vector, but has shape %v", c.In[0].Shape)
	}
	total := tensor.Unknown
	if counts := c.In[0].Value; counts != nil {
		total = 0
		for _, n := range tensor.Data[int](counts) {
			if n < 0 {
				return status.Invalidf("cannot repeat an element %d times", n)
			}
			total = min(total+min(n, arg.MaxSize), arg.MaxSize)
		}
	}
	c.Out[0].Shape = tensor.Shape{total}
	return nil
}

func repeatIndices(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	rest := tensor.Data[int](out)
	for position, n := range tensor.Data[int](c.Args[0]) {
		for i := range n {
			rest[i] = position
		}
		rest = rest[n:]
	}
	return nil
}

func repeatIndicesInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	counts, zero, row := in[0], b.Int(0), b.Ints(1, -1)
	// A negative count makes Range fail.
	total := b.Where(b.Op("Any", b.Op("Less", counts, zero), zero), b.Int(-1), b.Op("Sum", counts, zero))
	ends, places := b.Op("Reshape", b.Op("Cumsum", counts, zero), row), b.Op("Reshape", b.Range(total), row)
	return flattened(b, b.With("UpperBound", ops.Attrs{"out_type": tensor.Int64}, ends, places))
}
