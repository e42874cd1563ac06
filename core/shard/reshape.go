package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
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
	if y := c.reshapeInPlace(x, shape); y != nil {
		return []*Array{y}
	}
	if !x.Shape.Known() {
		return nil
	}
	if c.tooSmall(x.Spec) {
		return c.Everywhere()
	}
	return []*Array{c.regroup(c.Sized(x), shape)}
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

// regroup reshapes x by moving elements. The leading axes that both shapes have are a stack. In
// each of its items, a new piece is some runs of elements, and a run is three boxes at most.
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
	rows, width := x.Shape[shared:x.Axis].Size(), x.Shape[x.Axis:].Size()
	items := p.Map(2, func(at Place, i int) *Array {
		return at.Reshape(x.Pieces[i], stack, rows, x.Pieces[i].Shape[x.Axis:].Size())
	})
	runs, newRow := shape[first:axis].Size(), shape[axis+1:].Size()
	bounds, kind := Even(shape[axis], p.Len()), AllToAll
	if rows == 1 && runs == 1 {
		kind = Shift
		if near := lists.Map(items.Bounds(), func(n int) int { return (n + newRow/2) / newRow }); !lopsided(near) {
			bounds = near
		}
	}
	defer p.Naming(kind)()
	return p.Map(axis, func(at Place, i int) *Array {
		own := resized(shape, axis, bounds[i+1]-bounds[i])
		if own[axis] == 0 {
			return p.Empty(x.DType, own)
		}
		var parts []*Array
		for run := range runs {
			for lo, hi := (run*shape[axis]+bounds[i])*newRow, (run*shape[axis]+bounds[i+1])*newRow; lo < hi; {
				height, length := 1, min(hi-lo, width-lo%width)
				if length == width {
					height = (hi - lo) / width
				}
				part := at.Take(p.Narrow(items, 1, lo/width, lo/width+height), 2, lo%width, lo%width+length)
				parts, lo = append(parts, at.Reshape(part, stack, height*length)), lo+height*length
			}
		}
		return at.Reshape(at.Concat(1, parts...), own...)
	})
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
