package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() { register(scanAlongSplit, "Cumsum", "Cumprod") }

var scanOps = map[string]struct{ fold, combine string }{"Cumsum": {"Sum", "AddV2"}, "Cumprod": {"Prod", "Mul"}}

// scanAlongSplit passes one row from each position to the next.
func scanAlongSplit(c *Call) []*Array {
	x := c.In[0]
	if !foldsSplitAxis(c) {
		return nil
	}
	if tensor.Halves.Has(x.DType) {
		return []*Array{c.Cast(c.Apply(c.Of, c.Cast(x, tensor.Float32), c.In[1])[0], x.DType)}
	}
	order := ops.Labels(c.Len())
	if c.Of.Attrs.Bool("reverse") {
		slices.Reverse(order)
	}
	step := c.scanApart
	if tensor.Inexact.Has(x.DType) && x.Bounds() != nil {
		step = c.scanOnwards
	} else if tensor.Inexact.Has(x.DType) && c.Of.Name == "Cumprod" {
		return nil
	}
	defer c.Naming(Shift)()
	pieces := slices.Clone(x.Pieces)
	var carry *Array
	for _, i := range order {
		if pieces[i].Shape[x.Axis] != 0 {
			pieces[i], carry = step(c.At(i), pieces[i], carry)
		}
	}
	return []*Array{c.Join(x.Axis, pieces).CutLike(x)}
}

// scanApart scans a piece without waiting for the carry, which is nil for the first, and gives the next carry.
func (c *Call) scanApart(at Place, piece, carry *Array) (scanned, next *Array) {
	axis, fold, combine := c.Int(c.In[0].Axis), scanOps[c.Of.Name].fold, scanOps[c.Of.Name].combine
	scanned = at.Apply(c.Of, piece, axis)[0]
	// A total that is rounded as the scan is keeps sums of positive terms from falling between pieces.
	switch along := c.In[0].Axis; {
	case c.Of.Attrs.Bool("exclusive") || piece.Shape[along] == tensor.Unknown:
		next = at.With(fold, ops.Attrs{"keep_dims": true}, piece, axis)
	case c.Of.Attrs.Bool("reverse"):
		next = c.Narrow(scanned, along, 0, 1)
	default:
		next = c.Narrow(scanned, along, piece.Shape[along]-1, piece.Shape[along])
	}
	if carry == nil {
		return scanned, next
	}
	return at.Op(combine, scanned, carry), at.Op(combine, carry, next)
}

// scanOnwards is scanApart that starts from the carry. Floats need that,
// since one piece alone may overflow or vanish. It gives one device's bits.
func (c *Call) scanOnwards(at Place, piece, carry *Array) (scanned, next *Array) {
	axis, reverse, exclusive := c.In[0].Axis, c.Of.Attrs.Bool("reverse"), c.Of.Attrs.Bool("exclusive")
	n := piece.Shape[axis]
	if carry == nil && exclusive {
		carry = at.With(scanOps[c.Of.Name].fold, ops.Attrs{"keep_dims": true}, c.Narrow(piece, axis, 0, 0), c.Int(axis))
	}
	switch {
	case carry != nil && reverse:
		piece = at.Concat(axis, piece, carry)
	case carry != nil:
		piece = at.Concat(axis, carry, piece)
	}
	scanned = at.With(c.Of.Name, ops.Attrs{"reverse": reverse}, piece, c.Int(axis))
	length := piece.Shape[axis]
	start, last := length-n, length-1
	if reverse {
		last = 0
	}
	if reverse != exclusive {
		start = 0
	}
	return c.Narrow(scanned, axis, start, start+n), c.Narrow(scanned, axis, last, last+1)
}
