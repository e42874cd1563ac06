package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// WorthSplitting reports whether a new array of that size is split here.
func (p Place) WorthSplitting(spec ops.Spec) bool {
	return !p.inner && len(spec.Shape) > 0 && spec.Shape.Known() && spec.Bytes() >= p.minSplitBytes && tensor.Plain.Has(spec.DType)
}

// Bring returns x here, unless it is outside. It gathers x from a larger
// place, distributes it from a smaller one, and keeps its layout from one alike.
func (p Place) Bring(x *Array) *Array {
	switch {
	case x.Outside() || x.at.same(p):
		return x
	case x.DType == tensor.Resource:
		p.Must(status.Errorf(status.Unimplemented, "cannot use a variable on a mesh; read it first"))
	case len(x.at.shape) > len(p.shape):
		if !x.IsSplit() {
			return p.Bring(p.nearest(x))
		}
		defer p.Naming(Gather)()
		return p.gather(x)
	case p.isDevice():
		return p.copy(x, p)
	case slices.Equal(x.at.shape, p.shape):
		return p.Join(x.Axis, x.Pieces).CutLike(x).knowing(x.Shape)
	}
	return p.Distribute(x)
}

// nearest returns a replica of x that overlaps this place, if there is one.
func (p Place) nearest(x *Array) *Array {
	here := func(piece *Array) bool { return slices.Contains(piece.at.devices, p.devices[0]) }
	return x.Pieces[max(slices.IndexFunc(x.Pieces, here), 0)]
}

// Distribute lays x out as a new array: split along its first axis, unless it is small.
func (p Place) Distribute(x *Array) *Array {
	defer p.Naming(Scatter)()
	if p.WorthSplitting(x.Spec) {
		return p.SplitEvenly(x, 0)
	}
	return p.Replicate(x)
}

// Replicate gives each position all of x.
func (p Place) Replicate(x *Array) *Array {
	if x.at.same(p) && !x.IsSplit() {
		return x
	}
	defer p.Naming(AllGather)()
	if x.at.same(p) && x.sized() {
		return p.relaid(x, level{axis: Whole})
	}
	return p.Map(Whole, func(at Place, _ int) *Array { return at.Bring(x) }).knowing(x.Shape)
}

// SplitEvenly is Split into parts that differ by at most one. The axis's size must be known.
func (p Place) SplitEvenly(x *Array, axis int) *Array {
	return p.Split(x, axis, Even(x.Shape[axis], p.Len()))
}

// Split gives position i the range of an axis of x from bounds[i] to bounds[i+1].
func (p Place) Split(x *Array, axis int, bounds []int) *Array {
	kind := AllToAll
	if x.Axis == axis {
		if kind = Shift; x.at.same(p) && slices.Equal(x.Bounds(), bounds) {
			return x
		}
	}
	defer p.Naming(kind)()
	if x.sized() {
		return p.relaid(x, level{axis, bounds})
	}
	narrow := func(lo, hi int) *Array { return p.Narrow(x, axis, lo, hi) }
	if x.Axis == axis && x.Bounds() == nil {
		narrow = p.narrower(x)
	}
	return p.Map(axis, func(at Place, i int) *Array { return at.Bring(narrow(bounds[i], bounds[i+1])) })
}

// relaid changes how the first axis of the mesh splits x, which is sized.
func (p Place) relaid(x *Array, first level) *Array {
	return p.assembleOn(p.withFirst(p.gridOf(x), x.Shape, first), x.Spec, nil, placed(x, Whole, 0))
}

// Take brings a range of an axis of x here, and moves nothing else.
func (p Place) Take(x *Array, axis, lo, hi int) *Array {
	if p.isDevice() && x.sized() {
		return p.assembleOn(nil, ops.Spec{DType: x.DType, Shape: resized(x.Shape, axis, hi-lo)}, nil, clipped([]block{placed(x, Whole, 0)}, axis, lo, hi)...)
	}
	if len(x.at.shape) > len(p.shape) && !x.IsSplit() {
		return p.Take(p.nearest(x), axis, lo, hi)
	}
	if lo == hi {
		if shape := resized(x.Shape, axis, 0); shape.Known() {
			return p.Empty(x.DType, shape)
		}
	}
	return p.Bring(p.Narrow(x, axis, lo, hi))
}

// Narrow returns a range of an axis of x, each part of which stays where it is.
func (pl *planner) Narrow(x *Array, axis, lo, hi int) *Array {
	if lo == 0 && hi == x.Shape[axis] {
		return x
	}
	if x.Pieces == nil {
		begin, size := make([]int, x.Rank()), slices.Repeat([]int{-1}, x.Rank())
		begin[axis], size[axis] = lo, hi-lo
		op, in := x.at.Bind("Slice", nil), []*Array{x, pl.Ints(begin...), pl.Ints(size...)}
		return pl.emit(op, in, pl.infer(op, in), x.at)[0].knowing(resized(x.Shape, axis, hi-lo))
	}
	if x.Axis != axis {
		return x.at.Map(x.Axis, func(_ Place, i int) *Array { return pl.Narrow(x.Pieces[i], axis, lo, hi) }).CutLike(x)
	}
	bounds := x.Bounds()
	if bounds == nil {
		return pl.narrower(x)(lo, hi)
	}
	return x.at.Map(axis, func(_ Place, i int) *Array {
		within := func(n int) int { return min(max(n, bounds[i]), bounds[i+1]) - bounds[i] }
		return pl.Narrow(x.Pieces[i], axis, within(lo), within(hi))
	})
}

// Like lays x out as like is, along every axis of the mesh.
func (p Place) Like(x, like *Array) *Array {
	if p.isDevice() {
		return p.Bring(x)
	}
	switch bounds := like.boundsIfSplit(); {
	case len(p.shape) > 1 && x.sized() && like.sized() && tensor.Plain.Has(like.DType):
		return p.moveTo(x, like.layout())
	case !like.IsSplit():
		x = p.Replicate(x)
	case bounds != nil:
		x = p.Split(x, like.Axis, bounds)
	case x.Axis != like.Axis || !x.SplitLike(like):
		p.Must(status.Errorf(status.Unimplemented, "cannot lay out an array like one whose pieces' sizes depend on data"))
	}
	return p.Map(like.Axis, func(at Place, i int) *Array { return at.Like(x.Piece(i), like.Piece(i)) }).CutLike(like).knowing(x.Shape)
}

// moveTo gives x, which is sized, another layout in one go, where an axis of the mesh at a time would take more memory.
func (p Place) moveTo(x *Array, l *Layout) *Array {
	kind := kindOfMove(l.Axis, x)
	if !slices.Equal(x.layout().Axes(), l.Axes()) {
		kind = AllToAll
		if slices.Max(l.Axes()) == Whole {
			kind = AllGather
		}
	}
	defer p.Naming(kind)()
	return p.assemble(l, nil, placed(x, Whole, 0))
}

func (x *Array) boundsIfSplit() []int {
	if !x.IsSplit() {
		return nil
	}
	return x.Bounds()
}

// arrange makes each axis of the mesh split the given axis of x: evenly, or
// else as it does already. An axis whose size depends on data stays as it is.
func (p Place) arrange(x *Array, axes []int, evenly bool) *Array {
	if p.isDevice() {
		return p.Bring(x)
	}
	switch axis := axes[0]; {
	case evenly && len(axes) > 1 && x.sized() && tensor.Plain.Has(x.DType):
		g := make(grid, len(axes))
		for i, axis := range axes {
			g[i] = evenLevel(x.Shape, axis, p.shape[i])
		}
		return p.moveTo(x, g.laidOut(x.Spec, p.shape))
	case axis != Whole && x.Axis == axis && x.at.same(p) && (!evenly || x.Bounds() == nil):
	case axis == Whole || x.Shape[axis] == tensor.Unknown:
		x = p.Replicate(x)
	default:
		x = p.SplitEvenly(x, axis)
	}
	return p.Map(x.Axis, func(at Place, i int) *Array { return at.arrange(x.Piece(i), axes[1:], evenly) }).CutLike(x).knowing(x.Shape)
}

// settle returns x as a plan may give it: with every piece on its device,
// the pieces laid out alike, and no axis split twice.
func (p Place) settle(x *Array) *Array {
	if x.Outside() && !p.isDevice() {
		x = p.Distribute(x)
	}
	if len(p.shape) > 1 && x.DType != tensor.Resource {
		var axes []int
		for piece := x; len(axes) < len(p.shape); {
			if slices.Contains(axes, piece.Axis) {
				axes = append(axes, Whole)
			} else {
				axes = append(axes, piece.Axis)
			}
			if piece.Pieces != nil {
				piece = slices.MaxFunc(piece.Pieces, func(a, b *Array) int { return a.Bytes() - b.Bytes() })
			}
		}
		x = p.arrange(x, axes, false)
	}
	return p.inside(x)
}

// inside copies in those parts of x that are outside.
func (p Place) inside(x *Array) *Array {
	switch {
	case !p.isDevice():
		return p.Map(x.Axis, func(at Place, i int) *Array { return at.inside(x.Piece(i)) }).CutLike(x).knowing(x.Shape)
	case x.Outside():
		return p.copy(x, p)
	}
	return x
}

// Combine joins a partial result from each position by an op of two inputs, in
// their order. A large result is split, so that each position does a part of the work.
func (p Place) Combine(name string, parts []*Array) *Array {
	combine := p.Bind(name, nil)
	fold := func(at Place, parts []*Array) *Array {
		total := at.Bring(parts[0])
		for _, part := range parts[1:] {
			total = at.Apply(combine, total, part)[0]
		}
		return total
	}
	spec := parts[0].Spec
	if p.WorthSplitting(spec) && spec.Bytes() >= minScattered && spec.Shape[0] >= p.Len() {
		defer p.Naming(ReduceScatter)()
		bounds := Even(spec.Shape[0], p.Len())
		return p.Map(0, func(at Place, i int) *Array {
			return fold(at, lists.Map(parts, func(part *Array) *Array { return at.Take(part, 0, bounds[i], bounds[i+1]) }))
		})
	}
	defer p.Naming(AllReduce)()
	if len(parts) == 2 && p.Len() == 2 { // one exchange, where a broadcast would make it two
		return p.Map(Whole, func(at Place, _ int) *Array { return fold(at, parts) })
	}
	return p.Replicate(fold(p.At(0), parts))
}

// minScattered is the size from which the many messages of a reduce-scatter pay.
const minScattered = 1 << 20

// resized returns the shape with another size along one axis.
func resized(shape tensor.Shape, axis, size int) tensor.Shape {
	shape = slices.Clone(shape)
	shape[axis] = size
	return shape
}
