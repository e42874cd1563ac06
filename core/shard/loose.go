package shard

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Loose returns a layout that any value of a spec can take, such as a loop's state whose size depends on
// data. Each axis of the mesh splits the given one: evenly if its size is known, and otherwise anywhere.
func Loose(spec ops.Spec, axes, mesh []int) *Layout {
	if len(mesh) == 0 {
		return &Layout{Spec: ops.Spec{DType: spec.DType, Shape: spec.Shape}, Axis: Whole}
	}
	axis, pieces := axes[0], make([]*Layout, mesh[0])
	for i := range pieces {
		own := spec
		if axis != Whole && spec.Shape[axis] != tensor.Unknown {
			bounds := Even(spec.Shape[axis], mesh[0])
			own.Shape = resized(spec.Shape, axis, bounds[i+1]-bounds[i])
		}
		pieces[i] = Loose(own, axes[1:], mesh[1:])
	}
	return Joined(axis, pieces)
}

// loosely gives x a layout from Loose.
func (p Place) loosely(x *Array, l *Layout) *Array {
	if x = p.ensure(p.Bring(x), l.Shape); p.isDevice() {
		return x
	}
	switch axis := l.Axis; {
	case axis == Whole:
		x = p.Replicate(x)
	case x.Axis == axis && l.Shape[axis] == tensor.Unknown:
	case x.Shape[axis] != tensor.Unknown:
		x = p.SplitEvenly(x, axis)
	default:
		x = p.SplitAt(x, axis, p.evenEdges(p.Sizes(x, axis, axis+1)), false)
	}
	return p.Map(l.Axis, func(at Place, i int) *Array { return at.loosely(x.Piece(i), l.Pieces[i]) })
}
