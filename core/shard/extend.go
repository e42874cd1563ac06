package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
)

// The rules for ops that pad, repeat or rotate an array.
func init() {
	register(pad, "Pad", "PadV2")
	register(tile, "Tile")
	register(roll, "Roll")
	register(reverse, "ReverseV2")
	register(band, "MatrixBandPart")
}

// outgrows reports whether the result is worth splitting because of how much larger than x it is.
func (c *Call) outgrows(x *Array) bool {
	return c.WorthSplitting(c.Out[0]) && (x.Outside() || c.Out[0].Bytes() > 2*x.Bytes())
}

func pad(c *Call) []*Array {
	x, out := c.Sized(c.In[0]), c.Out[0]
	widths, known := c.Known(c.In[1])
	if !known || !x.IsSplit() && !c.outgrows(x) {
		return nil
	}
	if x.sized() {
		var fill *Array
		if len(c.In) > 2 {
			fill = c.In[2]
		}
		whole := placed(x, Whole, 0)
		for axis := range whole.to {
			whole.to[axis] = widths[2*axis]
		}
		defer c.Naming(Shift)()
		return []*Array{c.assembleOn(c.resultGrid(x, out), out, fill, whole)}
	}
	return []*Array{c.Map(x.Axis, func(at Place, i int) *Array {
		own := slices.Clone(widths)
		if i > 0 {
			own[2*x.Axis] = 0
		}
		if i < c.Len()-1 {
			own[2*x.Axis+1] = 0
		}
		return at.Op(c.Of.Name, append([]*Array{x.Pieces[i], c.IntsShaped(c.In[1].Shape, own...)}, c.In[2:]...)...)
	})}
}

func tile(c *Call) []*Array {
	x, out := c.In[0], c.Out[0]
	times, known := c.Known(c.In[1])
	switch {
	case !known || !x.IsSplit() && !c.outgrows(x):
		return nil
	case x.IsSplit() && times[x.Axis] == 1:
		return c.eachPiece(x, x.Axis)
	case out.Shape.Size() == 0:
		return []*Array{c.Replicate(c.Empty(out.DType, out.Shape))}
	case !out.Shape.Known():
		return nil
	}
	x = c.Sized(x)
	axis := x.Axis
	if axis == Whole || times[axis] >= c.Len() {
		axis = c.roomyAxis(out.Shape)
	}
	n, others := x.Shape[axis], resized(times, axis, 1)
	if times[axis] < c.Len() {
		var blocks []block
		for i := range times[axis] {
			blocks = append(blocks, placed(x, axis, i*n))
		}
		longer := ops.Spec{DType: x.DType, Shape: resized(x.Shape, axis, out.Shape[axis])}
		g := c.withFirst(c.resizedGrid(c.gridOf(x), longer.Shape), longer.Shape, evenLevel(longer.Shape, axis, c.Len()))
		defer c.Naming(kindOfMove(axis, x))()
		return []*Array{c.Op("Tile", c.assembleOn(g, longer, nil, blocks...), c.Ints(others...))}
	}
	x, bounds := c.Replicate(x), Even(times[axis], c.Len()) // each position needs all of x
	return []*Array{c.Map(axis, func(at Place, i int) *Array {
		return at.Op("Tile", x.Pieces[i], c.Ints(resized(times, axis, bounds[i+1]-bounds[i])...))
	})}
}

// axesInput reads an input that lists axes of x, and reports whether the split one is among them.
func (c *Call) axesInput(x, list *Array) (axes []int, split bool) {
	axes, _ = c.Known(list)
	for i := range axes {
		axes[i] = (axes[i] + x.Rank()) % x.Rank()
	}
	return axes, slices.Contains(axes, x.Axis)
}

func roll(c *Call) []*Array {
	x := c.Sized(c.In[0])
	axes, split := c.axesInput(x, c.In[2])
	shifts, known := c.Known(c.In[1])
	if !split || !known || !x.sized() {
		return nil
	}
	if x.Shape.Size() == 0 {
		return []*Array{x}
	}
	n, shift, rest := x.Shape[x.Axis], 0, false
	for i, axis := range axes {
		if axis == x.Axis {
			shift, shifts[i] = (shift+shifts[i]%n+n)%n, 0
		}
		rest = rest || shifts[i] != 0
	}
	done := c.Naming(Shift)
	x = c.assemble(x.layout(), nil, placed(x, x.Axis, shift-n), placed(x, x.Axis, shift))
	if done(); rest {
		x = c.Map(x.Axis, func(at Place, i int) *Array { return at.Op("Roll", x.Pieces[i], c.Ints(shifts...), c.Ints(axes...)) })
	}
	return []*Array{x}
}

func reverse(c *Call) []*Array {
	x := c.In[0]
	axes, split := c.axesInput(x, c.In[1])
	if !split {
		return nil
	}
	if !x.sized() {
		pieces := c.Piecewise(c.Of, c.In...)[0]
		slices.Reverse(pieces)
		defer c.Naming(Shift)()
		return []*Array{c.Join(x.Axis, pieces)}
	}
	b := wholeBox(x.Shape)
	for _, axis := range axes {
		b[axis] = span{x.Shape[axis] - 1, x.Shape[axis], -1}
	}
	return []*Array{c.Pick(x, b)}
}

// band masks pieces of matrices, whose diagonals do not start in their corners.
func band(c *Call) []*Array {
	x, rows := c.spread(c.In[0]), c.In[0].Rank()-2
	lower, lowerKnown := c.Known(c.In[1])
	upper, upperKnown := c.Known(c.In[2])
	if x.Axis < rows || !lowerKnown || !upperKnown || !x.Shape.Known() {
		return nil
	}
	x = c.Sized(x)
	bounds, far := x.Bounds(), x.Shape[rows]+x.Shape[rows+1]
	reach := func(n int) int { return int(min(uint(n), uint(far))) } // a negative count keeps all
	return []*Array{c.Map(x.Axis, func(at Place, i int) *Array {
		piece := x.Pieces[i]
		numbers := func(axis, shift int) *Array {
			if axis == x.Axis {
				shift += bounds[i]
			}
			return at.Op("Range", c.Int(shift), c.Int(shift+piece.Shape[axis]), c.Int(1))
		}
		side := func(compare string, shift int) *Array {
			return at.Op(compare, numbers(rows+1, 0), at.Reshape(numbers(rows, shift), piece.Shape[rows], 1))
		}
		var kept *Array
		switch first, last := -reach(lower[0]), reach(upper[0]); {
		case last == far:
			kept = side("GreaterEqual", first)
		case first == -far:
			kept = side("LessEqual", last)
		default:
			kept = at.Op("LogicalAnd", side("GreaterEqual", first), side("LessEqual", last))
		}
		return at.Op("SelectV2", kept, piece, c.Zero(x.DType))
	})}
}
