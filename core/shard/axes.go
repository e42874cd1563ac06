package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// ByAxes plans a call by dividing one label of the op's Axes among the
// positions: that for which the least has to move. It gives nil if none can be.
func (c *Call) ByAxes() []*Array {
	if c.Of.Axes == nil || !c.ranksKnown() {
		return nil
	}
	axes := c.Of.Axes(&ops.Call{Op: c.Of, In: specs(c.In), Out: c.Out})
	if axes == nil {
		return nil
	}
	return c.Divide(axes)
}

// Divide is ByAxes for the given Axes.
func (c *Call) Divide(axes *ops.Axes) []*Array {
	var best *division
	for _, label := range c.candidates(axes) {
		if d := c.division(axes, label); d != nil && (best == nil || d.cost < best.cost) {
			best = d
		}
	}
	if best == nil {
		if !c.InPlace || c.In[0].IsSplit() {
			return nil
		}
		return []*Array{c.Join(Whole, c.Piecewise(c.Of, lists.Map(c.In, c.Replicate)...)[0])}
	}
	if best.out == nil && tensor.Halves.Has(c.Out[0].DType) { // partial results are rounded once, as on one device
		wide := lists.Map(c.In, func(x *Array) *Array {
			if tensor.Halves.Has(x.DType) {
				return c.Cast(x, tensor.Float32)
			}
			return x
		})
		return []*Array{c.Cast(c.Apply(c.Of, wide...)[0], c.Out[0].DType)}
	}
	return c.divide(best, axes.Combine)
}

// candidates lists the labels that are worth dividing.
func (c *Call) candidates(axes *ops.Axes) []int {
	all := slices.Concat(slices.Concat(axes.Out...), slices.Concat(axes.In...))
	switch {
	case c.InPlace && !c.In[0].IsSplit():
		return nil
	case c.InPlace:
		return []int{labelOf(axes.In, 0, c.In[0].Axis)}
	case slices.ContainsFunc(c.In, (*Array).IsSplit):
		return all
	}
	for i, x := range c.In {
		if x.Outside() && c.WorthSplitting(x.Spec) && i < len(axes.In) && len(axes.In[i]) > 0 {
			return all
		}
	}
	if len(c.Out) > 0 && c.WorthSplitting(c.Out[0]) && c.Out[0].Bytes() > totalBytes(specs(c.In)) {
		return axes.Out[0]
	}
	return nil
}

func labelOf(labels [][]int, operand, axis int) int {
	if axis == Whole || operand >= len(labels) || axis >= len(labels[operand]) {
		return Whole
	}
	return labels[operand][axis]
}

// division is one label's range, shared out.
type division struct {
	// in and out hold each operand's axis with the label, or Whole. out is nil if the label is folded.
	in, out []int
	// lead, if any, is the input whose bounds the others take.
	lead *Array
	size int
	// unaligned says that only the data can tell how the inputs line up.
	unaligned bool
	// cost counts the bytes that move.
	cost int
}

func axisOf(labels [][]int, operand, label int) int {
	if operand >= len(labels) {
		return Whole
	}
	return slices.Index(labels[operand], label) // which gives Whole if there is none
}

func (c *Call) division(axes *ops.Axes, label int) *division {
	if label == Whole {
		return nil
	}
	d := &division{size: 1}
	for i, x := range c.In {
		axis := axisOf(axes.In, i, label)
		if d.in = append(d.in, axis); axis != Whole && x.Shape[axis] != 1 {
			d.size = x.Shape[axis]
		}
	}
	for i, x := range c.In {
		switch axis := d.in[i]; {
		case axis != Whole && x.Shape[axis] == 1 && d.size != 1:
			d.in[i] = Whole
		case axis != Whole && axis == x.Axis && (d.lead == nil || !c.InPlace && x.Bytes() > d.lead.Bytes()):
			d.lead = x
		}
	}
	for i, spec := range c.Out {
		if axis := axisOf(axes.Out, i, label); axis >= len(spec.Shape) { // an output that was not asked for
			d.out = append(d.out, Whole)
		} else if axis != Whole {
			d.out = append(d.out, axis)
		} else {
			d.cost += weight(spec) * c.Len()
		}
	}
	if len(d.out) != len(c.Out) && (d.out != nil || axes.Combine == "") || slices.Max(d.in) == Whole || !c.addMoves(d) {
		return nil
	}
	return d
}

// addMoves adds what the inputs cost, and reports whether they can be lined up.
func (c *Call) addMoves(d *division) bool {
	lined := func(i int) bool { return d.lead != nil && c.In[i].Axis == d.in[i] && c.In[i].SplitLike(d.lead) }
	for i, x := range c.In {
		switch {
		case d.in[i] == Whole && (x.IsSplit() || x.Outside()):
			d.cost += weight(x.Spec) * c.Len()
		case d.in[i] == Whole || lined(i):
		case x.Shape[d.in[i]] == tensor.Unknown || d.lead != nil && d.lead.Bounds() == nil:
			if d.unaligned = true; d.lead == nil {
				return false
			}
			d.cost += x.Bytes()
		case x.IsSplit():
			d.cost += weight(x.Spec)
		}
		if d.in[i] != Whole && d.lead == nil && d.size < c.Len() { // some positions would be idle
			d.cost += x.Bytes()/max(d.size, 1) + 1
		}
	}
	return true
}

func (c *Call) divide(d *division, combine string) []*Array {
	in := slices.Clone(c.In)
	if d.unaligned {
		in, d.lead = c.realign(d)
	}
	for i, x := range in {
		switch axis := d.in[i]; {
		case axis == Whole:
			in[i] = c.Replicate(x)
		case d.unaligned:
		case d.lead == nil:
			in[i] = c.SplitEvenly(x, axis)
		case d.lead.Bounds() != nil:
			in[i] = c.Split(x, axis, d.lead.Bounds())
		}
	}
	out := make([]*Array, len(c.Out))
	for i, pieces := range c.Piecewise(c.Of, in...) {
		if d.out == nil {
			out[i] = c.Combine(combine, pieces)
		} else if out[i] = c.Join(d.out[i], pieces); d.lead != nil {
			out[i] = out[i].CutLike(d.lead)
		}
	}
	return out
}
