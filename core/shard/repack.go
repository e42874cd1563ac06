package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// This file has the reshape of last resort. It moves some elements twice, but goes
// from any layout to any other with no more memory than the result and a few blocks.

// slabsInTransit is how many slabs of one lane may be on their way.
const slabsInTransit = 2

// frugal returns y, which the steps from first on make by reshaping x, unless
// those need much more memory than the result has to. Then it repacks x.
func (p Place) frugal(x, y *Array, first int) *Array {
	if p.inner || !x.sized() || x.Bytes() <= minBlockBytes {
		return y
	}
	l := p.widened(p.gridOf(p.settle(y)), p.gridOf(x), y.Shape).laidOut(y.Spec, p.shape)
	share := slices.Max(lists.Map(l.Leaves(), ops.Spec.Bytes))
	limit, made := blockLimit(share), map[int]int{}
	for _, s := range p.steps[first:] {
		shares := s.Overwrites || s.Op != nil && (s.Op.Name == "Reshape" || s.Op.Name == ops.AfterOp)
		if bytes := p.values[s.Out[0]].array.Bytes(); !shares && bytes > limit {
			if made[s.Device] += bytes; made[s.Device] > share+blocksInTransit*limit {
				return p.repack(x, l, limit)
			}
		}
	}
	return y
}

// widened makes each axis of the mesh that split an array go on doing so, if the new shape has an axis to spare.
func (p Place) widened(g, old grid, shape tensor.Shape) grid {
	for i := range g {
		for axis, n := range shape {
			even := n%p.shape[i] == 0 || n >= 4*p.shape[i]
			if g[i].axis == Whole && old[i].axis != Whole && even && !g.splits(axis) {
				g[i] = evenLevel(shape, axis, p.shape[i])
			}
		}
	}
	return g
}

// repack gives the elements of x a layout of another shape, a slab at a time. A slab is a box of the result
// whose elements follow each other. One of the devices that need it collects it, and deals it out.
// The slabs go in as many lanes as there are devices, which start far apart, so that all have work.
func (p Place) repack(x *Array, l *Layout, limit int) *Array {
	defer p.Naming(AllToAll)()
	a := &assembly{planner: p.planner, picked: map[*Array][]block{}}
	a.begin(p, l, nil)
	owned := l.appendBoxes(nil, wholeBox(l.Shape))
	slabs := appendCut(nil, placed(&Array{Spec: l.Spec}, Whole, 0), 0, limit)
	lanes, done := Even(len(slabs), len(p.devices)), make([]*Array, len(slabs))
	for turn := range lanes[1] {
		for lane := range p.devices {
			if i := lanes[lane] + turn; i < lanes[lane+1] {
				var earlier []*Array
				if turn >= slabsInTransit {
					earlier = done[i-slabsInTransit:][:1]
				}
				done[i] = a.deal(x, slabs[i], owned, lane+turn, earlier)
			}
		}
	}
	return a.end(p, l)
}

// appendBoxes appends the part of a box that each device has.
func (l *Layout) appendBoxes(boxes []box, b box) []box {
	if l.Pieces == nil {
		return append(boxes, b)
	}
	lo := 0
	for _, piece := range l.Pieces {
		own := b
		if l.Axis != Whole {
			own = b.with(l.Axis, span{b[l.Axis].start + lo, piece.Shape[l.Axis], 1})
			lo += piece.Shape[l.Axis]
		}
		boxes = piece.appendBoxes(boxes, own)
	}
	return boxes
}

// deal writes a slab to the pieces that own parts of it, which take turns to collect one.
// It starts once the earlier signals exist, and returns its own.
func (a *assembly) deal(x *Array, slab block, owned []box, turn int, earlier []*Array) *Array {
	var pieces []*growing
	var parts []block
	for i, own := range owned {
		part := []block{{from: wholeBox(slab.from.shape()), to: slab.to}}
		for axis, s := range own {
			part = clipped(part, axis, s.start, s.start+s.count)
		}
		if len(part) > 0 {
			pieces, parts = append(pieces, a.pieces[i]), append(parts, part[0])
		}
	}
	at, lo := pieces[turn%len(pieces)].at, 0
	for axis, start := range slab.to {
		lo += start * slab.x.Shape[axis+1:].Size()
	}
	shape := slab.from.shape()
	collected := at.Reshape(at.collect(x, lo, lo+shape.Size(), earlier), shape...)
	for i, piece := range pieces {
		parts[i].x = collected
		piece.write(parts[i].target(), a.pickOnce(parts[i]))
	}
	return at.after(a.Ints(), lists.Map(pieces, func(piece *growing) *Array { return piece.written })...)
}

// collect brings a range of the elements of x to this device, as a vector. It takes no memory until the signals exist.
func (p Place) collect(x *Array, lo, hi int, signals []*Array) *Array {
	zero := p.after(p.Zero(x.DType), signals...)
	return p.Concat(0, lists.Map(appendRuns(nil, wholeBox(x.Shape), 0, lo, hi), func(run box) *Array {
		leaves := p.appendLeaves(nil, block{x, run, make([]int, len(run))})
		for i, leaf := range leaves {
			leaves[i].x = leaf.x.at.after(leaf.x, signals...)
		}
		shape := run.shape()
		return p.Reshape(p.assembleOn(nil, ops.Spec{DType: x.DType, Shape: shape}, zero, leaves...), shape.Size())
	})...)
}

// appendRuns appends, in order, the few boxes that make up a range of the elements of b, which is whole from an axis on.
func appendRuns(runs []box, b box, axis, lo, hi int) []box {
	for row := b[axis+1:].shape().Size(); lo < hi; {
		index, next := lo/row, min((lo/row+1)*row, hi)
		if rows := (hi - lo) / row; lo%row == 0 && rows > 0 {
			runs, lo = append(runs, b.with(axis, span{index, rows, 1})), lo+rows*row
		} else {
			runs, lo = appendRuns(runs, b.with(axis, span{index, 1, 1}), axis+1, lo-index*row, next-index*row), next
		}
	}
	return runs
}
