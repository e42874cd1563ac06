package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// realign lines up the inputs of a division when the plan runs, since their bounds depend on data.
// Those that are alike already move nothing but their sizes. It returns the inputs and the new lead.
func (c *Call) realign(d *division) ([]*Array, *Array) {
	in, edges, lead := slices.Clone(c.In), c.Edges(d.lead), d.lead
	stretches := func(i int) bool { return d.in[i] != Whole && (i > 0 || !c.InPlace) && c.broadcasts(d, i) }
	if i := slices.Index(c.In, lead); stretches(i) { // the bounds are those of an input that is not of size 1
		for j, x := range c.In {
			if d.in[j] != Whole && (x.Axis != d.in[j] || !x.SplitLike(d.lead)) {
				isOne := c.Op("Equal", c.Op("Slice", edges, c.Ints(c.Len()), c.Ints(1)), c.Int(1))
				edges, lead = c.Replicate(c.Op("SelectV2", isOne, c.edgesAlong(x, d.in[j]), edges)), nil
			}
		}
	}
	for i, x := range in {
		if axis := d.in[i]; axis != Whole && (lead == nil || x.Axis != axis || !x.SplitLike(lead)) {
			in[i] = c.SplitAt(x, axis, edges, stretches(i))
		}
	}
	if lead == nil {
		return in, &Array{cut: new(cut)}
	}
	return in, lead
}

// edgesAlong is Edges if that axis is split, and otherwise gives all of it to the first position.
func (p Place) edgesAlong(x *Array, axis int) *Array {
	if x.Axis == axis {
		return p.Edges(x)
	}
	return p.Op("Mul", p.Sizes(x, axis, axis+1), p.Ints(resized(slices.Repeat([]int{1}, p.Len()+1), 0, 0)...))
}

// broadcasts reports whether an input's size along the division is unknown, and may be 1 where the others' are not.
func (c *Call) broadcasts(d *division, input int) bool {
	trial := ops.Call{Op: c.Of, In: specs(c.In)}
	for i, axis := range d.in {
		if axis != Whole {
			trial.In[i].Shape, trial.In[i].Value = resized(c.In[i].Shape, axis, 2), nil
		}
	}
	trial.In[input].Shape[d.in[input]] = 1
	return c.In[input].Shape[d.in[input]] == tensor.Unknown && trial.Infer() == nil
}

// weight is about how many bytes a value has. A size that depends on data may well be large.
func weight(spec ops.Spec) int {
	if spec.Shape.Known() {
		return spec.Bytes()
	}
	return min(spec.Bytes(), 1<<32) << 20
}
