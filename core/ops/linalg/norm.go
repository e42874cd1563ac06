package linalg

import (
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// EuclideanNorm is the root of a sum of squares. Unlike TensorFlow's, it neither overflows nor
// underflows where its result does not.
func init() {
	ops.Register(ops.Def{
		Name: "EuclideanNorm", Inputs: "input:T, reduction_indices:Tidx", Outputs: "output:T",
		Types:    map[string]tensor.DTypeSet{"T": 1<<tensor.Float32 | 1<<tensor.Float64, "Tidx": tensor.Indices},
		Defaults: ops.Attrs{"keep_dims": false},
		Shape:    func(c *ops.Call) error { return ops.Lookup("Sum").Shape(c) },
		Axes:     func(c *ops.Call) *ops.Axes { return ops.Lookup("Mean").Axes(c) }, // whose parts do not combine either
		Kernel:   euclideanNorm,
	})
}

func euclideanNorm(c *ops.Call) error {
	if c.Args[0].DType() == tensor.Float32 {
		return normAs[float32](c, 0x1p-40, 0x1p90)
	}
	return normAs[float64](c, 0x1p-450, 0x1p600)
}

// normAs first squares the elements as they are. A norm that then is infinite, or is below small,
// where squares may have lost digits, is computed again with the elements scaled by a power of two.
func normAs[T float32 | float64](c *ops.Call, small, scale T) (err error) {
	if c.Results[0], err = plainNorm(c, c.Args[0].Retain()); err != nil {
		return err
	}
	norms := tensor.Data[T](c.Results[0])
	again := func(factor T, wrong func(T) bool) error {
		if !slices.ContainsFunc(norms, wrong) {
			return nil
		}
		scaled, err := ops.Apply(c.Context, "Mul", nil, c.Args[0].Retain(), tensor.Of(nil, factor))
		if err != nil {
			return err
		}
		better, err := plainNorm(c, scaled)
		if err != nil {
			return err
		}
		defer better.Release()
		for i, norm := range tensor.Data[T](better) {
			if wrong(norms[i]) {
				norms[i] = norm / factor
			}
		}
		return nil
	}
	if err := again(scale, func(norm T) bool { return norm < small }); err != nil {
		return err
	}
	return again(1/scale, func(norm T) bool { return math.IsInf(float64(norm), 1) })
}

// plainNorm takes over x.
func plainNorm(c *ops.Call, x *tensor.Tensor) (*tensor.Tensor, error) {
	kept := slices.Clone(x.Shape())
	axes, _ := c.In[1].Ints()
	for _, axis := range axes {
		kept[(axis+len(kept))%len(kept)] = 1
	}
	origin, err := tensor.Zeros(x.DType(), kept)
	if err != nil {
		x.Release()
		return nil, err
	}
	x, err = ops.Apply(c.Context, "TwSquaredDeviations", ops.Attrs{"keep_dims": c.Attrs.Bool("keep_dims")}, x, c.Args[1].Retain(), origin)
	if err != nil {
		return nil, err
	}
	return ops.Apply(c.Context, "Sqrt", nil, x)
}
