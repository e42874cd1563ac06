package shard

import (
	"maps"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	register(factorTall, "Qr", "Svd")
	register(func(c *Call) []*Array { return c.In[:1:1] }, "TwAsPseudoInverse")
}

// factorTall plans the factorisation of one matrix that is at least twice as long as it is wide, or the reverse.
func factorTall(c *Call) []*Array {
	x := c.In[0]
	if x.Rank() != 2 || !x.Shape.Known() || x.Shape.Size() == 0 || !x.IsSplit() && (!x.Outside() || !c.WorthSplitting(x.Spec)) {
		return nil
	}
	m, n := x.Shape[0], x.Shape[1]
	switch full := c.Of.Attrs.Bool("full_matrices"); {
	case max(m, n) < 2*min(m, n):
		return nil
	case c.Of.Name == "Qr" && m < n:
		return c.wideQr(x)
	case full && (c.Of.Name == "Qr" || c.Of.Attrs.Bool("compute_uv")):
		return nil
	case c.Of.Name == "Qr":
		return c.viaShortMatrix(c.splitAlong(x, 0), 0, false)
	case m > n:
		return c.viaShortMatrix(c.splitAlong(x, 0), 1, false)
	}
	x = c.splitAlong(x, 1)
	return c.viaShortMatrix(c.Map(0, func(at Place, i int) *Array { return at.adjoint(x.Pieces[i]) }), 2, true)
}

// splitAlong returns x split along an axis of known size: as it is, or else evenly.
func (p Place) splitAlong(x *Array, axis int) *Array {
	if x.Axis == axis && x.Bounds() != nil {
		return x
	}
	return p.SplitEvenly(x, axis)
}

// adjoint gives the conjugate transpose of a matrix.
func (p Place) adjoint(x *Array) *Array {
	if x = p.Op("Transpose", p.onEachDevice(x), p.Ints(1, 0)); tensor.Complexes.Has(x.DType) {
		return p.Op("Conj", x)
	}
	return x
}

// onEachDevice is Replicate along all the axes of the place.
func (p Place) onEachDevice(x *Array) *Array {
	if p.isDevice() {
		return p.Bring(x)
	}
	x = p.Replicate(x)
	return p.Map(Whole, func(at Place, i int) *Array { return at.onEachDevice(x.Piece(i)) })
}

// viaShortMatrix is TSQR. Each position compresses its rows of x to a square, the first one factorises
// the stack of those, and each expands its part of output long. The first n rows stay as they are,
// which gives LAPACK's signs (see linalg/tall.go). If flipped, the op's input is the adjoint of x.
func (c *Call) viaShortMatrix(x *Array, long int, flipped bool) []*Array {
	n, bounds, expands := x.Shape[1], x.Bounds(), len(c.Out[long].Shape) > 0
	var stack []*Array
	compressed, starts := make([][]*Array, c.Len()), make([]int, c.Len()+1)
	for i, piece := range x.Pieces {
		at, rows, kept := c.At(i), piece.Shape[0], max(n-bounds[i], 0)
		if rows > kept+n {
			piece, rows = at.onEachDevice(piece), kept+n
			compressed[i] = at.All("TwCompressRows", ops.Attrs{"kept": int64(kept), "compute_basis": expands}, piece)
			piece = at.Concat(0, c.Narrow(piece, 0, 0, kept), compressed[i][0])
		}
		stack, starts[i+1] = append(stack, piece), starts[i]+rows
	}
	done := c.Naming(Gather)
	first := c.At(0)
	short := first.onEachDevice(first.Concat(0, stack...))
	if done(); flipped {
		short = first.adjoint(short)
	}
	out := first.Apply(c.Of, short)
	defer c.Naming(Scatter)()
	for j, factor := range out {
		if j != long || !expands {
			out[j] = c.Replicate(factor)
			continue
		}
		out[j] = c.Map(0, func(at Place, i int) *Array {
			own := at.Take(factor, 0, starts[i], starts[i+1])
			if compressed[i] == nil {
				return own
			}
			kept := own.Shape[0] - n
			weights := at.Op("MatMul", compressed[i][2], c.Narrow(own, 0, kept, kept+n))
			return at.Op("TwExpandRows", compressed[i][1], weights, c.Narrow(own, 0, 0, kept))
		})
	}
	return out
}

// wideQr factorises the first square, and applies its rotation to the other columns.
func (c *Call) wideQr(x *Array) []*Array {
	x = c.splitAlong(x, 1)
	m, bounds, first := x.Shape[0], x.Bounds(), c.At(0)
	qr := first.Apply(c.Of, first.onEachDevice(first.Take(x, 1, 0, m)))
	q := c.Replicate(qr[0])
	return []*Array{q, c.Map(1, func(at Place, i int) *Array {
		lo, hi := bounds[i], bounds[i+1]
		rest := at.Take(x, 1, min(max(lo, m), hi), hi)
		return at.Concat(1, at.Take(qr[1], 1, min(lo, m), min(hi, m)), at.With("BatchMatMulV2", ops.Attrs{"adj_x": true}, q.Pieces[i], rest))
	})}
}

// forPiece tells an op whose errors name a position where piece i of its first input starts.
func (p Place) forPiece(op *ops.Op, in []*Array, i int) *ops.Op {
	if !op.Has(ops.OriginAttr) || !in[0].IsSplit() || in[0].Bounds() == nil {
		return op
	}
	origin := make(tensor.Shape, in[0].Rank())
	copy(origin, op.Attrs.Shape(ops.OriginAttr))
	origin[in[0].Axis] += in[0].Bounds()[i]
	attrs := ops.Attrs{}
	maps.Copy(attrs, op.Given())
	attrs[ops.OriginAttr] = origin
	return p.Bind(op.Name, attrs)
}
