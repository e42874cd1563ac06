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
		Name: "TwUniqueValues", Inputs: "x:T", Outputs: "values:T",
		// With "equal_nan" the first NaN stands for all. "sorted" says that x is in order already.
		Defaults: ops.Attrs{"equal_nan": false, "sorted": false},
		Shape:    unknownLengths, Kernel: uniqueValues,
	})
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
	// equalNaN makes one group of all NaNs.
	equalNaN bool
}

// hold makes the workspace the owner of a new tensor.
func (w *workspace) hold(t *tensor.Tensor, err error) (*tensor.Tensor, error) {
	w.held = append(w.held, t)
	return t, err
}

// sortedFlat is sorted for all the elements of x, in ascending order. The workspace owns the result.
func (w *workspace) sortedFlat(x *tensor.Tensor, positions bool) (*tensor.Tensor, error) {
	flat, _ := w.hold(x.Reshaped(tensor.Shape{x.Size()}), nil)
	return w.hold(sorted(flat, 0, ascending, positions))
}

// find fills g, which must be released even after an error.
func (g *groups) find(x *tensor.Tensor, withOrder bool) (err error) {
	if g.sorted, err = g.sortedFlat(x, withOrder); err != nil {
		return err
	}
	if withOrder {
		g.order = tensor.Data[int64](g.sorted)
		if g.sorted, err = g.hold(tensor.New(x.DType(), g.sorted.Shape())); err != nil {
			return err
		}
		for i, position := range g.order {
			copyElement(g.sorted, i, x, int(position))
		}
	}
	return g.mark()
}

// mark finds the groups in g.sorted.
func (g *groups) mark() error {
	n := g.sorted.Size()
	if g.starts = borrow[uint64](&g.workspace, (n+63)/64); g.err != nil {
		return g.err
	}
	clear(g.starts)
	differs := differences(g.sorted, g.equalNaN)
	for i := range n {
		if i == 0 || differs(i) {
			g.starts[i/64] |= 1 << (i % 64)
			g.count++
		}
	}
	return nil
}

// differences returns a test of whether an element of a sorted tensor differs from the one before.
func differences(x *tensor.Tensor, equalNaN bool) func(i int) bool {
	switch dtype := x.DType(); {
	case dtype == tensor.Complex64:
		return unequal[complex64](x, equalNaN)
	case dtype == tensor.Complex128:
		return unequal[complex128](x, equalNaN)
	case dtype == tensor.Float32:
		return unequal[float32](x, equalNaN)
	case dtype == tensor.Float64:
		return unequal[float64](x, equalNaN)
	case tensor.Halves.Has(dtype):
		values, c := tensor.Data[uint16](x), codecOf[uint32](dtype, ascending)
		return func(i int) bool {
			k := c.key(uint32(values[i]))
			return k != c.key(uint32(values[i-1])) || k == c.nan && !equalNaN
		}
	case dtype.Size() == 1:
		return unequal[uint8](x, false)
	case dtype.Size() == 2:
		return unequal[uint16](x, false)
	case dtype.Size() == 4:
		return unequal[uint32](x, false)
	}
	return unequal[uint64](x, false)
}

func unequal[T comparable](x *tensor.Tensor, equalNaN bool) func(i int) bool {
	values := tensor.Data[T](x)
	return func(i int) bool {
		before, same := values[i-1], values[i-1] // unless it is a NaN, which only NaNs follow
		return values[i] != before && (!equalNaN || before == same)
	}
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

func uniqueValues(c *ops.Call) (err error) {
	g := groups{sorted: c.Args[0], equalNaN: c.Attrs.Bool("equal_nan")}
	defer g.release()
	if c.Attrs.Bool("sorted") {
		err = g.mark()
	} else {
		err = g.find(c.Args[0], false)
	}
	if err != nil {
		return err
	}
	if g.count == g.sorted.Size() {
		c.Results[0] = g.sorted.Reshaped(tensor.Shape{g.count})
		return nil
	}
	if err := allocate(c, g.count); err != nil {
		return err
	}
	start := 0
	for group := range g.count {
		start = g.write(c.Results[0], nil, group, start)
	}
	return nil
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
