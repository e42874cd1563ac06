package order

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TwInterp joins values at rising knots by straight lines, which are level beyond the ends, and reads them at x.
//
// TwInterpPart does so for a stretch of the knots. It keeps what was found for an x that is NaN, or
// before the stretch unless that is the "first", or from its last knot on unless it is the "last".
func init() {
	ops.Register(ops.Def{
		Name: "TwInterp", Inputs: "x:float64, knots:float64, values:float64", Outputs: "output:float64",
		Shape: interpShape, Kernel: interp, Axes: interpAxes, Decompose: interpInSteps,
	})
	ops.Register(ops.Def{
		Name: "TwInterpPart", Inputs: "found:float64, x:float64, knots:float64, values:float64", Outputs: "output:float64",
		Defaults: ops.Attrs{"first": false, "last": false},
		Shape:    interpShape, Kernel: interp, Axes: interpAxes,
	})
}

func interpShape(c *ops.Call) error {
	x, knots, values := c.In[len(c.In)-3].Shape, c.In[len(c.In)-2].Shape, c.In[len(c.In)-1].Shape
	if len(knots) != 1 || !knots.Compatible(values) || knots[0] == 0 || values[0] == 0 {
		return status.Invalidf("cannot use knots of shape %v with values of shape %v", knots, values)
	}
	if !c.In[0].Shape.Compatible(x) {
		return status.Invalidf("results of shape %v do not suit positions of shape %v", c.In[0].Shape, x)
	}
	return ops.SameShape(c)
}

func interpAxes(c *ops.Call) *ops.Axes {
	labels := ops.Labels(len(c.In[0].Shape))
	return &ops.Axes{In: [][]int{labels, labels}[:len(c.In)-2], Out: [][]int{labels}}
}

func interp(c *ops.Call) error {
	result, err := c.Reuse(0, 0)
	if err != nil {
		return err
	}
	args, whole := c.Args[len(c.Args)-3:], c.Name == "TwInterp"
	xs, knots, values := tensor.Data[float64](args[0]), tensor.Data[float64](args[1]), tensor.Data[float64](args[2])
	out, found := tensor.Data[float64](result), tensor.Data[float64](c.Args[0])
	first, last := whole || c.Attrs.Bool("first"), whole || c.Attrs.Bool("last")
	searchMany(as[uint64](knots), as[uint64](xs), codecOf[uint64](tensor.Float64, ascending), true, func(start int, _, places []uint64) {
		for i, place := range places {
			switch at, next := start+i, int(place); {
			case math.IsNaN(xs[at]), next == 0 && !first, next == len(knots) && !last:
				out[at] = found[at]
			case next == 0:
				out[at] = values[0]
			case next == len(knots) || xs[at] == knots[next-1]:
				out[at] = values[next-1]
			default:
				out[at] = between(xs[at], knots[next-1], knots[next], values[next-1], values[next])
			}
		}
	})
	return nil
}

// between measures from the other end where infinities make a NaN, as NumPy does.
func between(x, x0, x1, y0, y1 float64) float64 {
	slope := (y1 - y0) / (x1 - x0)
	y := float64(slope*(x-x0)) + y0
	if math.IsNaN(y) {
		if y = float64(slope*(x-x1)) + y1; math.IsNaN(y) && y0 == y1 {
			return y0
		}
	}
	return y
}

func interpInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	x, knots, values := in[0], in[1], in[2]
	row := func(v ops.Value) ops.Value { return b.Op("Reshape", SortKeys(b, v), b.Ints(1, -1)) }
	next := b.Op("Reshape", b.With("UpperBound", ops.Attrs{"out_type": tensor.Int64}, row(knots), row(x)), b.Shape(x))
	lo, hi := b.Op("Maximum", b.Op("Sub", next, b.Int(1)), b.Int(0)), b.Op("Minimum", next, b.Op("Sub", b.Size(knots, 0), b.Int(1)))
	pick := func(table, at ops.Value) ops.Value { return b.Op("GatherV2", table, at, b.Int(0)) }
	x0, x1, y0, y1 := pick(knots, lo), pick(knots, hi), pick(values, lo), pick(values, hi)
	// Beyond the ends, nothing may be NaN even where it is not picked, since that would reach a gradient.
	level := b.Op("Equal", lo, hi)
	slope := b.Op("RealDiv", b.Op("Sub", y1, y0), b.Where(level, b.Like(x, 1), b.Op("Sub", x1, x0)))
	from := func(knot, value ops.Value) ops.Value {
		return b.Op("AddV2", b.Op("Mul", slope, b.Where(level, b.Like(x, 0), b.Op("Sub", x, knot))), value)
	}
	forwards, backwards := from(x0, y0), from(x1, y1)
	backwards = b.Where(b.Op("LogicalAnd", b.Op("IsNan", backwards), b.Op("Equal", y0, y1)), y0, backwards)
	held := b.Op("LogicalOr", level, b.Op("LogicalAnd", b.Op("Equal", x, x0), b.Op("IsNan", forwards)))
	return b.Where(b.Op("IsNan", x), x, b.Where(held, y0, b.Where(b.Op("IsNan", forwards), backwards, forwards)))
}
