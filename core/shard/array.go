package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Array is a value while a plan is made. It is immutable.
//
// One that is outside, such as a constant or a plain tensor, is at no place and can be used
// at any. Its Axis is Whole, and it is its own piece.
type Array struct {
	// Spec describes the whole. It has a Value only for small integers that are outside.
	ops.Spec
	// Axis is the one that is split along the first axis of the array's place, or Whole.
	Axis int
	// Pieces holds what each position along that axis has. It is nil on one device, and outside.
	Pieces []*Array

	at  Place
	cut *cut
	id  int // of a value of the plan, unless there are pieces
}

// Outside reports whether x is at no place.
func (x *Array) Outside() bool { return x.at.devices == nil }

// IsSplit reports whether the pieces differ.
func (x *Array) IsSplit() bool { return x.Axis != Whole }

// Rank is the number of axes.
func (x *Array) Rank() int { return len(x.Shape) }

// Piece returns what position i has of x.
func (x *Array) Piece(i int) *Array {
	if x.Pieces == nil {
		return x
	}
	return x.Pieces[i]
}

// Bounds returns where each piece of a split array starts, and where the last
// ends. It is nil if that depends on data, which only a graph cannot wait for.
func (x *Array) Bounds() []int {
	bounds := make([]int, 1, len(x.Pieces)+1)
	for i, piece := range x.Pieces {
		n := dims(piece.Spec)[x.Axis]
		if n == tensor.Unknown {
			return nil
		}
		bounds = append(bounds, bounds[i]+n)
	}
	return bounds
}

// SplitLike reports whether the split arrays x and y have the same bounds, each along its own axis.
func (x *Array) SplitLike(y *Array) bool {
	if bounds := x.Bounds(); bounds != nil {
		return slices.Equal(bounds, y.Bounds())
	}
	return x.cut == y.cut
}

// CutLike returns x, whose pieces the caller knows to be as long as those of y.
func (x *Array) CutLike(y *Array) *Array {
	twin := *x
	twin.cut = y.cut
	return &twin
}

// leaves lists the arrays without pieces that make up x.
func (x *Array) leaves() []*Array {
	if x.Pieces == nil {
		return []*Array{x}
	}
	return slices.Concat(lists.Map(x.Pieces, (*Array).leaves)...)
}

func (x *Array) layout() *Layout {
	l := &Layout{Spec: x.Spec, Axis: x.Axis, cut: x.cut}
	if l.Value = nil; x.Pieces != nil {
		l.Pieces = lists.Map(x.Pieces, (*Array).layout)
	}
	return l
}

// knowing returns x with the sizes that only shape tells.
func (x *Array) knowing(shape tensor.Shape) *Array {
	if x.Shape.Known() {
		return x
	}
	twin := *x
	twin.Shape = merged(x.Shape, shape)
	return &twin
}

func specs(arrays []*Array) []ops.Spec {
	return lists.Map(arrays, func(x *Array) ops.Spec { return x.Spec })
}

func totalBytes(specs []ops.Spec) (total int) {
	for _, spec := range specs {
		total += spec.Bytes()
	}
	return total
}
