package index

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// These ops share things out among the N pieces of an array on a mesh. Bounds
// hold where each piece starts along the axis that is split, and where the last ends.
func init() {
	// TwRoute checks coordinates along axes of the given sizes, and lists for each piece, in order,
	// those that fall in it: as coordinates there, and by their places among the indices.
	// Coordinate "axis" is the one that is split. Errors count the axes from "first_axis".
	ops.Register(ops.Def{
		Name: "TwRoute", Inputs: "indices:Tindices, sizes:int64, bounds:int64", Outputs: "local:N*out_type, places:N*out_type",
		Types:    arg.Indices("Tindices", "out_type"),
		Defaults: ops.Attrs{"axis": int64(0), "first_axis": int64(0), "out_type": tensor.Int64},
		Shape:    routeShape, Kernel: route,
	})
	// TwRecut cuts piece "position" of an array with the bounds have into what each piece has of it
	// with the bounds want. If "broadcasts", an array of length 1 goes whole to every piece.
	ops.Register(ops.Def{
		Name: "TwRecut", Inputs: "piece:T, have:int64, want:int64", Outputs: "parts:N*T",
		Defaults: ops.Attrs{"axis": int64(0), "position": int64(0), "broadcasts": false},
		Shape:    recutShape, Kernel: recut,
		Axes: func(c *ops.Call) *ops.Axes { return ops.Along(c, c.Attrs.Int("axis")) },
	})
}

// readBounds gives the bounds of so many pieces, or nil if they are unknown.
func readBounds(s ops.Spec, pieces int) ([]int, error) {
	given := bounds(s)
	if pieces < 1 || !s.Shape.Compatible(tensor.Shape{pieces + 1}) || given != nil && (given[0] != 0 || !slices.IsSorted(given)) {
		return nil, status.Invalidf("the bounds of %d pieces must be a vector of one more that rises from 0", pieces)
	}
	return given, nil
}

func routeShape(c *ops.Call) error {
	indices, n, axis := c.In[0].Shape, len(c.Out)/2, c.Attrs.Int("axis")
	edges, err := readBounds(c.In[2], n)
	if err != nil {
		return err
	}
	last := len(indices) - 1
	if last < 0 || !c.In[1].Shape.Compatible(indices[last:]) {
		return status.Invalidf("indices of shape %v do not fit sizes of shape %v", indices, c.In[1].Shape)
	}
	if sizes := bounds(c.In[1]); sizes != nil {
		if axis < 0 || axis >= len(sizes) || slices.Min(sizes) < 0 || edges != nil && edges[n] != sizes[axis] {
			return status.Invalidf("the bounds do not span axis %d of shape %v", axis, tensor.Tuple(sizes))
		}
	}
	for i := range n {
		c.Out[i].Shape, c.Out[n+i].Shape = tensor.Shape{tensor.Unknown, indices[last]}, tensor.Shape{tensor.Unknown, last}
	}
	return nil
}

func route(c *ops.Call) error {
	switch wideIn, wideOut := c.In[0].DType == tensor.Int64, c.Out[0].DType == tensor.Int64; {
	case wideIn && wideOut:
		return routeAs[int64, int64](c)
	case wideIn:
		return routeAs[int64, int32](c)
	case wideOut:
		return routeAs[int32, int64](c)
	}
	return routeAs[int32, int32](c)
}

// pieceOf finds the piece that has a position. It has no branch on the data, which could not be foretold.
func pieceOf(edges []int, position int) (piece int) {
	for span := len(edges) - 1; span > 1; span -= span / 2 {
		piece += span / 2 & ((edges[piece+span/2] - position - 1) >> 63)
	}
	return piece
}

func routeAs[I, O int32 | int64](c *ops.Call) error {
	indices, sizes, edges := tensor.Data[I](c.Args[0]), bounds(c.In[1]), bounds(c.In[2])
	n, depth, axis := len(edges)-1, len(sizes), c.Attrs.Int("axis")
	outer := c.In[0].Shape[:len(c.In[0].Shape)-1]
	counts := make([]int, n)
	for k, size := range sizes {
		for i := k; i < len(indices); i += depth {
			at := int(indices[i]) + int(indices[i])>>63&size
			if uint(at) >= uint(size) {
				return OutOfRange(int(indices[i]), c.Attrs.Int("first_axis")+k, size)
			}
			if k == axis {
				counts[pieceOf(edges, at)]++
			}
		}
	}
	lists := make([][]O, 2*n)
	for i := range lists {
		out, err := c.AllocShape(i, tensor.Shape{counts[i%n], c.Out[i].Shape[1]})
		if err != nil {
			return err
		}
		lists[i] = tensor.Data[O](out)
	}
	clear(counts)
	local, places, place, size := lists[:n], lists[n:], make([]O, len(outer)), sizes[axis]
	for i := 0; i < len(indices); i += depth {
		at := int(indices[i+axis]) + int(indices[i+axis])>>63&size
		piece := pieceOf(edges, at)
		row := counts[piece]
		counts[piece]++
		for k := 0; depth > 1 && k < depth; k++ {
			local[piece][row*depth+k] = O(indices[i+k])
		}
		local[piece][row*depth+axis] = O(at - edges[piece])
		for k, position := range place {
			places[piece][row*len(place)+k] = position
		}
		for k := len(place) - 1; k >= 0; k-- {
			if place[k]++; int(place[k]) < outer[k] {
				break
			}
			place[k] = 0
		}
	}
	return nil
}

func recutShape(c *ops.Call) error {
	shape, position := c.In[0].Shape, c.Attrs.Int("position")
	axis, err := ops.Axis(c.Attrs.Int("axis"), len(shape))
	if err != nil {
		return err
	}
	for i := range c.Out {
		c.Out[i].Shape = arg.With(shape, axis, tensor.Unknown)
	}
	want, err := readBounds(c.In[2], len(c.Out))
	if err != nil || c.In[1].Value == nil {
		return err
	}
	have, err := readBounds(c.In[1], c.In[1].Value.Size()-1)
	if err != nil {
		return err
	}
	if position < 0 || position >= len(have)-1 || !shape[axis:axis+1].Compatible(tensor.Shape{have[position+1] - have[position]}) {
		return status.Invalidf("shape %v is not that of piece %d of %v", shape, position, tensor.Tuple(have))
	}
	if total := have[len(have)-1]; want != nil && total != want[len(c.Out)] && (total != 1 || !c.Attrs.Bool("broadcasts")) {
		return status.Invalidf("an axis of size %d does not fit one of size %d", total, want[len(c.Out)])
	}
	return nil
}

func recut(c *ops.Call) (err error) {
	piece, have, want := c.Args[0], bounds(c.In[1]), bounds(c.In[2])
	rank, first := len(piece.Shape()), have[c.Attrs.Int("position")]
	axis, _ := ops.Axis(c.Attrs.Int("axis"), rank)
	within := func(at int) int64 { return int64(min(max(at-first, 0), piece.Shape()[axis])) }
	for i := 0; i < len(c.Out) && err == nil; i++ {
		lo, hi := within(want[i]), within(want[i+1])
		if have[len(have)-1] != want[len(c.Out)] || int(hi-lo) == piece.Shape()[axis] {
			c.Results[i] = piece.Retain()
			continue
		}
		begin, size := make([]int64, rank), slices.Repeat([]int64{-1}, rank)
		begin[axis], size[axis] = lo, hi-lo
		c.Results[i], err = ops.Apply(c.Context, "Slice", nil, piece.Retain(), tensor.Of(tensor.Shape{rank}, begin...), tensor.Of(tensor.Shape{rank}, size...))
	}
	return err
}
