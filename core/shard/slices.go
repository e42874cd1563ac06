package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	register(slice, "Slice")
	register(stridedSlice, "StridedSlice")
	register(sliceUpdate, "TensorStridedSliceUpdate")
	register(sliceGradient, "StridedSliceGrad")
}

// selection is a basic index into an array.
type selection struct {
	spans []index.Span
	// box is nil unless the array's shape and every span are known.
	box box
	// shape is the result's, with the new axes and without those that integers drop.
	shape tensor.Shape
}

// selection reads the slices in inputs 1 to 3. It gives nil if not even their number is known.
func (c *Call) selection(shape tensor.Shape) *selection {
	for _, bound := range c.In[1:4] {
		c.Known(bound)
	}
	spans, rank, known := index.Spans(&ops.Call{Op: c.Of, In: specs(c.In)}, shape)
	if !known {
		return nil
	}
	s := &selection{spans: spans, shape: slices.Repeat([]int{1}, rank)}
	for _, each := range spans {
		if s.box = append(s.box, span{each.Start, each.Count, each.Step}); each.Out != Whole {
			s.shape[each.Out] = each.Count
		}
	}
	if !s.box.shape().Known() {
		s.box = nil
	}
	return s
}

// stored gives a value that broadcasts to the selection an axis for each of the array's.
func (s *selection) stored(value tensor.Shape) tensor.Shape {
	shape := make(tensor.Shape, len(s.spans))
	for i, each := range s.spans {
		if shape[i] = 1; each.Out != Whole && each.Out+len(value) >= len(s.shape) {
			shape[i] = value[each.Out+len(value)-len(s.shape)]
		}
	}
	return shape
}

func slice(c *Call) []*Array {
	x := c.spread(c.In[0])
	begin, beginKnown := c.Known(c.In[1])
	size, sizeKnown := c.Known(c.In[2])
	switch {
	case !x.IsSplit() || !beginKnown || !sizeKnown:
		return nil
	case begin[x.Axis] == 0 && size[x.Axis] == -1:
		return c.eachPiece(x, x.Axis)
	case !x.Shape.Known():
		return nil
	}
	b := wholeBox(c.Out[0].Shape)
	for axis := range b {
		b[axis].start = begin[axis]
	}
	return []*Array{c.Pick(x, b)}
}

func stridedSlice(c *Call) []*Array {
	x := c.In[0]
	s := c.selection(x.Shape)
	switch {
	case s == nil:
		return nil
	case s.box != nil && (x.IsSplit() && (x.sized() || !s.spans[x.Axis].Open) || x.Outside() && c.WorthSplitting(x.Spec)):
		return []*Array{c.Reshape(c.Pick(x, s.box), s.shape...)}
	case !x.IsSplit() && slices.ContainsFunc(c.In, (*Array).IsSplit):
		return c.Everywhere()
	case !x.IsSplit():
		return nil
	}
	along := s.spans[x.Axis]
	if along.Open {
		return c.eachPiece(x, along.Out)
	}
	if along.Out == Whole || along.Step != 1 {
		return c.rowOrStride(x, along)
	}
	own := c.ownBounds(x, along)
	if own == nil {
		return nil
	}
	return []*Array{c.Map(along.Out, func(at Place, i int) *Array {
		return at.Apply(c.Of, append([]*Array{x.Pieces[i]}, own(at, i)...)...)[0]
	})}
}

// ownBounds returns what gives each piece of x its own begin, end and strides, where only the devices
// know the slices or the pieces' sizes. It is nil unless the split axis has a slice with a step of 1.
func (c *Call) ownBounds(x *Array, along index.Span) func(at Place, i int) []*Array {
	if along.Out == Whole || along.Step != 1 || !c.In[1].sized() || !c.In[2].sized() {
		return nil
	}
	if along.Open {
		return func(Place, int) []*Array { return slices.Clone(c.In[1:4]) }
	}
	bounds, length := c.BoundsOnDevices(x), c.In[1].Shape[0]
	isSplit := make([]byte, length)
	isSplit[along.Entry] = 1
	return func(at Place, i int) []*Array {
		start, size, zero := at.pick(bounds.Piece(i), box{{i, 1, 1}}), at.pick(bounds.Piece(i), box{{c.Len(), 1, 1}}), c.Int(0)
		own := func(given *Array) *Array {
			given = at.Cast(given, tensor.Int64)
			forwards := at.Op("SelectV2", at.Op("Less", given, zero), at.Op("AddV2", given, size), given)
			moved := at.Op("Sub", at.Op("Maximum", forwards, start), start)
			return at.Op("SelectV2", c.Bytes(tensor.Bool, tensor.Shape{length}, isSplit), moved, given)
		}
		return []*Array{own(c.In[1]), own(c.In[2]), at.Cast(c.In[3], tensor.Int64)}
	}
}

// Pick returns a box of x, whose shape is known. Its elements stay
// where they are, but for edges, unless that would leave it lopsided.
func (p Place) Pick(x *Array, b box) *Array {
	x = p.Sized(x)
	out, g := ops.Spec{DType: x.DType, Shape: b.shape()}, p.gridOf(x)
	for i, l := range g {
		if l.axis != Whole {
			g[i] = l.picking(b[l.axis], i == 0 && p.tooSmall(out))
		}
	}
	if roomy := p.roomyAxis(out.Shape); p.WorthSplitting(out) && roomy != g[0].axis &&
		(g[0].axis == Whole || out.Shape[g[0].axis] < min(p.Len(), x.Shape[g[0].axis])) {
		g = p.withFirst(g, out.Shape, evenLevel(out.Shape, roomy, p.Len()))
	}
	kind := kindOfMove(g[0].axis, x)
	if g[0].axis == Whole {
		kind = AllGather
	}
	defer p.Naming(kind)()
	return p.assembleOn(g, out, nil, block{x, b, make([]int, len(b))})
}

// picking returns the level for what a span picks of its axis. A result that is small is not split for nothing.
func (l level) picking(s span, small bool) level {
	if bounds := refit(l.bounds, s.count); bounds != nil {
		return level{l.axis, bounds}
	}
	if small || s.count <= 1 {
		return level{axis: Whole}
	}
	if bounds := s.staying(l.bounds); s.step > 0 && !lopsided(bounds) {
		return level{l.axis, bounds}
	}
	return level{l.axis, Even(s.count, len(l.bounds)-1)}
}

func sliceUpdate(c *Call) []*Array {
	x, value := c.spread(c.In[0]), c.In[4]
	s := c.selection(x.Shape)
	if !x.IsSplit() && (c.InPlace || slices.ContainsFunc(c.In, (*Array).IsSplit)) {
		return c.Everywhere()
	}
	if s == nil || !x.IsSplit() {
		return nil
	}
	if s.box != nil && value.Shape.Known() {
		return []*Array{c.Store(x, s.box, c.Reshape(value, s.stored(value.Shape)...))}
	}
	along := s.spans[x.Axis]
	own := c.ownBounds(x, along)
	valueAxis := along.Out + value.Rank() - len(s.shape)
	switch {
	case own == nil:
		return nil
	case s.stored(value.Shape)[x.Axis] == 1:
		value = c.Replicate(value)
	case along.Open && x.Bounds() != nil && value.Shape[valueAxis] == x.Shape[x.Axis]:
		value = c.Split(value, valueAxis, x.Bounds())
	case !along.Open || value.Axis != valueAxis || !value.SplitLike(x):
		value = c.ownValues(x, along, value, valueAxis)
	}
	return []*Array{c.Map(x.Axis, func(at Place, i int) *Array {
		return at.Update(c.Of, slices.Concat([]*Array{x.Pieces[i]}, own(at, i), []*Array{value.Pieces[i]})...)
	}).CutLike(x)}
}

// ownValues gives each piece of x its range of an axis of the value for a slice, which only the devices know.
func (c *Call) ownValues(x *Array, along index.Span, value *Array, axis int) *Array {
	bounds, value := c.BoundsOnDevices(x), c.Replicate(value)
	zero, one := c.Ints(0), c.Ints(1)
	return c.Map(axis, func(at Place, i int) *Array {
		element := func(vector *Array, i int) *Array { return at.Cast(at.pick(vector, box{{i, 1, 1}}), tensor.Int64) }
		past := func(n, from *Array) *Array { return at.Op("Maximum", at.Op("Sub", n, from), zero) }
		size := element(bounds.Piece(i), c.Len())
		bound := func(given *Array, mask string, open *Array) *Array {
			if along.Open || c.Of.Attrs.Int(mask)>>along.Entry&1 != 0 {
				return open
			}
			n := element(given, along.Entry)
			return at.Op("SelectV2", at.Op("Less", n, zero), at.Op("Maximum", at.Op("AddV2", n, size), zero), at.Op("Minimum", n, size))
		}
		lo, hi := bound(c.In[1], "begin_mask", zero), bound(c.In[2], "end_mask", size)
		length := element(at.With("Shape", ops.Attrs{"out_type": tensor.Int64}, value.Pieces[i]), axis)
		fits := at.Op("BroadcastTo", at.Op("Fill", length, c.Zero(tensor.Bool)), past(hi, lo))
		repeats := at.after(at.Op("Equal", length, one), fits)
		own := func(position int, ifRepeated *Array) *Array {
			return at.Op("SelectV2", repeats, ifRepeated, past(element(bounds.Piece(i), position), lo))
		}
		return at.between(value.Pieces[i], axis, own(i, zero), own(i+1, one))
	})
}

// Store returns x, which is split here and has a known shape, with a value
// of its rank broadcast to a box. Each piece that changes is the first input of one op.
func (p Place) Store(x *Array, b box, value *Array) *Array {
	x, value = p.Sized(x), p.Sized(value)
	axis, bounds := x.Axis, x.Bounds()
	if value.Shape[axis] == 1 {
		value = p.Replicate(value)
	} else if b[axis].step > 0 {
		value = p.Split(value, axis, b[axis].staying(bounds))
	}
	defer p.Naming(kindOfMove(axis, value))()
	return p.Map(axis, func(at Place, i int) *Array {
		first, end := b[axis].within(bounds[i], bounds[i+1])
		own := b.with(axis, b[axis].part(first, end, bounds[i]))
		switch {
		case own.shape().Size() == 0:
			return x.Pieces[i]
		case value.Shape[axis] == 1 || b[axis].step > 0:
			return at.store(x.Pieces[i], own, value.Pieces[i])
		}
		return at.store(x.Pieces[i], own, at.Take(value, axis, first, end))
	})
}

func sliceGradient(c *Call) []*Array {
	dy, out := c.Sized(c.In[4]), c.Out[0]
	if c.Known(c.In[0]); !out.Shape.Known() || !dy.IsSplit() && !c.outgrows(dy) {
		return nil
	}
	s := c.selection(out.Shape)
	if s == nil || s.box == nil || !dy.sized() || len(s.box) == 0 {
		return nil
	}
	dy = c.Reshape(dy, s.box.shape()...)
	g := c.resultGrid(dy, out)
	if slices.ContainsFunc(s.box, func(along span) bool { return along.step != 1 && along.count > 1 }) {
		if zeros := c.assembleOn(g, out, nil); zeros.IsSplit() {
			return []*Array{c.Store(zeros, s.box, dy)}
		}
		return c.Everywhere()
	}
	whole := placed(dy, Whole, 0)
	for axis, along := range s.box {
		whole.to[axis] = along.start
	}
	defer c.Naming(Shift)()
	return []*Array{c.assembleOn(g, out, nil, whole)}
}
