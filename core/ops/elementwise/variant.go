package elementwise

import (
	"context"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// summable is a variant that can be a gradient. Both methods give an owned tensor.
type summable interface {
	Zeros(context.Context) (*tensor.Tensor, error)
	Plus(context.Context, *tensor.Tensor) (*tensor.Tensor, error)
}

func andVariants(dtypes tensor.DTypeSet) map[string]tensor.DTypeSet {
	return map[string]tensor.DTypeSet{"T": dtypes | 1<<tensor.Variant}
}

// orVariant makes a kernel that leaves a variant, its first input, to another.
func orVariant(plain func(*ops.Call) error, other func(*ops.Call, summable) error) func(*ops.Call) error {
	return func(c *ops.Call) error {
		if c.Out[0].DType != tensor.Variant {
			return plain(c)
		}
		first, ok := c.Args[0].Object().(summable)
		if !ok {
			return status.Errorf(status.DType, "does not support this kind of variant")
		}
		return other(c, first)
	}
}

func zeroVariant(c *ops.Call, first summable) (err error) {
	c.Results[0], err = first.Zeros(c.Context)
	return err
}

func addVariants(c *ops.Call, sum summable) error {
	c.Results[0] = c.Args[0].Retain()
	for _, term := range c.Args[1:] {
		next, err := sum.Plus(c.Context, term)
		if err != nil {
			return err
		}
		c.Results[0].Release()
		c.Results[0], sum = next, next.Object().(summable)
	}
	return nil
}
