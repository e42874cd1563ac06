package shard

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The rules for ops that fold groups of rows, as scatters.
func init() {
	register(segmentSum, "UnsortedSegmentSum")
	register(foldRuns, "TwSumRuns", "TwMaxRuns", "TwMinRuns")
}

// segmentSum leaves a small result to the op's Axes, by which each position sums into one of its own.
func segmentSum(c *Call) []*Array {
	data, ids, out := c.In[0], c.In[1], c.Out[0]
	c.Known(c.In[2])
	l := lookup{Call: c, table: &Array{Spec: out}, indices: ids}
	if !c.WorthSplitting(out) || l.tableIsSmall(data.Spec) || ids.Rank() == 0 || data.Axis >= ids.Rank() {
		return nil
	}
	// A negative segment, which the op leaves out, gets zeros added to the first instead.
	kept, zero := c.Op("GreaterEqual", ids, c.Zero(ids.DType)), c.Zero(data.DType)
	for kept.Rank() < data.Rank() {
		kept = c.Op("ExpandDims", kept, c.Int(-1))
	}
	rows := c.Op("ExpandDims", c.Op("Maximum", c.Cast(ids, tensor.Int64), c.Int(0)), c.Int(-1))
	return c.All("ScatterNd", nil, rows, c.Op("SelectV2", kept, data, zero), c.Ints(out.Shape...))
}

// foldRuns has each piece fold what it has of the runs, and folds those parts into the result.
func foldRuns(c *Call) []*Array {
	x, out := c.In[0], c.Out[0]
	if !c.isSpread(x) {
		return c.Everywhere()
	}
	if x.Outside() {
		x = c.SplitEvenly(x, 0)
	}
	if x.Axis != 0 {
		return nil
	}
	if tensor.Halves.Has(x.DType) { // it is rounded once, as on one device
		x = c.Cast(x, tensor.Float32)
	}
	starts, edges := c.Replicate(c.In[1]), c.Edges(x)
	runs := make([]*Array, c.Len())
	parts := c.Map(0, func(at Place, i int) *Array {
		span := at.Op("GatherV2", edges.Piece(i), c.Ints(i, c.Len()), c.Int(0))
		folded := at.All("TwRunsWithin", ops.Attrs{"fold": c.Of.Name}, at.unsplit(x.Pieces[i]), at.unsplit(starts.Piece(i)), span)
		runs[i] = folded[1]
		return folded[0]
	})
	listed := c.Join(0, runs).CutLike(parts)
	if scatter := map[string]string{"TwMaxRuns": "TwScatterMax", "TwMinRuns": "TwScatterMin"}[c.Of.Name]; scatter != "" {
		return []*Array{c.Cast(c.Op(scatter, c.Op("GatherV2", x, starts, c.Int(0)), listed, parts), out.DType)}
	}
	shape := c.Concat(0, c.Sizes(starts, 0, 1), c.Sizes(x, 1, x.Rank()))
	if out.Shape.Known() {
		shape = c.Ints(out.Shape...)
	}
	return []*Array{c.Cast(c.Op("ScatterNd", listed, parts, shape), out.DType)}
}
