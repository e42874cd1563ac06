// Package each defines the op that batches any other.
package each

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	ops.Register(ops.Def{
		// It runs its one step on each row of the inputs that "stacked" marks, with the others
		// whole, and stacks the results. It serves where an op has no axis that could hold a batch.
		Name: "TwEach", Inputs: "inputs:list(Tin)", Outputs: "outputs:list(Tout)",
		Sequence: "steps", Required: ops.Attrs{"steps": []string{}, "stacked": []bool{}, "Tout": []tensor.DType{}},
		Shape: shape, Kernel: kernel, Axes: axes, Slow: true,
	})
}

func stacked(c *ops.Call) []bool { return ops.Attr[[]bool](c.Attrs, "stacked") }

func shape(c *ops.Call) error {
	marks := stacked(c)
	if len(c.Sequenced) != 1 || c.Sequenced[0].Stateful || c.Sequenced[0].Kernel == nil {
		return status.Invalidf("takes one step, which has no effects")
	}
	if len(marks) != len(c.In) || !slices.Contains(marks, true) {
		return status.Invalidf("stacked must have an entry for each input, and mark one")
	}
	row, count := ops.Call{Op: c.Sequenced[0], In: slices.Clone(c.In)}, tensor.Unknown
	for i, in := range c.In {
		switch {
		case !tensor.Plain.Has(in.DType):
			return status.Errorf(status.DType, "the inputs must hold numbers")
		case !marks[i]:
		case len(in.Shape) == 0 || !in.Shape[:1].Compatible(tensor.Shape{count}):
			return status.Invalidf("input %d, of shape %v, lacks the rows of the others", i, in.Shape)
		default:
			row.In[i], count = ops.Spec{DType: in.DType, Shape: in.Shape[1:]}, max(count, in.Shape[0])
		}
	}
	if err := row.Infer(); err != nil {
		return err
	}
	if !slices.EqualFunc(row.Out, c.Out, func(a, b ops.Spec) bool { return a.DType == b.DType && tensor.Plain.Has(a.DType) }) {
		return status.Errorf(status.DType, "Tout must list the dtypes of the numbers that %s gives", row.Name)
	}
	for i, out := range row.Out {
		if out.Shape.HasRank() {
			c.Out[i].Shape = slices.Concat(tensor.Shape{count}, out.Shape)
		}
	}
	return nil
}

func axes(c *ops.Call) *ops.Axes {
	in := make([][]int, len(c.In))
	for i, marked := range stacked(c) {
		if marked {
			in[i] = []int{0}
		}
	}
	return &ops.Axes{In: in, Out: slices.Repeat([][]int{{0}}, len(c.Out))}
}

func kernel(c *ops.Call) error {
	bytes := 0
	for i, out := range c.Out {
		if !out.Shape.Known() {
			return status.Invalidf("the sizes of what %s gives depend on data", c.Sequenced[0].Name)
		}
		if _, err := c.Alloc(i); err != nil {
			return err
		}
		bytes += out.Bytes()
	}
	if bytes == 0 {
		return nil
	}
	const grainBytes = 32 << 10
	count := c.Out[0].Shape[0]
	var failure atomic.Pointer[error]
	parallel.For(count, max(grainBytes/(bytes/count), 1), func(lo, hi int) {
		for i := lo; i < hi && failure.Load() == nil; i++ {
			if err := runRow(c, i); err != nil {
				failure.CompareAndSwap(nil, &err)
			}
		}
	})
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}

func runRow(c *ops.Call, i int) error {
	if err := context.Cause(c.Context); err != nil {
		return err
	}
	args := slices.Clone(c.Args)
	for j, marked := range stacked(c) {
		if t := args[j]; marked {
			args[j] = t.View(t.DType(), t.Shape()[1:], len(t.Bytes())/t.Shape()[0]*i)
		} else {
			t.Retain()
		}
	}
	results, err := c.Sequenced[0].Apply(c.Context, args...)
	for j, t := range results {
		copy(c.Results[j].Bytes()[i*len(t.Bytes()):], t.Bytes())
	}
	tensor.ReleaseAll(results)
	return err
}
