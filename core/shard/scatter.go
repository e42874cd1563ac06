package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The rules for scatters. Updates go to the pieces that have their rows, in
// order; or, where many meet in a small table, each position fills one of its own.
func init() {
	register(scatterInto, "TensorScatterUpdate", "TensorScatterAdd", "TwScatterMax", "TwScatterMin")
	register(scatterIntoZeros, "ScatterNd")
	register(stitch, "DynamicStitch")
	register(invertPermutation, "InvertPermutation")
}

// scattering is a lookup with a row to write for each index.
type scattering struct {
	lookup
	updates *Array
}

func scatterInto(c *Call) []*Array {
	s := scattering{c.coordinates(c.In[0], c.In[1]), c.In[2]}
	if s.depth == tensor.Unknown || s.table.Axis >= s.depth {
		return nil
	}
	if s.crossesPieces() {
		if owner, local := s.soleOwner(); local != nil && !c.isSpread(s.updates) {
			pieces := slices.Clone(s.table.Pieces)
			pieces[owner] = s.write(c.At(owner), pieces[owner], local, s.updates)
			return []*Array{c.Join(s.table.Axis, pieces).CutLike(s.table)}
		}
	} else if s.updates.Axis >= s.outer && !c.InPlace && !c.isSpread(s.table) {
		return nil
	}
	listed := s.listed()
	switch {
	case listed && s.isCrowded() && c.Of.Name != "TensorScatterUpdate":
		return []*Array{s.partial()}
	case s.crossesPieces():
	case !listed && !c.isSpread(s.table) || s.depth == 0 || s.table.Shape[0] == tensor.Unknown:
		return c.Everywhere()
	case c.InPlace && !s.isCrowded(): // every replica needs them, and they are smaller
		return c.Everywhere()
	default:
		s.table = c.inRowOrder(s.table, s.depth)
		if s.table == nil {
			return c.Everywhere()
		}
	}
	return []*Array{s.routed()}
}

// listed lines up the indices and the updates. It splits both, in their order, and reports true, unless they are few.
func (s *scattering) listed() bool {
	lead := s.indices
	if !lead.IsSplit() && s.isSpread(s.updates) || s.updates.IsSplit() && s.updates.Bytes() > lead.Bytes() && lead.Shape.Known() {
		lead = s.updates
	}
	if s.isSpread(lead) {
		if lead = s.inRowOrder(lead, s.outer); lead != nil {
			like := func(x *Array) *Array { return s.LinedUp(x, lead.Axis, lead) }
			s.indices, s.updates = like(s.indices), like(s.updates)
			return true
		}
	}
	s.indices, s.updates = s.Replicate(s.indices), s.Replicate(s.updates)
	return false
}

// isCrowded reports whether the table is small beside what is written to it.
func (s scattering) isCrowded() bool { return s.tableIsSmall(s.updates.Spec) }

// write does the call's op at a place.
func (s scattering) write(at Place, table, indices, updates *Array) *Array {
	return at.apply(s.Of, []*Array{table, indices, updates}, s.InPlace)[0]
}

// partial gives each position a table for its own updates, and combines those.
func (s scattering) partial() *Array {
	dtype, table := s.table.DType, s.Replicate(s.table)
	wide := dtype
	if tensor.Halves.Has(dtype) { // it is rounded once, as on one device
		wide = tensor.Float32
	}
	combine := map[string]string{"TensorScatterAdd": "AddV2", "TwScatterMax": "Maximum", "TwScatterMin": "Minimum"}[s.Of.Name]
	if dtype == tensor.Bool {
		combine = map[string]string{"Maximum": "LogicalOr", "Minimum": "LogicalAnd"}[combine]
	}
	op := s.Bind(s.Of.Name, nil)
	return s.Cast(s.Combine(combine, s.Each(func(at Place, i int) *Array {
		start := at.Cast(table.Piece(i), wide)
		if i > 0 && combine == "AddV2" {
			zero := s.Zero(wide)
			if tensor.Inexact.Has(wide) { // which leaves either zero as it is
				zero = at.Op("Neg", zero)
			}
			start = at.Op("Fill", s.Ints(table.Shape...), zero)
		}
		return at.Apply(op, start, s.indices.Pieces[i], at.Cast(s.updates.Pieces[i], wide))[0]
	})), dtype)
}

// routed sends each update to the piece that has its row.
func (s scattering) routed() *Array {
	defer s.Naming(AllToAll)()
	routed := s.route()
	// Workers that lack memory take steps in their order. So all rows are picked, which frees their
	// places, and then all are sent, which frees them at their source, before any are joined.
	locals, updates := make([][]*Array, s.Len()), make([][]*Array, s.Len())
	for i, from := range routed {
		for owner := range routed {
			if s.indices.IsSplit() || i == owner {
				locals[owner] = append(locals[owner], from.local[owner])
				updates[owner] = append(updates[owner], s.At(i).Op("GatherNd", s.updates.Piece(i), from.places[owner]))
			}
		}
	}
	if s.InPlace && s.indices.IsSplit() {
		locals, updates = s.arrived(locals), s.arrived(updates)
	}
	return s.Map(s.table.Axis, func(at Place, owner int) *Array {
		local, rows := locals[owner], updates[owner]
		piece := s.table.Pieces[owner]
		if s.InPlace || tensor.Halves.Has(piece.DType) { // one write, and one rounding
			return s.write(at, piece, at.Concat(0, local...), at.Concat(0, rows...))
		}
		for i := range local {
			piece = s.write(at, piece, local[i], rows[i])
		}
		return piece
	}).CutLike(s.table)
}

// arrived brings each position the parts that are listed for it, one from each. At each turn, every position gets one.
func (p Place) arrived(parts [][]*Array) [][]*Array {
	for turn := range parts {
		for j := range parts {
			i := (j + turn) % len(parts)
			parts[j][i] = p.At(j).Bring(parts[j][i])
		}
	}
	return parts
}

// scatterIntoZeros makes the zeros where the updates will want them.
func scatterIntoZeros(c *Call) []*Array {
	indices, updates, out := c.In[0], c.In[1], c.Out[0]
	c.Known(c.In[2])
	l := c.coordinates(&Array{Spec: out}, indices)
	if !out.Shape.Known() || l.depth == tensor.Unknown {
		return nil
	}
	zeros := func(at Place, shape tensor.Shape) *Array { return at.Op("Fill", c.Ints(shape...), c.Zero(out.DType)) }
	var table *Array
	switch {
	case updates.Axis >= l.outer && updates.Bounds() != nil:
		axis := updates.Axis - l.outer + l.depth
		table = c.Map(axis, func(at Place, i int) *Array {
			return zeros(at, resized(out.Shape, axis, updates.Pieces[i].Shape[updates.Axis]))
		})
	case l.tableIsSmall(updates.Spec) && (c.isSpread(indices) || c.isSpread(updates)):
		table = c.Map(Whole, func(at Place, _ int) *Array { return zeros(at, out.Shape) })
	default:
		table = zeros(c.Place, out.Shape)
	}
	return c.All("TensorScatterAdd", ops.Attrs{}, table, indices, updates)
}

// stitch scatters into zeros, whose length only the indices tell.
func stitch(c *Call) []*Array {
	n, out := len(c.In)/2, c.Out[0]
	if !slices.ContainsFunc(c.In, c.isSpread) || !out.Shape[1:].Known() {
		return nil
	}
	none := c.integer(tensor.Int32, -1)
	least, greatest := c.Zero(tensor.Int32), none
	for _, indices := range c.In[:n] {
		all := c.Ints(ops.Labels(indices.Rank())...)
		least, greatest = c.Op("Minimum", least, c.Op("Min", indices, all)), c.Op("Maximum", greatest, c.Op("Max", indices, all))
	}
	refusal := c.Op("DynamicStitch", least, least) // of a negative index
	length := c.Replicate(c.Op(ops.AfterOp, c.Op("AddV2", c.Cast(greatest, tensor.Int64), c.Int(1)), refusal))
	table := c.Map(0, func(at Place, i int) *Array {
		rows := at.Op("FloorDiv", at.Op("AddV2", length.Piece(i), c.Ints(c.Len()-1-i)), c.Int(c.Len()))
		return at.Op("Fill", at.Concat(0, rows, c.Ints(out.Shape[1:]...)), c.Zero(out.DType)).knowing(resized(out.Shape, 0, tensor.Unknown))
	})
	for i, indices := range c.In[:n] {
		table = c.Op("TensorScatterUpdate", table, c.Op("ExpandDims", indices, c.Int(-1)), c.In[n+i])
	}
	return []*Array{table}
}

// invertPermutation scatters each position to where it points.
func invertPermutation(c *Call) []*Array {
	x, n := c.In[0], c.In[0].Shape[0]
	if !c.isSpread(x) || n == tensor.Unknown {
		return nil
	}
	number := func(n int) *Array { return c.integer(x.DType, n) }
	clipped := c.Op("Maximum", c.Op("Minimum", x, number(n-1)), number(0))
	inverse := c.Op("TensorScatterUpdate", c.Op("Fill", c.Ints(n), number(-1)), c.Op("ExpandDims", clipped, c.Int(1)),
		c.Op("Range", number(0), number(n), number(1)))
	wrong := c.Op("LogicalOr", c.Op("Any", c.Op("NotEqual", x, clipped), c.Int(0)), c.Op("Any", c.Op("Less", inverse, number(0)), c.Int(0)))
	// The op itself says what is wrong. It gets all of x if anything is, and otherwise none.
	evidence := c.Op("TwMask", x, c.Op("TwFillLike", x, wrong))
	return []*Array{c.Op(ops.AfterOp, inverse, c.At(0).Apply(c.Of, c.At(0).unsplit(c.At(0).Bring(evidence)))[0])}
}
