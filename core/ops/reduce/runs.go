package reduce

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// These are NumPy's reduceat along the first axis. A run goes from its start to
// the next one, or for the last to the end, and has at least one row.
func init() {
	registerRuns("TwSumRuns", tensor.Numbers, "TensorScatterAdd")
	registerRuns("TwMaxRuns", ordered, "TwScatterMax")
	registerRuns("TwMinRuns", ordered, "TwScatterMin")
	// TwRunsWithin is the op "fold" for a piece of an array on a mesh. The span is the piece's
	// first row and the whole's size. It gives what the piece has of each run that it meets.
	ops.Register(ops.Def{
		Name: "TwRunsWithin", Inputs: "piece:T, starts:int64, span:int64", Outputs: "output:T, runs:int64",
		Required: ops.Attrs{"fold": ""}, Nests: []string{"fold"}, Shape: runsWithinShape, Kernel: foldRunsWithin,
	})
}

// runFolders is by op.
var runFolders = map[string]func(tensor.DType) *folder{"TwSumRuns": adding, "TwMaxRuns": greatest, "TwMinRuns": least}

func registerRuns(name string, dtypes tensor.DTypeSet, scatter string) {
	ops.Register(ops.Def{
		Name: name, Inputs: "input:T, starts:int64", Outputs: "output:T", Types: map[string]tensor.DTypeSet{"T": dtypes},
		Shape: runsShape, Kernel: foldRuns, Axes: func(c *ops.Call) *ops.Axes { return ops.Along(c, 0) },
		// It scatters the rest of each run into the run's first row.
		Decompose: func(b *ops.Builder, in []ops.Value) ops.Value {
			x, zero, rows := b.Cast(in[0], Accumulator(in[0].DType)), b.Int(0), b.Size(in[0], 0)
			starts := b.Where(b.Op("Less", in[1], zero), rows, b.Op("Minimum", in[1], rows)) // GatherV2 refuses that
			ends := b.Op("Slice", b.Op("PadV2", starts, b.Op("Reshape", b.Ints(0, 1), b.Ints(1, 2)), rows), b.Ints(1), b.Ints(-1))
			seconds := b.Op("AddV2", starts, b.Int(1))
			counts := b.Op("Maximum", b.Op("Sub", ends, seconds), zero)
			runs, shifts := b.Op("TwRepeatIndices", counts), b.Op("Sub", seconds, b.With("Cumsum", ops.Attrs{"exclusive": true}, counts, zero))
			rest := b.Op("GatherV2", x, b.Op("AddV2", b.Range(b.Size(runs, 0)), b.Op("GatherV2", shifts, runs, zero)), zero)
			return b.Cast(b.Op(scatter, b.Op("GatherV2", x, starts, zero), b.Op("ExpandDims", runs, b.Int(1)), rest), in[0].DType)
		},
	})
}

func runsShape(c *ops.Call) error {
	x, starts := c.In[0].Shape, c.In[1].Shape
	if len(x) == 0 || len(starts) != 1 {
		return status.Invalidf("needs rows and a vector of starts, not shapes %v and %v", x, starts)
	}
	c.Out[0].Shape = slices.Concat(starts, x[1:])
	return nil
}

// run gives the rows of run i, which must lie along an axis of that size.
func run(starts []int, i, size int) (start, end int, err error) {
	if start, end = starts[i], size; start < 0 || start >= size {
		return 0, 0, status.Errorf(status.OutOfRange, "a run cannot start at %d, along an axis of size %d", start, size)
	}
	if i+1 < len(starts) {
		end = max(starts[i+1], start+1)
	}
	return start, end, nil
}

func foldRuns(c *ops.Call) error {
	starts, rows := tensor.Data[int](c.Args[1]), c.In[0].Shape[0]
	for i := range starts {
		if _, _, err := run(starts, i, rows); err != nil {
			return err
		}
	}
	return foldRanges(c, runFolders[c.Name], func(i int) (start, end int) {
		start, end, _ = run(starts, i, rows)
		return start, end
	})
}

func runsWithinShape(c *ops.Call) error {
	if fold := c.Attrs.Str("fold"); runFolders[fold] == nil || !c.In[2].Shape.Compatible(tensor.Shape{2}) {
		return status.Invalidf("cannot fold runs by %q within a span of shape %v", fold, c.In[2].Shape)
	}
	if err := cmp.Or(runsShape(c), (&ops.Call{Op: c.Nested["fold"], In: c.In[:2]}).Infer()); err != nil {
		return err
	}
	c.Out[0].Shape[0], c.Out[1].Shape = tensor.Unknown, tensor.Shape{tensor.Unknown, 1}
	return nil
}

func foldRunsWithin(c *ops.Call) error {
	starts, span := tensor.Data[int](c.Args[1]), tensor.Data[int](c.Args[2])
	first := min(max(span[0], 0), span[1])
	within := func(i int) (start, end int, err error) {
		start, end, err = run(starts, i, span[1])
		return max(start, first) - first, min(max(end, first)-first, c.In[0].Shape[0]), err
	}
	var met []int64
	for i := range starts {
		start, end, err := within(i)
		if err != nil {
			return err
		}
		if start < end {
			met = append(met, int64(i))
		}
	}
	runs, err := c.AllocShape(1, tensor.Shape{len(met), 1})
	if err != nil {
		return err
	}
	copy(tensor.Data[int64](runs), met)
	c.Out[0].Shape[0] = len(met)
	return foldRanges(c, runFolders[c.Attrs.Str("fold")], func(i int) (start, end int) {
		start, end, _ = within(int(met[i]))
		return start, end
	})
}

// foldRanges folds a range of the rows of the first input into each row of the first output.
func foldRanges(c *ops.Call, folderOf func(tensor.DType) *folder, rangeOf func(i int) (start, end int)) error {
	dtype, rows, count := Accumulator(c.In[0].DType), c.In[0].Shape[0], c.Out[0].Shape[0]
	return computeAs(c, dtype, dtype, func(out, x *tensor.Tensor) error {
		f, width, inner := folderOf(x.DType()), len(x.Bytes())/rows, x.Size()/rows
		var failure atomic.Pointer[error]
		parallel.For(count, taskBytes/ceilDiv(len(x.Bytes()), count), func(lo, hi int) {
			for i := lo; i < hi; i++ {
				start, end := rangeOf(i)
				if err := f.fold(out.Bytes()[i*width:][:width], x.Bytes()[start*width:end*width], extent{1, end - start, inner}); err != nil {
					failure.Store(new(err))
				}
			}
		})
		if err := failure.Load(); err != nil {
			return *err
		}
		return nil
	})
}
