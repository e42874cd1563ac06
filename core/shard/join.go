package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	register(concat, "ConcatV2")
	register(split, "Split", "SplitV", "Unpack")
}

// axisInput reads an input that holds one axis of so many.
func (c *Call) axisInput(x *Array, rank int) (axis int, known bool) {
	given, known := c.Known(x)
	if !known {
		return 0, false
	}
	return (given[0] + rank) % rank, true
}

// concat follows the largest part that is split, so that adding a little to it moves only edges.
func concat(c *Call) []*Array {
	parts, out := c.In[:len(c.In)-1], c.Out[0]
	axis, known := c.axisInput(c.In[len(parts)], len(out.Shape))
	if !known {
		return nil
	}
	if out.Shape.Known() {
		parts = lists.Map(parts, func(x *Array) *Array { return c.Sized(c.ensure(x, resized(out.Shape, axis, x.Shape[axis]))) })
	}
	lead := largest(parts)
	split := slices.DeleteFunc(slices.Clone(parts), func(x *Array) bool { return !x.IsSplit() })
	if len(split) > 0 {
		lead = largest(split)
	}
	switch sized := !slices.ContainsFunc(parts, func(x *Array) bool { return !x.sized() }); {
	case sized && len(split) == 0 && !c.WorthSplitting(out):
		return nil
	case sized:
		defer c.Naming(kindOfMove(lead.Axis, parts...))()
		offset := 0
		return []*Array{c.assembleOn(c.resultGrid(lead, out), out, nil, lists.Map(parts, func(x *Array) block {
			offset += x.Shape[axis]
			return placed(x, axis, offset-x.Shape[axis])
		})...)}
	case lead.Axis != axis:
		labels := resized(ops.Labels(len(out.Shape)), axis, Whole)
		return c.Divide(&ops.Axes{In: slices.Repeat([][]int{labels}, len(parts)), Out: [][]int{labels}})
	case len(split) > 1:
		return []*Array{c.concatEvenly(axis, parts)}
	}
	own := slices.Index(parts, lead)
	return []*Array{c.Map(axis, func(at Place, i int) *Array {
		joined := []*Array{lead.Pieces[i]}
		if i == 0 {
			joined = slices.Concat(parts[:own], joined)
		}
		if i == c.Len()-1 {
			joined = append(joined, parts[own+1:]...)
		}
		return at.Concat(axis, joined...)
	})}
}

// concatEvenly joins arrays whose sizes along the axis depend on data, and splits that axis evenly.
func (p Place) concatEvenly(axis int, parts []*Array) *Array {
	ends := []*Array{p.Ints(0)}
	for i, x := range parts {
		ends = append(ends, p.Op("AddV2", ends[i], p.Sizes(x, axis, axis+1)))
	}
	edges, cut := p.evenEdges(ends[len(parts)]), make([]*Array, len(parts))
	for i, x := range parts {
		within := p.Op("Minimum", p.Op("Maximum", edges, ends[i]), ends[i+1])
		cut[i] = p.SplitAt(x, axis, p.Replicate(p.Op("Sub", within, ends[i])), false)
	}
	return p.Map(axis, func(at Place, i int) *Array {
		return at.Concat(axis, lists.Map(cut, func(x *Array) *Array { return x.Pieces[i] })...)
	})
}

// kindOfMove names the copies that put parts into an array that is split along an axis.
func kindOfMove(axis int, parts ...*Array) string {
	if slices.ContainsFunc(parts, func(x *Array) bool { return x.IsSplit() && x.Axis != axis }) {
		return AllToAll
	}
	return Shift
}

// split gives each output what a slice would.
func split(c *Call) []*Array {
	x, axis, known := c.In[0], 0, true
	switch c.Of.Name {
	case "Split":
		x = c.In[1]
		axis, known = c.axisInput(c.In[0], x.Rank())
	case "SplitV":
		c.Known(c.In[1])
		axis, known = c.axisInput(c.In[2], x.Rank())
	default:
		axis = (c.Of.Attrs.Int("axis") + x.Rank()) % x.Rank()
	}
	if !known || !x.IsSplit() {
		return nil
	}
	unpacks := c.Of.Name == "Unpack"
	if x.Axis != axis {
		if unpacks && x.Axis > axis {
			return c.eachPiece(x, x.Axis-1)
		}
		return c.eachPiece(x, x.Axis)
	}
	if !x.Shape.Known() || slices.ContainsFunc(c.Out, func(out ops.Spec) bool { return out.Shape.Size() == tensor.Unknown }) {
		return nil
	}
	x, offset := c.Sized(x), 0
	return lists.Map(c.Out, func(out ops.Spec) *Array {
		size := 1
		if !unpacks {
			size = out.Shape[axis]
		}
		offset += size
		return c.Reshape(c.Pick(x, wholeBox(x.Shape).with(axis, span{offset - size, size, 1})), out.Shape...)
	})
}
