package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// BoundsOnDevices is Bounds for any split array, as an int64 vector that each position has.
func (pl *planner) BoundsOnDevices(x *Array) *Array {
	if bounds := x.Bounds(); bounds != nil {
		return pl.Ints(bounds...)
	}
	defer pl.Naming(AllGather)()
	sizes := x.at.Each(func(at Place, i int) *Array {
		return at.pick(at.With("Shape", ops.Attrs{"out_type": tensor.Int64}, x.Pieces[i]), box{{x.Axis, 1, 1}})
	})
	return x.at.Map(Whole, func(at Place, _ int) *Array {
		return at.Op("Cumsum", at.Concat(0, append([]*Array{pl.Ints(0)}, sizes...)...), pl.Int(0))
	})
}

// narrower returns what Narrow does along the split axis of x, whose bounds only the devices know.
func (pl *planner) narrower(x *Array) func(lo, hi int) *Array {
	bounds := pl.BoundsOnDevices(x)
	starts := x.at.Each(func(at Place, i int) *Array { return at.pick(bounds.Piece(i), box{{i, 1, 1}}) })
	return func(lo, hi int) *Array {
		return x.at.Map(x.Axis, func(at Place, i int) *Array {
			own := func(n int) *Array { return at.Op("Maximum", at.Op("Sub", pl.Int(n), starts[i]), pl.Int(0)) }
			return at.between(x.Pieces[i], x.Axis, own(lo), own(hi))
		}).knowing(resized(x.Shape, x.Axis, hi-lo))
	}
}

// between returns a range of an axis of x, whose ends are vectors of one element.
func (p Place) between(x *Array, axis int, lo, hi *Array) *Array {
	before := int64(1)<<axis - 1
	if axis > 0 {
		lo, hi = p.Op("Tile", lo, p.Ints(axis+1)), p.Op("Tile", hi, p.Ints(axis+1))
	}
	steps := p.Ints(slices.Repeat([]int{1}, axis+1)...)
	return p.With("StridedSlice", ops.Attrs{"begin_mask": before, "end_mask": before}, x, lo, hi, steps)
}

// gather brings all of a split array here.
func (p Place) gather(x *Array) *Array {
	if p.isDevice() && x.sized() {
		return p.assembleOn(nil, x.Spec, nil, placed(x, Whole, 0))
	}
	return p.ensure(p.Concat(x.Axis, x.Pieces...), x.Shape)
}

// ensure returns x with the sizes that only shape tells, which it checks if x has no pieces.
func (p Place) ensure(x *Array, shape tensor.Shape) *Array {
	if shape = merged(x.Shape, shape); x.Pieces != nil || slices.Equal(x.Shape, shape) {
		return x.knowing(shape)
	}
	op := p.Bind("EnsureShape", ops.Attrs{"shape": shape})
	return p.emit(op, []*Array{x}, p.infer(op, []*Array{x}), x.at)[0]
}
