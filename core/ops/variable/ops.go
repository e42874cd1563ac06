package variable

import (
	"sync"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// MarkOp is the op that sets a variable's remembered failure to that of its
// other inputs, or clears it if they have none.
const MarkOp = "TwMarkVariable"

func init() {
	ops.Register(ops.Def{
		Name: "VarHandleOp", Outputs: "resource:resource", Stateful: true,
		Defaults: ops.Attrs{"container": "", "shared_name": "", "shape": tensor.UnknownRank},
		Required: ops.Attrs{"dtype": tensor.Invalid},
		Shape:    handleShape,
		Kernel:   makeHandle,
	})
	ops.Register(ops.Def{
		Name: "ReadVariableOp", Inputs: "resource:resource", Outputs: "value:dtype", Stateful: true,
		Shape: func(c *ops.Call) error {
			if held := c.In[0].Holds; held != nil {
				c.Out[0].Shape = held.Shape
			}
			return checkHolds(c, c.Out[0])
		},
		Kernel: with(func(c *ops.Call, v *Variable) (err error) {
			c.Results[0], err = v.Read()
			return err
		}),
	})
	registerWrite("AssignVariableOp", tensor.Plain, ops.Overwrite, func(c *ops.Call, v *Variable) error {
		return v.Assign(c.Args[1])
	})
	registerWrite("AssignAddVariableOp", tensor.Numbers, ops.Update, updateBy("AddV2"))
	registerWrite("AssignSubVariableOp", tensor.Numbers, ops.Update, updateBy("Sub"))
	ops.Register(ops.Def{
		Name: "VarIsInitializedOp", Inputs: "resource:resource", Outputs: "is_initialized:bool", Stateful: true,
		Shape: func(c *ops.Call) error {
			c.Out[0].Shape = nil
			return nil
		},
		Kernel: with(func(c *ops.Call, v *Variable) error {
			c.Results[0] = tensor.Of(nil, v.HasValue())
			return nil
		}),
	})
	ops.Register(ops.Def{
		Name: "DestroyResourceOp", Inputs: "resource:resource", Defaults: ops.Attrs{"ignore_lookup_error": true},
		Stateful: true, Access: ops.Overwrite,
		Kernel: with(func(c *ops.Call, v *Variable) error {
			if !v.Clear() && !c.Attrs.Bool("ignore_lookup_error") {
				return status.Errorf(status.NotFound, "the variable has no value to destroy")
			}
			return nil
		}),
	})
	// Our reads never copy, so there is nothing to disable.
	ops.Register(ops.Def{
		Name: "DisableCopyOnRead", Inputs: "resource:resource", Stateful: true,
		Kernel: with(func(*ops.Call, *Variable) error { return nil }),
	})
	ops.Register(ops.Def{
		Name: MarkOp, Inputs: "resource:resource, causes:list(T)", Stateful: true, Access: ops.Overwrite,
		Kernel: func(*ops.Call) error { return nil },
	})
}

func handleShape(c *ops.Call) error {
	held := &ops.Spec{DType: c.Attrs.DType("dtype"), Shape: c.Attrs.Shape("shape")}
	if !tensor.Plain.Has(held.DType) {
		return status.Errorf(status.DType, "a variable cannot hold %v", held.DType)
	}
	c.Out[0].Shape, c.Out[0].Holds = nil, held
	return held.Shape.Check(held.DType)
}

func checkHolds(c *ops.Call, value ops.Spec) error {
	switch held := c.In[0].Holds; {
	case held == nil:
	case held.DType != value.DType:
		return status.Errorf(status.DType, "the variable holds %v, not %v", held.DType, value.DType)
	case !held.Shape.Compatible(value.Shape):
		return status.Invalidf("the variable has shape %v, not %v", held.Shape, value.Shape)
	}
	return nil
}

func registerWrite(name string, dtypes tensor.DTypeSet, access ops.Access, write func(*ops.Call, *Variable) error) {
	ops.Register(ops.Def{
		Name: name, Inputs: "resource:resource, value:dtype", Types: map[string]tensor.DTypeSet{"dtype": dtypes},
		Stateful: true, Access: access,
		Shape:  func(c *ops.Call) error { return checkHolds(c, c.In[1]) },
		Kernel: with(write),
	})
}

// with makes a kernel of a function of the first input's variable.
func with(use func(*ops.Call, *Variable) error) func(*ops.Call) error {
	return func(c *ops.Call) error {
		v, err := Of(c.Args[0])
		if err != nil {
			return err
		}
		return use(c, v)
	}
}

func updateBy(name string) func(*ops.Call, *Variable) error {
	bind := sync.OnceValues(func() (*ops.Op, error) { return ops.Bind(name, nil) })
	return func(c *ops.Call, v *Variable) error {
		op, err := bind()
		if err != nil {
			return err
		}
		return v.UpdateWith(c, op, c.Args[1])
	}
}

// TouchesNoElements reports whether op only makes, clears or asks about a variable, and so can run in any memory.
func TouchesNoElements(op *ops.Op) bool {
	return op.Name == "VarHandleOp" || op.Name == "VarIsInitializedOp" || op.Name == "DestroyResourceOp"
}
