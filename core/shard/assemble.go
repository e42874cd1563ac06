package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// A large piece is made once, and then written in place a block at a time. A block is cut only when
// all but a few of those before it, from its source and for its piece, have been written.
const (
	blocksInTransit = 3
	blocksInPiece   = 32
	maxBlockBytes   = 32 << 20
)

// minBlockBytes is the size from which a block's steps cost little beside its bytes. Tests lower it.
var minBlockBytes = 2 << 20

func blockLimit(pieceBytes int) int {
	return min(max(pieceBytes/blocksInPiece, minBlockBytes), maxBlockBytes)
}

// block is a box of a sized array, and the place of its first element in a new one.
type block struct {
	x    *Array
	from box
	to   []int
}

// placed is the block of all of x, at an offset along one axis.
func placed(x *Array, axis, offset int) block {
	to := make([]int, x.Rank())
	if axis != Whole {
		to[axis] = offset
	}
	return block{x, wholeBox(x.Shape), to}
}

func (b block) bytes() int { return b.from.shape().Size() * b.x.DType.Size() }

// target is the box that b fills.
func (b block) target() box {
	target := wholeBox(b.from.shape())
	for axis, offset := range b.to {
		target[axis].start = offset
	}
	return target
}

// part returns a range of b along an axis, with its source and its target counted from other origins.
func (b block) part(axis, first, end, source, target int) block {
	return block{b.x, b.from.with(axis, b.from[axis].part(first, end, source)), resized(b.to, axis, b.to[axis]+first-target)}
}

// clipped returns what lands from lo up to hi along an axis, counted from lo.
func clipped(blocks []block, axis, lo, hi int) (kept []block) {
	for _, b := range blocks {
		if first, end := (span{b.to[axis], b.from[axis].count, 1}).within(lo, hi); first < end {
			kept = append(kept, b.part(axis, first, end, 0, lo))
		}
	}
	return kept
}

// appendLeaves divides b among the devices that have its elements, preferring this one.
func (p Place) appendLeaves(leaves []block, b block) []block {
	switch x := b.x; {
	case b.bytes() == 0:
	case x.Pieces == nil:
		leaves = append(leaves, b)
	case !x.IsSplit():
		b.x = p.nearest(x)
		leaves = p.appendLeaves(leaves, b)
	default:
		lo := 0
		for _, piece := range x.Pieces {
			if first, end := b.from[x.Axis].within(lo, lo+piece.Shape[x.Axis]); first < end {
				part := b.part(x.Axis, first, end, lo, 0)
				part.x = piece
				leaves = p.appendLeaves(leaves, part)
			}
			lo += piece.Shape[x.Axis]
		}
	}
	return leaves
}

// appendCut divides b into blocks of at most limit bytes, from an axis on.
func appendCut(blocks []block, b block, axis, limit int) []block {
	if b.bytes() <= limit || axis == len(b.from) {
		return append(blocks, b)
	}
	count := b.from[axis].count
	bounds := Even(count, min((b.bytes()+limit-1)/limit, count))
	next := axis + 1
	if len(bounds) <= count { // so each has several rows, or one that fits
		next = len(b.from)
	}
	for i, first := range bounds[:len(bounds)-1] {
		blocks = appendCut(blocks, b.part(axis, first, bounds[i+1], 0, 0), next, limit)
	}
	return blocks
}

// assembly makes the pieces of one array.
type assembly struct {
	*planner
	fill   *Array
	pieces []*growing
	// picked holds the blocks that are cut at once, which serve every device that wants them.
	picked map[*Array][]block
	// transits is by the device that sends or receives. It is nil if there is too little to hold back.
	transits map[side]*transit
}

// side is one direction of a device's transfers.
type side struct {
	device int
	sends  bool
}

// transit holds a signal and a size for each block that may still be on its way.
type transit struct {
	signals []*Array
	sizes   []int
	total   int
}

// admit makes room for a block, and returns the signals of those that must be written first.
func (t *transit) admit(bytes, room int) (first []*Array) {
	for t.total += bytes; t.total > room && len(t.signals) > 0; t.signals, t.sizes = t.signals[1:], t.sizes[1:] {
		first, t.total = append(first, t.signals[0]), t.total-t.sizes[0]
	}
	return first
}

// growing is a piece, and the blocks that it has yet to get.
type growing struct {
	at     Place
	value  *Array
	blocks []block
	limit  int
	// written signals that the last block has been.
	written *Array
}

// write stores a value from any device in a box of the piece, and renews its signal.
func (g *growing) write(b box, value *Array) {
	if value = g.at.Bring(value); g.written != nil { // whose op must have let go of the piece, or that would be copied
		value = g.at.after(value, g.written)
	}
	g.value = g.at.store(g.value, b, value)
	g.written = g.at.after(g.at.Ints(), g.value)
}

func (g *growing) large() bool {
	bytes := 0
	for _, b := range g.blocks {
		bytes += b.bytes()
	}
	return bytes > blocksInTransit*g.limit
}

// assemble makes an array here out of blocks that do not overlap. Where
// there are none it has the value of fill, a scalar, which may be nil for zero.
func (p Place) assemble(l *Layout, fill *Array, blocks ...block) *Array {
	a := &assembly{planner: p.planner, fill: fill, picked: map[*Array][]block{}}
	a.begin(p, l, blocks)
	if slices.ContainsFunc(a.pieces, (*growing).large) {
		a.transits = map[side]*transit{}
	}
	// All devices advance together, since workers that lack memory take steps in their order.
	for slices.ContainsFunc(a.pieces, func(piece *growing) bool { return len(piece.blocks) > 0 }) {
		for _, piece := range a.pieces {
			if len(piece.blocks) > 0 {
				a.advance(piece)
			}
		}
	}
	return a.end(p, l)
}

// assembleOn is assemble for a grid.
func (p Place) assembleOn(g grid, spec ops.Spec, fill *Array, blocks ...block) *Array {
	return p.assemble(g.laidOut(spec, p.shape), fill, blocks...)
}

func (a *assembly) begin(p Place, l *Layout, blocks []block) {
	if p.isDevice() {
		var leaves []block
		for _, b := range blocks {
			leaves = p.appendLeaves(leaves, b)
		}
		a.pieces = append(a.pieces, a.start(p, l.Spec, leaves))
		return
	}
	lo := 0
	for i, piece := range l.Pieces {
		own := blocks
		if l.Axis != Whole {
			own = clipped(blocks, l.Axis, lo, lo+piece.Shape[l.Axis])
			lo += piece.Shape[l.Axis]
		}
		a.begin(p.At(i), piece, own)
	}
}

func (a *assembly) end(p Place, l *Layout) *Array {
	if p.isDevice() {
		piece := a.pieces[0]
		a.pieces = a.pieces[1:]
		return piece.value
	}
	return p.Map(l.Axis, func(at Place, i int) *Array { return a.end(at, l.Pieces[i]) })
}

// start makes a piece at once if that takes little other memory, and otherwise from its largest block here.
func (a *assembly) start(at Place, spec ops.Spec, blocks []block) *growing {
	piece := &growing{at: at, limit: blockLimit(spec.Bytes())}
	if spec.Bytes() == 0 {
		piece.value = a.Empty(spec.DType, spec.Shape)
		return piece
	}
	own := -1
	for i, b := range blocks {
		if b.x.at.same(at) && (own < 0 || b.bytes() > blocks[own].bytes()) {
			own = i
		}
	}
	if piece.value = a.atOnce(piece, spec, blocks); piece.value != nil {
		return piece
	}
	fill := a.fill
	if fill == nil {
		fill = a.Zero(spec.DType)
	}
	if own < 0 {
		piece.value = at.Op("Fill", a.Ints(spec.Shape...), fill)
	} else {
		b, margins := blocks[own], []int{}
		for axis, before := range b.to {
			margins = append(margins, before, spec.Shape[axis]-before-b.from[axis].count)
		}
		attrs, args := a.sliceArgs(b.from)
		args = append(args, a.IntsShaped(tensor.Shape{len(b.to), 2}, margins...), fill)
		piece.value = at.With(index.SlicePadOp, attrs, append([]*Array{b.x}, args...)...)
		blocks = slices.Concat(blocks[own+1:], blocks[:own]) // so that each device starts with another source
	}
	for _, b := range blocks {
		piece.blocks = appendCut(piece.blocks, b, 0, piece.limit)
	}
	return piece
}

// atOnce returns a piece that is one block, or blocks in a row that need little cutting or copying, or else nil.
func (a *assembly) atOnce(piece *growing, spec ops.Spec, blocks []block) *Array {
	filled, extra := 0, 0
	for _, b := range blocks {
		filled += b.bytes()
		local, uncut := b.x.at.same(piece.at), slices.Equal(b.from, wholeBox(b.x.Shape))
		if len(blocks) == 1 && !local && !uncut || len(blocks) > 1 && (!local || !uncut) {
			extra += b.bytes()
		}
	}
	if filled < spec.Bytes() || extra > minBlockBytes {
		return nil
	}
	if len(blocks) == 1 {
		return piece.at.Bring(a.pickOnce(blocks[0]))
	}
	axis := slices.IndexFunc(ops.Labels(len(spec.Shape)), func(axis int) bool { return blocks[0].from[axis].count < spec.Shape[axis] })
	inRow := func(b block) bool { return resized(b.from.shape(), axis, spec.Shape[axis]).Equal(spec.Shape) }
	if slices.ContainsFunc(blocks, func(b block) bool { return !inRow(b) }) {
		return nil
	}
	slices.SortFunc(blocks, func(b, c block) int { return b.to[axis] - c.to[axis] })
	return piece.at.Concat(axis, lists.Map(blocks, a.pickOnce)...)
}

func (a *assembly) pickOnce(b block) *Array {
	if i := slices.IndexFunc(a.picked[b.x], func(other block) bool { return slices.Equal(other.from, b.from) }); i >= 0 {
		return a.picked[b.x][i].x
	}
	picked := a.pickBeside(b.x, b.from)
	a.picked[b.x] = append(a.picked[b.x], block{x: picked, from: b.from})
	return picked
}

// advance writes the next block of a piece.
func (a *assembly) advance(piece *growing) {
	b, at := piece.blocks[0], piece.at
	piece.blocks = piece.blocks[1:]
	if a.transits == nil {
		piece.value = at.store(piece.value, b.target(), a.pickOnce(b))
		return
	}
	if b.x.Outside() { // whoever has it sets the pace, by the copies
		piece.value = at.store(piece.value, b.target(), a.copy(a.pickOnce(b), at))
		return
	}
	var first []*Array
	sides := []side{{at.devices[0], false}, {b.x.at.devices[0], true}}
	for _, e := range sides {
		if a.transits[e] == nil {
			a.transits[e] = new(transit)
		}
		first = append(first, a.transits[e].admit(b.bytes(), blocksInTransit*piece.limit)...)
	}
	piece.write(b.target(), a.pickBeside(b.x.at.after(b.x, first...), b.from))
	for _, e := range sides {
		t := a.transits[e]
		t.signals, t.sizes = append(t.signals, piece.written), append(t.sizes, b.bytes())
	}
}

// after gives x once the others exist.
func (p Place) after(x *Array, others ...*Array) *Array {
	if len(others) == 0 {
		return x
	}
	return p.Op(ops.AfterOp, append([]*Array{x}, others...)...)
}
