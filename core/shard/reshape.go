package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	register(reshape, "Reshape")
	register(squeeze, "Squeeze")
	register(broadcastTo, "BroadcastTo")
}

func reshape(c *Call) []*Array {
	x, shape := c.spread(c.In[0]), c.Out[0].Shape
	if _, known := c.Known(c.In[1]); !x.IsSplit() || !known && !shape.Known() {
		return nil
	}
	if len(shape) == 0 || x.Shape.Size() == 0 || shape.Size() == 0 {
		return c.Everywhere()
	}
	first := len(c.steps)
	if y := c.reshapeInPlace(x, shape); y != nil {
		return []*Array{c.frugal(x, y, first)}
	}
	if !x.Shape.Known() {
		return c.reshapeUnknown(x, shape)
	}
	if c.tooSmall(x.Spec) {
		return c.Everywhere()
	}
	x = c.Sized(x)
	first = len(c.steps)
	return []*Array{c.frugal(x, c.regroup(x, shape), first)}
}

// reshapeUnknown moves bounds that depend on data back to where rows of the result end.
// It gives nil unless the split axis and one of the result are the only ones of unknown size, and start together.
func (p Place) reshapeUnknown(x *Array, shape tensor.Shape) []*Array {
	axis := matchingAxis(shape, x.Shape[:x.Axis].Size())
	if axis == Whole || shape[axis] != tensor.Unknown || !shape[axis+1:].Known() || !x.Shape[x.Axis+1:].Known() {
		return nil
	}
	row, newRow, rows := x.Shape[x.Axis+1:].Size(), shape[axis+1:].Size(), 1
	for rows*row%newRow != 0 {
		rows++
	}
	units := resized(slices.Repeat([]int{rows}, p.Len()+1), p.Len(), 1) // the last piece fails if the rows do not come out
	edges := p.Replicate(p.Edges(x))
	x = p.SplitAt(x, x.Axis, p.Op("Sub", edges, p.Op("FloorMod", edges, p.Replicate(p.Ints(units...)))), false)
	return []*Array{p.Map(axis, func(at Place, i int) *Array { return at.Op("Reshape", x.Pieces[i], p.Ints(shape...)) })}
}

// matchingAxis returns the last axis of shape before which there are that many elements, or Whole.
func matchingAxis(shape tensor.Shape, before int) int {
	for axis := range slices.Backward(shape) {
		if before != tensor.Unknown && shape[:axis].Size() == before {
			return axis
		}
	}
	return Whole
}

// reshapeInPlace reshapes each piece where it is. It gives nil unless each is a range of one axis of shape.
func (p Place) reshapeInPlace(x *Array, shape tensor.Shape) *Array {
	axis := matchingAxis(shape, x.Shape[:x.Axis].Size())
	if axis == Whole || shape.Known() != x.Shape.Known() {
		return nil
	}
	row, newRow, bounds := x.Shape[x.Axis+1:].Size(), shape[axis+1:].Size(), x.Bounds()
	if min(row, newRow) == tensor.Unknown ||
		row%newRow != 0 && (bounds == nil || slices.ContainsFunc(bounds, func(n int) bool { return n*row%newRow != 0 })) {
		return nil
	}
	y := p.Map(axis, func(at Place, i int) *Array {
		size := x.Pieces[i].Shape[x.Axis]
		if size != tensor.Unknown {
			size = size * row / newRow
		}
		return at.Reshape(x.Pieces[i], resized(shape, axis, size)...)
	}).knowing(shape)
	if row == newRow {
		return y.CutLike(x)
	}
	return y
}

// maxRuns limits the runs of elements that make up a piece of a reshaped array, each of which costs steps.
const maxRuns = 64

// regroup reshapes x by moving elements. The leading axes that both shapes
// have are a stack, in each item of which a new piece is some runs of elements.
func (p Place) regroup(x *Array, shape tensor.Shape) *Array {
	shared := x.Axis
	for matchingAxis(shape, x.Shape[:shared].Size()) == Whole {
		shared--
	}
	stack := x.Shape[:shared].Size()
	first := matchingAxis(shape, stack)
	last := first + 1
	for last < len(shape) && shape[first:last].Size() <= maxRuns {
		last++
	}
	axis := first + p.roomyAxis(shape[first:last])
	rows, runs, newRow := x.Shape[shared:x.Axis].Size(), shape[first:axis].Size(), shape[axis+1:].Size()
	items := p.Map(2, func(at Place, i int) *Array {
		return at.Reshape(x.Pieces[i], stack, rows, x.Pieces[i].Shape[x.Axis:].Size())
	})
	bounds, kind := Even(shape[axis], p.Len()), AllToAll
	if rows == 1 && runs == 1 {
		kind = Shift
		if near := lists.Map(items.Bounds(), func(n int) int { return (n + newRow/2) / newRow }); !lopsided(near) {
			bounds = near
		}
	}
	defer p.Naming(kind)()
	flat := lists.Map(bounds, func(n int) int { return n * runs * newRow })
	if rows >= 4*p.Len() {
		items = p.joinRows(items, flat)
	}
	var blocks []block
	width, filled := items.Shape[2], 0
	for i := range p.Len() {
		for run := range runs {
			for lo, hi := (run*shape[axis]+bounds[i])*newRow, (run*shape[axis]+bounds[i+1])*newRow; lo < hi; {
				length := min(hi-lo, width-lo%width)
				blocks = append(blocks, block{items, box{{0, stack, 1}, {lo / width, 1, 1}, {lo % width, length, 1}}, []int{0, 0, filled}})
				lo, filled = lo+length, filled+length
			}
		}
	}
	items = p.assembleItems(items, tensor.Shape{stack, 1, filled}, level{2, flat}, blocks)
	return p.Map(axis, func(at Place, i int) *Array {
		return at.Reshape(items.Pieces[i], resized(shape, axis, bounds[i+1]-bounds[i])...)
	})
}

// joinRows makes each matrix of a stack one row, which is split at bounds. Each position gets the rows that cover its range.
func (p Place) joinRows(items *Array, bounds []int) *Array {
	stack, width := items.Shape[0], items.Shape[2]
	var blocks []block
	heights := []int{0}
	for i := range p.Len() {
		lo, hi := bounds[i]/width, (bounds[i+1]+width-1)/width
		blocks = append(blocks, block{items, wholeBox(items.Shape).with(1, span{lo, hi - lo, 1}), []int{0, heights[i], 0}})
		heights = append(heights, heights[i]+hi-lo)
	}
	covers := p.assembleItems(items, resized(items.Shape, 1, heights[p.Len()]), level{1, heights}, blocks)
	return p.Map(2, func(at Place, i int) *Array {
		row := at.Reshape(covers.Pieces[i], stack, 1, covers.Pieces[i].Shape[1]*width)
		return at.pick(row, wholeBox(row.Shape).with(2, span{bounds[i] % width, bounds[i+1] - bounds[i], 1}))
	})
}

// assembleItems makes a stack from blocks of another. The mesh's other axes keep only a split of the stack itself.
func (p Place) assembleItems(items *Array, shape tensor.Shape, first level, blocks []block) *Array {
	g := p.gridOf(items)
	for i := range g {
		if g[i].axis != 0 {
			g[i] = level{axis: Whole}
		}
	}
	g[0] = first
	return p.assembleOn(g, ops.Spec{DType: items.DType, Shape: shape}, nil, blocks...)
}

// squeeze names the axes, since a piece may have others of size 1.
func squeeze(c *Call) []*Array {
	x := c.spread(c.In[0])
	if !x.IsSplit() {
		return nil
	}
	if x.Shape.Known() {
		return []*Array{c.Reshape(x, c.Out[0].Shape...)}
	}
	axis := x.Axis
	for dropped := range x.Axis + 1 {
		listed := c.Of.Attrs.Ints("squeeze_dims")
		if slices.Contains(listed, int64(dropped)) || slices.Contains(listed, int64(dropped-x.Rank())) {
			if axis--; dropped == x.Axis {
				return nil
			}
		}
	}
	return c.eachPiece(x, axis)
}

// broadcastTo keeps the split of an input that is a good part of the result, and otherwise makes a new array.
func broadcastTo(c *Call) []*Array {
	x, out := c.In[0], c.Out[0]
	if c.Known(c.In[1]); !out.Shape.Known() || !x.Shape.Known() {
		return nil
	}
	added := len(out.Shape) - x.Rank()
	own := func(axis int) bool { return axis >= added && x.Shape[axis-added] == out.Shape[axis] }
	var axis int
	var bounds []int
	switch {
	case x.IsSplit() && own(x.Axis+added) &&
		(x.Axis+added == 0 || !c.WorthSplitting(out) || 4*c.Len()*x.Bytes() > out.Bytes()):
		axis, bounds = x.Axis+added, x.Bounds()
	case c.WorthSplitting(out) && (x.IsSplit() || x.Outside() || out.Bytes() > x.Bytes()):
		axis = c.roomyAxis(out.Shape)
	default:
		return c.Everywhere()
	}
	if bounds == nil {
		bounds = Even(out.Shape[axis], c.Len())
	}
	if own(axis) {
		x = c.Split(x, axis-added, bounds)
	} else {
		x = c.Replicate(x)
	}
	return []*Array{c.Map(axis, func(at Place, i int) *Array {
		return at.Op("BroadcastTo", x.Piece(i), c.Ints(resized(out.Shape, axis, bounds[i+1]-bounds[i])...))
	})}
}
