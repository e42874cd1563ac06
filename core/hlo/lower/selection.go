package lower

import (
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// selection is what a basic index, which is inputs 1 to 3 of a call, picks along each axis of a shape.
type selection struct {
	c     *hlo.Call
	spans []*span
	// rank is that of what it picks.
	rank int
	// vetted says that the shape rule sees the bounds before each run.
	vetted bool
}

// span has a Count of tensor.Unknown until that is settled, and a Start unless it has a start.
type span struct {
	index.Span
	size int
	// start is an int64 scalar if only the device knows it.
	start *hlo.Value
}

func sliceMasks(c *hlo.Call) ops.Attrs {
	masks := ops.Lookup("StridedSlice").Pick(c.Attrs)
	delete(masks, "T")
	return masks
}

func hasFlag(c *hlo.Call, mask string, entry int) bool { return c.Attrs.Int(mask)>>entry&1 != 0 }

// fixedBounds gives input i with -1, which every axis has, for the elements that change between runs.
func fixedBounds(c *hlo.Call, i int) (spec ops.Spec, moves []bool) {
	values := make([]int64, c.In[i].Shape.Size())
	for entry := range values {
		n, fixed := c.In[i].Fixed(entry)
		if values[entry], moves = int64(n), append(moves, !fixed); !fixed {
			values[entry] = -1
		}
	}
	return ops.SpecOf(status.Must(tensor.Borrow(tensor.Int64, c.In[i].Shape, tensor.BytesOf(values), nil))), moves
}

// newSelection also checks the integers of the index.
func newSelection(c *hlo.Call, shape tensor.Shape) *selection {
	steps := c.Ints(3)
	begin, beginMoves := fixedBounds(c, 1)
	end, endMoves := fixedBounds(c, 2)
	strides := status.Must(tensor.Borrow(tensor.Int64, c.In[3].Shape, tensor.BytesOf(lists.Map(steps, func(n int) int64 { return int64(n) })), nil))
	masks := sliceMasks(c)
	delete(masks, "Index")
	fixed := ops.Call{Op: status.Must(ops.Bind("StridedSlice", masks)), In: []ops.Spec{{DType: tensor.Bool, Shape: shape}, begin, end, ops.SpecOf(strides)}}
	if err := fixed.Infer(); err != nil {
		hlo.Decline("%v", err)
	}
	spans, rank, _ := index.Spans(&fixed, shape)
	s := &selection{c: c, rank: rank, vetted: c.Vetted(1, 2)}
	for axis, each := range spans {
		p := &span{Span: each, size: shape[axis]}
		switch s.spans = append(s.spans, p); {
		case p.Open || p.size == 0:
		case p.Out == ops.Whole && beginMoves[p.Entry]:
			p.start = resolved(c, c.In[1].Element(p.Entry).Reshape(1), shape[axis:axis+1], axis, s.vetted).Reshape().Convert(tensor.Int64)
		case p.Out == ops.Whole:
		case beginMoves[p.Entry] && !hasFlag(c, "begin_mask", p.Entry):
			p.start, p.Count = s.bound(p, 1), tensor.Unknown
		case endMoves[p.Entry] && !hasFlag(c, "end_mask", p.Entry):
			p.Count = tensor.Unknown
		}
	}
	return s
}

// bound computes, as Python does, where a slice starts by input 1, or stops by input 2.
func (s *selection) bound(p *span, input int) *hlo.Value {
	c, lowest := s.c, min(p.Step>>63, 0)
	if input == 2 && hasFlag(c, "end_mask", p.Entry) {
		return c.Int(max(p.size*min(p.Step, 1), -1))
	}
	at := c.In[input].Element(p.Entry).Convert(tensor.Int64)
	return clamped(at.Is(hlo.LT, c.Int(0)).Pick(at.Add(c.Int(p.size)), at), lowest, p.size+lowest)
}

func clamped(x *hlo.Value, lowest, highest int) *hlo.Value {
	return x.Binary("maximum", x.Like(float64(lowest))).Binary("minimum", x.Like(float64(highest)))
}

func (s *selection) first(p *span) *hlo.Value {
	if p.start == nil {
		return s.c.Int(p.Start)
	}
	return p.start
}

// count computes how many elements a slice picks.
func (s *selection) count(p *span) *hlo.Value {
	c := s.c
	beyond := s.bound(p, 2).Sub(s.first(p)).Add(c.Int(p.Step - p.sign()))
	return beyond.Div(c.Int(p.Step)).Binary("maximum", c.Int(0))
}

// most returns a number that count does not exceed, and whether the distance between the bounds gives it.
func (s *selection) most(p *span, fixes bool) (count int, byDistance bool) {
	length := p.size
	// In a longer axis, an int32 bound that overflows may still be in range.
	if !hasFlag(s.c, "begin_mask", p.Entry) && !hasFlag(s.c, "end_mask", p.Entry) && p.size <= math.MaxInt32 {
		distance, known := hlo.Distance(s.c.In[1], s.c.In[2], p.Entry, fixes)
		if byDistance = known && distance*p.sign() >= 0; byDistance {
			length = min(distance*p.sign(), length)
		}
	}
	return (length + p.gap()) / (p.gap() + 1), byDistance
}

func (p *span) sign() int { return p.Step>>63 | 1 }

// gap is the number of elements between two that are picked.
func (p *span) gap() int { return p.Step*p.sign() - 1 }

// reach is the number of elements from the first of so many to the last.
func (p *span) reach(count int) int { return count + max(count-1, 0)*p.gap() }

func (p *span) settle(count int) {
	if p.Count = count; p.reach(count) > p.size {
		hlo.Decline("an axis of size %d has no slice of %d elements", p.size, count)
	}
	if p.reach(count) == p.size {
		p.start, p.Start = nil, (p.size-1)&(p.Step>>63)
	}
}

func (s *selection) unsettled() []*span {
	return slices.DeleteFunc(slices.Clone(s.spans), func(p *span) bool { return p.Count != tensor.Unknown })
}

// settleAs takes the counts from the shape of what is picked.
func (s *selection) settleAs(picked tensor.Shape) {
	for _, p := range s.unsettled() {
		p.settle(picked[p.Out])
	}
}

// counts has one for each axis that is indexed.
func (s *selection) counts() tensor.Shape {
	return lists.Map(s.spans, func(p *span) int { return p.Count })
}

// shape is that of what is picked.
func (s *selection) shape() tensor.Shape {
	shape := slices.Repeat(tensor.Shape{1}, s.rank)
	for _, p := range s.spans {
		if p.Out != ops.Whole {
			shape[p.Out] = p.Count
		}
	}
	return shape
}

// backwards lists the axes along which the step is negative.
func (s *selection) backwards() []int {
	return slices.DeleteFunc(hlo.Axes(0, len(s.spans)), func(axis int) bool { return s.spans[axis].Step > 0 })
}

// lowest returns the least position that a span would pick if it had that count, less its start.
func (p *span) lowest(count int) int { return min((count-1)*p.Step, 0) }
