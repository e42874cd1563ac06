package variant

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	ops.Register(ops.Def{
		Name: "OptionalFromValue", Inputs: "components:list(Toutput_types)", Outputs: "optional:variant", Shape: scalars,
		Kernel: func(c *ops.Call) (err error) {
			v := &Value{Kind: Some, Items: c.Args}
			c.Results[0], err = v.mapped(func(i int) (*tensor.Tensor, error) { return c.Args[i].Keep() })
			return err
		},
	})
	ops.Register(ops.Def{
		Name: "OptionalNone", Outputs: "optional:variant", Shape: scalars,
		Kernel: func(c *ops.Call) (err error) {
			c.Results[0], err = Wrap(&Value{Kind: None})
			return err
		},
	})
	ops.Register(ops.Def{
		Name: "OptionalGetValue", Inputs: "optional:variant", Outputs: "components:list(output_types)",
		Defaults: ops.Attrs{"output_types": []tensor.DType{}, "output_shapes": []tensor.Shape{}}, Kernel: unwrap,
	})
}

func unwrap(c *ops.Call) error {
	v, err := of(c.Args[0], false)
	if err != nil {
		return err
	}
	if v.Kind == None || len(v.Items) != len(c.Out) {
		return status.Invalidf("the optional holds %d values, not %d", len(v.Items), len(c.Out))
	}
	for i, item := range v.Items {
		if item.DType() != c.Out[i].DType {
			return status.Errorf(status.DType, "the optional holds %v, not %v", item.DType(), c.Out[i].DType)
		}
		c.Results[i] = item.Retain()
	}
	return nil
}
