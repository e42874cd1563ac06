package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/elementwise"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() { register(fusedSlices, elementwise.SlicedOp) }

// fusedSlices has each device compute the box of its piece for which it has all the elements, in
// one op, and the edges around that from what it is sent. The result lies as that of the program's
// ops one by one would, so that nothing that follows can tell. Those serve if the edges are large.
func fusedSlices(c *Call) []*Array {
	program := elementwise.SlicedOf(&ops.Call{Op: c.Of, In: specs(c.In)})
	if program == nil || slices.ContainsFunc(program.Margins, func(n int) bool { return n > 0 }) {
		return nil
	}
	f := &fusion{Call: c, program: program}
	unfused := f.oneByOne()
	if !unfused.sized() || slices.ContainsFunc(c.In, func(x *Array) bool { return !x.sized() }) || !f.divide(c.Place, unfused, wholeBox(program.Size)) {
		return []*Array{unfused}
	}
	first := len(c.steps)
	f.computeEdges()
	return []*Array{f.join(c.Place, unfused, c.steps[first:])}
}

type fusion struct {
	*Call
	program *elementwise.Sliced
	pieces  []*fusedPiece
}

// fusedPiece is one device's share of the result.
type fusedPiece struct {
	at Place
	// own is its box of the result. inner and edges divide that, and count from its start.
	own, inner box
	edges      []box
	// local has for each read the block of it that is on the device.
	local    []block
	computed []*Array // by edge
}

// source returns the block of its source that a read takes for a box of the result.
func (f *fusion) source(r elementwise.Read, b box) block {
	x := f.In[r.Source]
	from := make(box, 0, x.Rank())
	for axis := len(b) - x.Rank(); axis < len(b); axis++ {
		if step := r.Step[axis]; step == 0 {
			from = append(from, span{r.Start[axis], 1, 1})
		} else {
			from = append(from, span{r.Start[axis] + b[axis].start*step, b[axis].count, step})
		}
	}
	return block{x, from, make([]int, x.Rank())}
}

func (f *fusion) oneByOne() *Array {
	values := lists.Map(f.program.Reads, func(r elementwise.Read) *Array {
		b := f.source(r, wholeBox(f.program.Size))
		if slices.Equal(b.from, wholeBox(b.x.Shape)) {
			return b.x
		}
		return f.settle(f.pick(b.x, b.from))
	})
	for _, step := range f.program.Steps {
		var attrs ops.Attrs
		if step.Op == "Cast" {
			attrs = ops.Attrs{"DstT": step.Result}
		}
		values = append(values, f.settle(f.With(step.Op, attrs, lists.Map(step.Operands, func(i int) *Array { return values[i] })...)))
	}
	return values[len(values)-1]
}

// divide lists the pieces of a box that lies as like does, and reports whether all their edges are small.
func (f *fusion) divide(p Place, like *Array, b box) bool {
	if p.isDevice() {
		piece := &fusedPiece{at: p, own: b, inner: wholeBox(b.shape())}
		f.pieces = append(f.pieces, piece)
		return b.shape().Size() == 0 || f.findInner(piece)
	}
	lo := 0
	for i, piece := range like.Pieces {
		own := b
		if like.IsSplit() {
			own = b.with(like.Axis, b[like.Axis].part(lo, lo+piece.Shape[like.Axis], 0))
			lo += piece.Shape[like.Axis]
		}
		if !f.divide(p.At(i), piece, own) {
			return false
		}
	}
	return true
}

func (f *fusion) findInner(piece *fusedPiece) bool {
	inner := piece.inner
	for _, r := range f.program.Reads {
		leaves := piece.at.appendLeaves(nil, f.source(r, piece.own))
		i := slices.IndexFunc(leaves, func(b block) bool {
			return b.x.at.same(piece.at) || b.x.Outside() && !f.WorthSplitting(b.x.Spec)
		})
		if i < 0 {
			return false
		}
		piece.local = append(piece.local, leaves[i])
		for own, has := range leaves[i].target() {
			if axis := len(inner) - leaves[i].x.Rank() + own; r.Step[axis] != 0 {
				lo, hi := max(inner[axis].start, has.start), min(inner[axis].start+inner[axis].count, has.start+has.count)
				inner[axis] = span{lo, max(hi-lo, 0), 1}
			}
		}
	}
	rest := wholeBox(piece.own.shape())
	size := rest.shape().Size()
	for axis, s := range inner {
		for _, edge := range []span{{0, s.start, 1}, {s.start + s.count, rest[axis].count - s.start - s.count, 1}} {
			if edge.count > 0 {
				piece.edges = append(piece.edges, rest.with(axis, edge))
			}
		}
		rest[axis] = s
	}
	left := inner.shape().Size()
	return left > 0 && (size-left)*len(f.program.Reads) <= size
}

func (f *fusion) computeEdges() {
	defer f.Naming(Shift)()
	op := f.Bind(elementwise.FusedOp, elementwise.FusedAttrs(f.program.Steps))
	for _, piece := range f.pieces {
		for _, edge := range piece.edges {
			edge = slices.Clone(edge)
			for axis := range edge {
				edge[axis].start += piece.own[axis].start
			}
			in := lists.Map(f.program.Reads, func(r elementwise.Read) *Array {
				b := f.source(r, edge)
				return piece.at.assembleOn(nil, ops.Spec{DType: b.x.DType, Shape: b.from.shape()}, nil, b)
			})
			piece.computed = append(piece.computed, piece.at.Apply(op, in...)[0])
		}
	}
}

// join makes the pieces in turn. cutting holds the steps that computed the edges.
func (f *fusion) join(p Place, like *Array, cutting []step) *Array {
	if !p.isDevice() {
		return p.Map(like.Axis, func(at Place, i int) *Array { return f.join(at, like.Pieces[i], cutting) })
	}
	piece := f.pieces[0]
	if f.pieces = f.pieces[1:]; like.Bytes() == 0 {
		return f.Empty(like.DType, like.Shape)
	}
	program, in := f.innerProgram(piece)
	for i, x := range in {
		if x.Outside() || x.DType != like.DType || x.Bytes() < like.Bytes() {
			continue
		}
		var cuts []*Array // which must have let go of x, or the result could not take its memory
		for _, s := range cutting {
			if s.Op != nil && slices.Contains(s.In, x.id) {
				cuts = append(cuts, f.values[s.Out[0]].array)
			}
		}
		in[i] = p.after(x, cuts...)
	}
	for _, parameter := range program.Parameters() {
		in = append(in, f.IntsShaped(tensor.Shape{len(parameter)}, parameter...))
	}
	result := p.Apply(f.Of, in...)[0]
	for i, edge := range piece.edges {
		result = p.store(result, edge, piece.computed[i])
	}
	return result
}

// innerProgram returns the program for the inner box of a piece, and its sources.
func (f *fusion) innerProgram(piece *fusedPiece) (*elementwise.Sliced, []*Array) {
	program := &elementwise.Sliced{Size: piece.inner.shape()}
	for axis, s := range piece.inner {
		program.Margins = append(program.Margins, s.start, piece.own[axis].count-s.start-s.count)
	}
	sources := slices.Repeat([]*Array{f.Ints()}, len(f.In)-len(program.Parameters()))
	for i, r := range f.program.Reads {
		local := piece.local[i]
		sources[r.Source], r.Start = local.x, make([]int, len(r.Step))
		for own, s := range local.from {
			axis := len(r.Step) - len(local.from) + own
			r.Start[axis] = s.start + (piece.inner[axis].start-local.to[own])*r.Step[axis]
		}
		program.Reads = append(program.Reads, r)
	}
	return program, sources
}
