package order

import (
	"math/bits"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Our ops take any shape and list the distinct elements in ascending order;
// TensorFlow's take vectors and list them as they first appear. In both, each NaN
// is distinct, and the zero that comes first stands for both zeros.
func init() {
	ops.Register(ops.Def{
		Name: "TwUniqueCounts", Inputs: "x:T", Outputs: "values:T, counts:int64",
		Shape: unknownLengths, Kernel: uniqueCounts,
	})
	ops.Register(ops.Def{
		Name: "TwUniqueAll", Inputs: "x:T", Outputs: "values:T, indices:int64, inverse_indices:int64, counts:int64",
		Shape: func(c *ops.Call) error {
			err := unknownLengths(c)
			c.Out[2].Shape = c.In[0].Shape
			return err
		},
		Kernel: uniqueAll,
	})
	for name, outputs := range map[string]string{"Unique": "y:T, idx:out_idx", "UniqueWithCounts": "y:T, idx:out_idx, count:out_idx"} {
		ops.Register(ops.Def{
			Name: name, Inputs: "x:T", Outputs: outputs,
			Types:    map[string]tensor.DTypeSet{"out_idx": tensor.Indices},
			Defaults: ops.Attrs{"out_idx": tensor.Int32},
			Shape:    uniqueShape, Kernel: uniqueAsSeen,
		})
	}
}

var unknownLength = tensor.Shape{tensor.Unknown}

func unknownLengths(c *ops.Call) error {
	for i := range c.Out {
		c.Out[i].Shape = unknownLength
	}
	return nil
}

func uniqueShape(c *ops.Call) error {
	in := c.In[0].Shape
	if len(in) != 1 {
		return status.Invalidf("needs a vector, not shape %v", in)
	}
	_ = unknownLengths(c)
	c.Out[1].Shape = in
	return checkFits(c.Out[1].DType, in[0])
}

// allocate makes the outputs, giving count elements to those of unknown length.
func allocate(c *ops.Call, count int) error {
	for i := range c.Out {
		shape := c.Out[i].Shape
		if !shape.Known() {
			shape = tensor.Shape{count}
		}
		if _, err := c.AllocShape(i, shape); err != nil {
			return err
		}
	}
	return nil
}

// groups is a tensor's elements in ascending order, cut where their value changes.
type groups struct {
	workspace
	sorted *tensor.Tensor
	// order holds each sorted element's flat position in the tensor, if it was asked for.
	order []int64
	// starts has a bit for each sorted element, which is set if that is the first of a group.
	starts []uint64
	count  int
}

// hold makes the workspace the owner of a new tensor.
func (w *workspace) hold(t *tensor.Tensor, err error) (*tensor.Tensor, error) {
	w.held = append(w.held, t)
	return t, err
}

// find fills g, which must be released even after an error.
func (g *groups) find(x *tensor.Tensor, withOrder bool) (err error) {
	n := x.Size()
	flat, _ := g.hold(x.Reshaped(tensor.Shape{n}), nil)
	if g.sorted, err = g.hold(sorted(flat, 0, ascending, withOrder)); err != nil {
		return err
	}
	if withOrder {
		g.order = tensor.Data[int64](g.sorted)
		if g.sorted, err = g.hold(tensor.New(x.DType(), flat.Shape())); err != nil {
			return err
		}
		for i, position := range g.order {
			copyElement(g.sorted, i, flat, int(position))
		}
	}
	if g.starts = borrow[uint64](&g.workspace, (n+63)/64); g.err != nil {
		return g.err
	}
	clear(g.starts)
	differs := g.differs()
	for i := range n {
		if i == 0 || differs(i) {
			g.starts[i/64] |= 1 << (i % 64)
			g.count++
		}
	}
	return nil
}

// differs returns a test of whether a sorted element differs from the one before.
func (g *groups) differs() func(i int) bool {
	switch dtype := g.sorted.DType(); {
	case dtype == tensor.Complex64:
		return unequal[complex64](g.sorted)
	case dtype == tensor.Complex128:
		return unequal[complex128](g.sorted)
	case dtype == tensor.Float32:
		return unequal[float32](g.sorted)
	case dtype == tensor.Float64:
		return unequal[float64](g.sorted)
	case tensor.Halves.Has(dtype):
		values, c := tensor.Data[uint16](g.sorted), codecOf[uint32](dtype, ascending)
		return func(i int) bool {
			k := c.key(uint32(values[i]))
			return k == c.nan || k != c.key(uint32(values[i-1]))
		}
	case dtype.Size() == 1:
		return unequal[uint8](g.sorted)
	case dtype.Size() == 2:
		return unequal[uint16](g.sorted)
	case dtype.Size() == 4:
		return unequal[uint32](g.sorted)
	}
	return unequal[uint64](g.sorted)
}

func unequal[T comparable](x *tensor.Tensor) func(i int) bool {
	values := tensor.Data[T](x)
	return func(i int) bool { return values[i] != values[i-1] }
}

func (g *groups) startsGroup(i int) bool { return g.starts[i/64]>>(i%64)&1 != 0 }

// end returns where the group that starts at a sorted element ends.
func (g *groups) end(start int) int {
	for i, n := start+1, len(g.starts)*64; i < n; i += 64 - i%64 {
		if rest := g.starts[i/64] >> (i % 64); rest != 0 {
			return i + bits.TrailingZeros64(rest)
		}
	}
	return g.sorted.Size()
}

// write puts a group's value, and its size if there is an output for that, at a place in the outputs.
func (g *groups) write(values, counts *tensor.Tensor, place, start int) (end int) {
	end = g.end(start)
	copyElement(values, place, g.sorted, start)
	if counts != nil {
		indicesOf(counts).set(place, end-start)
	}
	return end
}

// withGroups groups the input, makes the outputs and lets fill write them.
func withGroups(c *ops.Call, withOrder bool, fill func(g *groups)) error {
	var g groups
	defer g.release()
	if err := g.find(c.Args[0], withOrder); err != nil {
		return err
	}
	if err := allocate(c, g.count); err != nil {
		return err
	}
	fill(&g)
	return g.err
}

func uniqueCounts(c *ops.Call) error {
	return withGroups(c, false, func(g *groups) {
		start := 0
		for group := range g.count {
			start = g.write(c.Results[0], c.Results[1], group, start)
		}
	})
}

func uniqueAll(c *ops.Call) error {
	return withGroups(c, true, func(g *groups) {
		first, inverse, start := tensor.Data[int64](c.Results[1]), tensor.Data[int64](c.Results[2]), 0
		for group := range g.count {
			end := g.write(c.Results[0], c.Results[3], group, start)
			for _, position := range g.order[start:end] {
				inverse[position] = int64(group)
			}
			first[group], start = g.order[start], end
		}
	})
}

func uniqueAsSeen(c *ops.Call) error {
	return withGroups(c, true, func(g *groups) {
		var counts *tensor.Tensor
		if len(c.Results) > 2 {
			counts = c.Results[2]
		}
		sortedAt := borrow[int](&g.workspace, len(g.order))
		if g.err != nil {
			return
		}
		for i, position := range g.order {
			sortedAt[position] = i
		}
		inverse, place := indicesOf(c.Results[1]), 0
		for _, i := range sortedAt {
			if g.startsGroup(i) {
				for _, member := range g.order[i:g.write(c.Results[0], counts, place, i)] {
					inverse.set(int(member), place)
				}
				place++
			}
		}
	})
}
