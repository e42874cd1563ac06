package reduce

import (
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
	registerRuns("TwSumRuns", tensor.Numbers, adding, "TensorScatterAdd")
	registerRuns("TwMaxRuns", ordered, greatest, "TwScatterMax")
	registerRuns("TwMinRuns", ordered, least, "TwScatterMin")
}

func registerRuns(name string, dtypes tensor.DTypeSet, folderOf func(tensor.DType) *folder, scatter string) {
	ops.Register(ops.Def{
		Name: name, Inputs: "input:T, starts:int64", Outputs: "output:T", Types: map[string]tensor.DTypeSet{"T": dtypes},
		Shape: runsShape, Kernel: func(c *ops.Call) error { return foldRuns(c, folderOf) },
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

func foldRuns(c *ops.Call, folderOf func(tensor.DType) *folder) error {
	starts, rows := tensor.Data[int64](c.Args[1]), c.In[0].Shape[0]
	for _, start := range starts {
		if start < 0 || start >= int64(rows) {
			return status.Errorf(status.OutOfRange, "a run cannot start at %d, along an axis of size %d", start, rows)
		}
	}
	dtype := Accumulator(c.In[0].DType)
	return computeAs(c, dtype, dtype, func(out, x *tensor.Tensor) error {
		f, width, inner := folderOf(x.DType()), len(x.Bytes())/rows, x.Size()/rows
		var failure atomic.Pointer[error]
		parallel.For(len(starts), taskBytes/ceilDiv(len(x.Bytes()), len(starts)), func(lo, hi int) {
			for i := lo; i < hi; i++ {
				start, end := int(starts[i]), rows
				if i+1 < len(starts) {
					end = max(int(starts[i+1]), start+1)
				}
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
