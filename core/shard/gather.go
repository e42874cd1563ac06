package shard

import (
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The rules for gathers from a table that is split along an axis that the indices run over.
// Requests go to the pieces that have the rows, and the rows come back.
func init() {
	register(gatherAlong, "GatherV2")
	register(gatherAt, "GatherNd")
}

// lookup is indices into some adjacent axes of a table.
type lookup struct {
	*Call
	table, indices *Array
	// The indices run over depth axes from first on. Their own first outer axes list them.
	first, depth, outer int
}

// coordinates is the lookup for indices whose last axis runs over the table's first ones.
func (c *Call) coordinates(table, indices *Array) lookup {
	outer := indices.Rank() - 1
	return lookup{c, table, indices, 0, indices.Shape[outer], outer}
}

// crossesPieces reports whether the indices choose among the table's pieces.
func (l lookup) crossesPieces() bool {
	return l.first <= l.table.Axis && l.table.Axis < l.first+l.depth
}

// tableIsSmall reports whether it is no worse for each position to have a
// whole table than for the indices and such rows to move.
func (l lookup) tableIsSmall(rows ops.Spec) bool {
	size := l.table.Bytes()
	return l.table.Shape.Known() && (size < l.minSplitBytes || size*l.Len() <= l.indices.Bytes()+rows.Bytes())
}

// soleOwner finds the one position that has all that constant indices pick, and gives them as indices into its piece.
func (l lookup) soleOwner() (owner int, local *Array) {
	indices, known := l.indices.Ints()
	bounds, sizes := l.table.Bounds(), l.table.Shape[l.first:][:l.depth]
	if !known || len(indices) == 0 || bounds == nil || !sizes.Known() {
		return 0, nil
	}
	indices = slices.Clone(indices)
	for i := l.table.Axis - l.first; i < len(indices); i += l.depth {
		at := (indices[i] + bounds[l.Len()]) % bounds[l.Len()] // the shape rule has checked it
		after, _ := slices.BinarySearch(bounds, at+1)
		if i >= l.depth && after-1 != owner {
			return 0, nil
		}
		owner, indices[i] = after-1, at-bounds[after-1]
	}
	return owner, l.IntsShaped(l.indices.Shape, indices...)
}

// routes has the outputs of TwRoute at one position: a list for each piece of the table.
type routes struct{ local, places []*Array }

// route checks each position's indices, and sorts them by the piece that they fall in.
func (l lookup) route() []routes {
	attrs := ops.Attrs{"N": int64(l.Len()), "axis": int64(l.table.Axis - l.first), "first_axis": int64(l.first)}
	if all := slices.Concat(l.table.Shape, l.indices.Shape); all.Known() && slices.Max(all) <= math.MaxInt32 {
		attrs["out_type"] = tensor.Int32
	}
	op, sizes, edges := l.Bind("TwRoute", attrs), l.Sizes(l.table, l.first, l.first+l.depth), l.Edges(l.table)
	all := make([]routes, l.Len())
	for i := range all {
		at := l.At(i)
		indices := at.unsplit(l.indices.Piece(i))
		if indices.Rank() == l.outer {
			indices = at.Op("ExpandDims", indices, l.Int(-1))
		}
		lists := at.Apply(op, indices, sizes.Piece(i), edges.Piece(i))
		all[i] = routes{lists[:l.Len()], lists[l.Len():]}
	}
	return all
}

func gatherAt(c *Call) []*Array { return c.coordinates(c.In[0], c.In[1]).gather() }

func gatherAlong(c *Call) []*Array {
	table, indices := c.In[0], c.In[1]
	axis, known := c.Known(c.In[2])
	if !known {
		return nil
	}
	along := (axis[0] + table.Rank()) % table.Rank()
	if batch := table.Rank() - 1 + indices.Rank() - len(c.Out[0].Shape); batch > 0 {
		return gatherInLines(c, along, batch)
	}
	return lookup{c, table, indices, along, 1, indices.Rank()}.gather()
}

// gatherInLines is for a gather with batch axes, which its Axes would share out. Where the lines
// are too few for that, or the indices too few to move the table for, it gathers by coordinates.
func gatherInLines(c *Call, axis, batch int) []*Array {
	table, indices := c.In[0], c.In[1]
	lines := table.Shape[:batch]
	if table.Axis != axis || batch != axis || !lines.Known() || lines.Size() == 0 ||
		slices.Max(lines) >= enoughLines*c.Len() && indices.Bytes()*(batch+1)*c.Len() > table.Bytes() {
		return nil
	}
	var coordinates []*Array
	for i, n := range lines {
		line := c.IntsShaped(resized(slices.Repeat([]int{1}, indices.Rank()), i, n), ops.Labels(n)...)
		coordinates = append(coordinates, c.Op("AddV2", c.Op("ZerosLike", indices), c.Cast(line, indices.DType)))
	}
	return c.All("GatherNd", nil, table, c.With("Pack", ops.Attrs{"axis": int64(-1)}, append(coordinates, indices)...))
}

func (l lookup) gather() []*Array {
	out := l.Out[0]
	if l.indices.Axis == 0 && l.outer == 0 { // the one coordinate is itself split
		return l.Apply(l.Of, l.table, l.Replicate(l.indices))
	}
	if !l.crossesPieces() {
		return nil
	}
	if owner, local := l.soleOwner(); local != nil {
		in := slices.Concat([]*Array{l.table.Pieces[owner], local}, l.In[2:])
		return []*Array{l.Distribute(l.At(owner).Apply(l.Of, in...)[0])}
	}
	if l.tableIsSmall(out) {
		return l.Apply(l.Of, slices.Concat([]*Array{l.Replicate(l.table)}, l.In[1:])...)
	}
	if !l.indices.IsSplit() || l.indices.Axis == l.outer {
		if l.outer > 0 && l.WorthSplitting(out) {
			l.indices = l.inRowOrder(l.indices, l.outer)
		} else {
			l.indices = l.Replicate(l.indices)
		}
	}
	defer l.Naming(AllToAll)()
	routed := l.route()
	if !l.indices.IsSplit() { // each owner knows what is wanted of it
		return []*Array{l.Distribute(l.fetch(0, routed[0].places, func(owner int) *Array { return routed[owner].local[owner] }))}
	}
	return []*Array{l.Map(l.first+l.indices.Axis, func(_ Place, i int) *Array {
		return l.fetch(i, routed[i].places, func(owner int) *Array { return routed[i].local[owner] })
	}).CutLike(l.indices)}
}

// fetch gives what the indices at position i pick. It stores each owner's rows
// as they come, so that it needs room for the result and for few of them.
func (l lookup) fetch(i int, places []*Array, request func(owner int) *Array) *Array {
	at, table, indices, rank := l.At(i), l.table, l.indices.Piece(i), l.table.Rank()
	end, held := l.first+l.depth, table.Pieces[i]
	shape := slices.Concat(indices.Shape[:l.outer], table.Shape[:l.first], table.Shape[end:])
	sizes := l.Ints(shape...)
	if !shape.Known() {
		sizes = at.Concat(0, at.Sizes(indices, 0, l.outer), at.Sizes(held, 0, l.first), at.Sizes(held, end, rank))
	}
	// The zeros wait for the routes, and so need no room beside the indices.
	picked := at.Op("Fill", sizes, at.Op(ops.AfterOp, l.Zero(table.DType), places[i])).knowing(shape)
	for turn := range l.Len() {
		owner := (i + turn) % l.Len()
		there := l.At(owner)
		var rows *Array
		if l.first == 0 {
			rows = there.Op("GatherNd", table.Pieces[owner], request(owner))
		} else {
			rows = there.Op("GatherV2", table.Pieces[owner], there.Op("Reshape", request(owner), l.Ints(-1)), l.Int(l.first))
			rows = there.exchanged(rows, l.first, 1)
		}
		picked = at.Op("TensorScatterUpdate", picked, places[owner], rows)
	}
	return at.exchanged(picked, l.outer, l.first)
}

// exchanged puts the first a axes of x behind the b that follow them.
func (p Place) exchanged(x *Array, a, b int) *Array {
	if a == 0 || b == 0 {
		return x
	}
	axes := ops.Labels(x.Rank())
	return p.Op("Transpose", x, p.Ints(slices.Concat(axes[a:a+b], axes[:a], axes[a+b:])...))
}
