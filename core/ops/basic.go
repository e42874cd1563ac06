package ops

import (
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The ops that the runtime itself inserts, and so cannot do without.
func init() {
	anyT := map[string]tensor.DTypeSet{"T": tensor.Any}
	Register(Def{Name: "NoOp", Kernel: func(*Call) error { return nil }})
	Register(Def{Name: "Identity", Inputs: "input:T", Outputs: "output:T", Types: anyT, Shape: PassShapes, Kernel: PassArgs})
	Register(Def{Name: "IdentityN", Inputs: "input:list(T)", Outputs: "output:list(T)", Shape: PassShapes, Kernel: PassArgs})
	Register(Def{Name: "StopGradient", Inputs: "input:T", Outputs: "output:T", Types: anyT, Shape: PassShapes, Kernel: PassArgs})
	// Run in place, these two also take a tensor whose last write failed.
	Register(Def{
		Name: "TwClearError", Inputs: "input:T", Outputs: "output:T", Access: Overwrite,
		Shape: PassShapes, Axes: Elementwise, Kernel: PassArgs, Decompose: Passes(0),
	})
	Register(Def{
		Name: "TwAssign", Inputs: "input:T, value:T", Outputs: "output:T", Access: Overwrite, Axes: Elementwise, Decompose: Passes(1),
		Shape: func(c *Call) error {
			c.Out[0].Shape = c.In[0].Shape
			if !c.In[0].Shape.Compatible(c.In[1].Shape) {
				return status.Invalidf("cannot store shape %v in shape %v", c.In[1].Shape, c.In[0].Shape)
			}
			return nil
		},
		Kernel: func(c *Call) error {
			c.Results[0] = c.Args[1].Retain()
			return nil
		},
	})
	Register(Def{
		Name: "Const", Outputs: "output:dtype", Types: map[string]tensor.DTypeSet{"dtype": tensor.Any},
		Required: Attrs{"value": (*tensor.Tensor)(nil)},
		Shape: func(c *Call) error {
			value := Attr[*tensor.Tensor](c.Attrs, "value")
			if value.DType() != c.Out[0].DType {
				return status.Invalidf("needs a %v tensor as its value attribute", c.Out[0].DType)
			}
			c.Out[0] = SpecOf(value)
			return nil
		},
		Kernel: func(c *Call) error {
			c.Results[0] = c.Out[0].Value.Retain()
			return nil
		},
	})
}

// PassShapes is the shape rule of ops that return their inputs.
func PassShapes(c *Call) error {
	for i := range c.Out {
		c.Out[i].Shape, c.Out[i].Holds = c.In[i].Shape, c.In[i].Holds
	}
	return nil
}

// PassArgs is the kernel of ops that return their inputs.
func PassArgs(c *Call) error {
	for i := range c.Results {
		c.Results[i] = c.Args[i].Retain()
	}
	return nil
}
