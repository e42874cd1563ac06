package order

import (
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
	// Group i is elements starts[i] to starts[i+1].
	starts []int
}

func (g *groups) count() int { return len(g.starts) - 1 }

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
	starts, differs := borrow[int](&g.workspace, n+1), g.differs()
	if g.err != nil {
		return g.err
	}
	g.starts = starts[:0]
	for i := range n + 1 {
		if i == 0 || i == n || differs(i) {
			g.starts = append(g.starts, i)
		}
	}
	return nil
}

// differs returns a test of whether a sorted element differs from the one before.
func (g *groups) differs() func(i int) bool {
	switch g.sorted.DType() {
	case tensor.Complex64:
		values := tensor.Data[complex64](g.sorted)
		return func(i int) bool { return values[i] != values[i-1] }
	case tensor.Complex128:
		values := tensor.Data[complex128](g.sorted)
		return func(i int) bool { return values[i] != values[i-1] }
	}
	keys, c := keysOf(&g.workspace, g.sorted), codecOf[uint64](g.sorted.DType(), ascending)
	return func(i int) bool { return keys[i] != keys[i-1] || c.isFloat() && keys[i] == c.nan }
}

// write puts a group's value, and its size if there is an output for that, at a place in the outputs.
func (g *groups) write(values, counts *tensor.Tensor, place, group int) {
	copyElement(values, place, g.sorted, g.starts[group])
	if counts != nil {
		indicesOf(counts).set(place, g.starts[group+1]-g.starts[group])
	}
}

// members returns a group's positions, in ascending order.
func (g *groups) members(group int) []int64 { return g.order[g.starts[group]:g.starts[group+1]] }

// withGroups groups the input, makes the outputs and lets fill write them.
func withGroups(c *ops.Call, withOrder bool, fill func(g *groups)) error {
	var g groups
	defer g.release()
	if err := g.find(c.Args[0], withOrder); err != nil {
		return err
	}
	if err := allocate(c, g.count()); err != nil {
		return err
	}
	fill(&g)
	return g.err
}

func uniqueCounts(c *ops.Call) error {
	return withGroups(c, false, func(g *groups) {
		for group := range g.count() {
			g.write(c.Results[0], c.Results[1], group, group)
		}
	})
}

func uniqueAll(c *ops.Call) error {
	return withGroups(c, true, func(g *groups) {
		first, inverse := tensor.Data[int64](c.Results[1]), tensor.Data[int64](c.Results[2])
		for group := range g.count() {
			g.write(c.Results[0], c.Results[3], group, group)
			first[group] = g.members(group)[0]
			for _, position := range g.members(group) {
				inverse[position] = int64(group)
			}
		}
	})
}

func uniqueAsSeen(c *ops.Call) error {
	return withGroups(c, true, func(g *groups) {
		var counts *tensor.Tensor
		if len(c.Results) > 2 {
			counts = c.Results[2]
		}
		groupAt := borrow[int](&g.workspace, len(g.order))
		if g.err != nil {
			return
		}
		for group := range g.count() {
			for _, position := range g.members(group) {
				groupAt[position] = group
			}
		}
		inverse, place := indicesOf(c.Results[1]), 0
		for position, group := range groupAt {
			if members := g.members(group); members[0] == int64(position) {
				g.write(c.Results[0], counts, place, group)
				for _, member := range members {
					inverse.set(int(member), place)
				}
				place++
			}
		}
	})
}
