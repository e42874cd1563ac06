package random

import (
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// These ops take a stack of keys, as vmap has them, and give for each the very numbers that it gives alone.
func init() {
	// TwKeyCounters is StatelessRandomGetKeyCounter for each row of two seeds.
	ops.Register(ops.Def{
		Name: "TwKeyCounters", Inputs: "seeds:Tseed", Outputs: "key:uint64, counter:uint64",
		Types: arg.Indices("Tseed"), Shape: keyCountersShape, Kernel: keyCounter, Axes: ops.Stacked(1),
	})
	// TwDraws is the stateless op "draw" for each key, which has bounds of its own.
	ops.Register(ops.Def{
		Name: "TwDraws", Inputs: "shape:int64, " + keyed + ", bounds:N*dtype", Outputs: "output:dtype",
		Required: ops.Attrs{"draw": ""}, Nests: []string{"draw"}, Shape: drawsShape, Kernel: draws, Axes: byKeys,
	})
	// TwPermutations gives for each key the order in which StatelessShuffle puts n rows.
	ops.Register(ops.Def{
		Name: "TwPermutations", Inputs: "n:int64, " + keyed, Outputs: "rows:int64",
		Shape: permutationsShape, Kernel: permutations, Axes: byKeys,
	})
}

func byKeys(c *ops.Call) *ops.Axes {
	stack := ops.Labels(len(c.In[1].Shape) - 1)
	return &ops.Axes{In: [][]int{nil, stack, stack, nil, stack, stack}[:len(c.In)], Out: [][]int{stack}}
}

func keyCountersShape(c *ops.Call) error {
	seeds := c.In[0].Shape
	last := len(seeds) - 1
	if last < 0 || !seeds[last:].Compatible(tensor.Shape{2}) {
		return status.Invalidf("the seeds must have shape (..., 2), not %v", seeds)
	}
	c.Out[0].Shape, c.Out[1].Shape = arg.With(seeds, last, 1), arg.With(seeds, last, 2)
	return nil
}

// oneKey returns the shape of the stack, and the call's inputs for one of its keys.
func oneKey(c *ops.Call) (stack tensor.Shape, one []ops.Spec, err error) {
	stack, one = c.In[1].Shape[:max(len(c.In[1].Shape)-1, 0)], slices.Clone(c.In)
	for i, in := range c.In {
		if i == 0 || i == 3 {
			continue
		}
		if len(in.Shape) < len(stack) || !in.Shape[:len(stack)].Compatible(stack) {
			return nil, nil, status.Invalidf("input %d, of shape %v, does not suit a stack %v of keys", i, in.Shape, stack)
		}
		one[i] = ops.Spec{DType: in.DType, Shape: in.Shape[len(stack):]}
	}
	return stack, one, nil
}

func drawsShape(c *ops.Call) error {
	stack, one, err := oneKey(c)
	if err != nil {
		return err
	}
	shape, err := nestedShape(c, one)
	if err == nil && shape.HasRank() {
		c.Out[0].Shape = slices.Concat(stack, shape)
	}
	return err
}

func draws(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	count, draw := c.Args[1].Size(), distributions[c.Nested["draw"].Name]
	for i := 0; i < count && len(c.Args) > 4; i++ {
		if within := boundsOf(c.Args[4:], i); within.low >= within.high {
			return within.empty()
		}
	}
	size := out.Size() / count
	parallel.For(count, max(grain/(size+16), 1), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			own := out.View(out.DType(), tensor.Shape{size}, i*size*out.DType().Size())
			draw(own, keyedStream(c.Args, i), 0, boundsOf(c.Args[4:], i))
			own.Release()
		}
	})
	return nil
}

func permutationsShape(c *ops.Call) error {
	stack, one, err := oneKey(c)
	if err != nil {
		return err
	}
	n, known, err := arg.Int(c.In[0], "n")
	switch {
	case err != nil:
		return err
	case !known:
		n = tensor.Unknown
	case n < 0 || n > math.MaxUint32:
		return status.Invalidf("cannot shuffle %d rows", n)
	}
	c.Out[0].Shape = slices.Concat(stack, tensor.Shape{n})
	return checkKey(one)
}

func permutations(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	rows, n := tensor.Data[int](out), arg.At(c.Args[0], 0)
	parallel.For(len(rows)/n, max(grain/(n+16), 1), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			permute(rows[i*n:][:n], keyedStream(c.Args, i), n)
		}
	})
	return nil
}
