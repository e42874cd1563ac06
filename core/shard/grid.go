package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// level says how one axis of a mesh splits an array. It has no bounds if axis is Whole.
type level struct {
	axis   int
	bounds []int
}

// grid is a layout that a rule chooses for its result: a level for each axis of a place.
type grid []level

// sized reports whether the sizes of all the pieces of x are known.
func (x *Array) sized() bool {
	return x.Shape.Known() && !slices.ContainsFunc(x.Pieces, func(piece *Array) bool { return !piece.sized() })
}

// gridOf describes x, which is sized, by its largest pieces.
func (p Place) gridOf(x *Array) grid {
	g := slices.Repeat(grid{{axis: Whole}}, len(p.shape))
	for i := 0; x.Pieces != nil && slices.Equal(x.at.shape, p.shape[i:]); i++ {
		if x.IsSplit() && !g.splits(x.Axis) {
			g[i] = level{x.Axis, x.Bounds()}
		}
		x = largest(x.Pieces)
	}
	return g
}

func largest(arrays []*Array) *Array {
	return slices.MaxFunc(arrays, func(a, b *Array) int { return a.Bytes() - b.Bytes() })
}

func (g grid) splits(axis int) bool {
	return slices.ContainsFunc(g, func(l level) bool { return l.axis == axis })
}

// withFirst changes the first level of a grid. Another that splits the same axis takes the one that is set free.
func (p Place) withFirst(g grid, shape tensor.Shape, first level) grid {
	g = slices.Clone(g)
	for i := 1; i < len(g); i++ {
		if g[i].axis == first.axis && first.axis != Whole {
			g[i] = evenLevel(shape, g[0].axis, p.shape[i])
		}
	}
	g[0] = first
	return g
}

func evenLevel(shape tensor.Shape, axis, n int) level {
	if axis == Whole {
		return level{axis: Whole}
	}
	return level{axis, Even(shape[axis], n)}
}

// refit gives bounds for an axis that has grown or shrunk a little, or else nil. They keep the
// middle in place, and so depend on the size alone: x[:-2], x[1:-1] and x[2:] all line up.
func refit(bounds []int, size int) []int {
	last := len(bounds) - 1
	old := bounds[last]
	if size == old {
		return bounds
	}
	if 2*max(size-old, old-size)*last > old {
		return nil
	}
	moved := lists.Map(bounds, func(n int) int { return min(max(n+size/2-old/2, 0), size) })
	if moved[0], moved[last] = 0, size; lopsided(moved) {
		return nil
	}
	return moved
}

// resizedGrid adapts a grid to another shape of the same rank.
func (p Place) resizedGrid(g grid, shape tensor.Shape) grid {
	g = slices.Clone(g)
	for i, l := range g {
		if l.axis != Whole {
			if g[i].bounds = refit(l.bounds, shape[l.axis]); g[i].bounds == nil {
				g[i] = evenLevel(shape, l.axis, p.shape[i])
			}
		}
	}
	return g
}

// resultGrid is the grid for a result of the rank of x, which is made of parts of x and others.
// Unless x is split it is that of a new array.
func (p Place) resultGrid(x *Array, out ops.Spec) grid {
	g := p.resizedGrid(p.gridOf(x), out.Shape)
	if !x.IsSplit() && p.WorthSplitting(out) {
		return p.withFirst(g, out.Shape, evenLevel(out.Shape, p.roomyAxis(out.Shape), p.Len()))
	}
	return g
}

// laidOut returns the layout of a grid on a mesh of that shape.
func (g grid) laidOut(spec ops.Spec, mesh []int) *Layout {
	l := &Layout{Spec: ops.Spec{DType: spec.DType, Shape: spec.Shape}, Axis: Whole}
	if len(g) == 0 {
		return l
	}
	l.Axis, l.Pieces = g[0].axis, make([]*Layout, mesh[0])
	for i := range l.Pieces {
		if l.Axis != Whole {
			spec.Shape = resized(spec.Shape, l.Axis, g[0].bounds[i+1]-g[0].bounds[i])
		}
		l.Pieces[i] = g[1:].laidOut(spec, mesh[1:])
	}
	return l
}
