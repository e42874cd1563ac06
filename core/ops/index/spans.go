package index

import (
	"math/bits"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Span is what a basic index picks along one axis of its input.
type Span struct {
	// Count is tensor.Unknown if a size or a bound is, and then Start means nothing. Step is 0 if it is unknown.
	Start, Count, Step int
	// Open says that it picks every element in order, however many there are.
	Open bool
	// Entry is its place in begin, end and strides, unless it is Open.
	Entry int
	// Out is the result's axis, or ops.Whole where an integer drops it.
	Out int
}

// Spans describes the slices of a valid call of StridedSlice, its update or
// its gradient, for each axis of the shape that they apply to.
func Spans(c *ops.Call, shape tensor.Shape) (spans []Span, rank int, known bool) {
	l, err := readSlices(c)
	if err != nil || l.Length == tensor.Unknown {
		return nil, 0, false
	}
	keep := func(count int) {
		for range count {
			spans, rank = append(spans, Span{Count: shape[len(spans)], Step: 1, Open: true, Out: rank}), rank+1
		}
	}
	for i := range l.Length {
		switch {
		case l.Ellipsis>>i&1 != 0:
			keep(len(shape) - l.Length + bits.OnesCount64(l.Ellipsis|l.NewAxis))
		case l.NewAxis>>i&1 != 0:
			rank++
		case l.Shrink>>i&1 != 0:
			span := Span{Count: tensor.Unknown, Step: 1, Entry: i, Out: ops.Whole}
			if n := shape[len(spans)]; l.Begin != nil && n != tensor.Unknown {
				span.Start, span.Count = (l.Begin[i]+n)%n, 1
			}
			spans = append(spans, span)
		default:
			start, count, step, _ := l.span(i, shape[len(spans)])
			if count == tensor.Unknown && l.Step != nil {
				step = l.Step[i]
			}
			open := (l.NoBegin>>i&1 != 0 || l.Begin != nil && l.Begin[i] == 0) && l.NoEnd>>i&1 != 0
			spans, rank = append(spans, Span{start, count, step, open && l.Step != nil && l.Step[i] == 1, i, rank}), rank+1
		}
	}
	keep(len(shape) - len(spans))
	return spans, rank, true
}
