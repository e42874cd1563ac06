package linalg

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/blas/sgemm"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// AffineOp is BatchMatMulV2 plus a bias, which has a number for each column. That is added
// while the sums are in registers, and before they are rounded.
const AffineOp = "TwAffine"

// AffineTypes holds the dtypes that it takes.
const AffineTypes = 1<<tensor.Float32 | tensor.Halves

func init() {
	ops.Register(ops.Def{
		Name: AffineOp, Inputs: "x:T, y:T, bias:T", Outputs: "output:T", Types: map[string]tensor.DTypeSet{"T": AffineTypes},
		Defaults: ops.Attrs{"adj_x": false, "adj_y": false}, Shape: affineShape, Axes: affineAxes, Kernel: affine,
		Decompose: func(b *ops.Builder, in []ops.Value) ops.Value {
			return b.Op("AddV2", b.With("BatchMatMulV2", ops.Lookup("BatchMatMulV2").Pick(b.Of.Attrs), in[0], in[1]), in[2])
		},
	})
}

func affineShape(c *ops.Call) error {
	if err := productShape(c, c.Attrs.Bool("adj_x"), c.Attrs.Bool("adj_y")); err != nil {
		return err
	}
	if out, bias := c.Out[0].Shape, c.In[2].Shape; len(bias) != 1 || differ(bias[0], out[len(out)-1]) {
		return status.Invalidf("a product of shape %v needs a bias for each column, not shape %v", out, bias)
	}
	return nil
}

func affineAxes(c *ops.Call) *ops.Axes {
	axes := productAxes("adj_x", "adj_y")(c)
	// Parts of a sum would each add the bias.
	for _, labels := range axes.In {
		for i, label := range labels {
			if label == len(axes.Out[0]) {
				labels[i] = ops.Whole
			}
		}
	}
	axes.In, axes.Combine = append(axes.In, []int{len(axes.Out[0]) - 1}), ""
	return axes
}

func affine(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	x, y, bias := c.Args[0], c.Args[1], c.Args[2]
	if x.Size() == 0 {
		for row := out.Bytes(); len(row) > 0; {
			row = row[copy(row, bias.Bytes()):]
		}
		return nil
	}
	if bias.DType() != tensor.Float32 {
		if bias, err = tensor.New(tensor.Float32, bias.Shape()); err != nil {
			return err
		}
		defer bias.Release()
		sgemm.Widen(out.DType(), tensor.Data[float32](bias), c.Args[2].Bytes())
	}
	flipped := adjointForm(out.DType())
	return multiply(c.Context, x, y, out, form(c, "adj_x", flipped), form(c, "adj_y", flipped), tensor.Data[float32](bias))
}
