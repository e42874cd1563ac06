package variable

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The ops that run other ops on a variable's value, as one step among all its
// clients. String attributes name those ops, which take the other attributes.
const (
	// ReadPartOp gives read(value, args...).
	ReadPartOp = "TwReadVariablePart"
	// UpdateOp stores write(value, args...). If combine is set, the last of
	// args is first replaced by combine(read(value, the others...), itself),
	// which is computed in that argument's dtype.
	UpdateOp = "TwUpdateVariable"
)

func init() {
	const inputs = "resource:resource, args:list(Targs)"
	ops.Register(ops.Def{
		Name: ReadPartOp, Inputs: inputs, Outputs: "output:dtype", Stateful: true, Picks: true,
		Required: ops.Attrs{"read": ""}, Nests: []string{"read"},
		Shape: func(c *ops.Call) error {
			if c.In[0].Holds == nil {
				return nil
			}
			part, err := inferNested(c, "read", *c.In[0].Holds, c.In[1:]...)
			if err == nil && part.DType != c.Out[0].DType {
				return status.Errorf(status.DType, "the part is %v, not %v", part.DType, c.Out[0].DType)
			}
			c.Out[0].Shape = part.Shape
			return err
		},
		Kernel: with(func(c *ops.Call, v *Variable) error {
			return view(c, v, c.Attrs.Str("read"), c.Nested["read"].Given(), c.Args[1:]...)
		}),
		Decompose: func(b *ops.Builder, in []ops.Value) ops.Value {
			return nestedStep(b, "read", readStep(b, in[0]), in[1:]...)
		},
	})
	ops.Register(ops.Def{
		Name: UpdateOp, Inputs: inputs, Stateful: true, Access: ops.Update, Shape: checkUpdate, Kernel: with(update),
		Required: ops.Attrs{"dtype": tensor.Invalid, "write": ""}, Defaults: ops.Attrs{"read": "", "combine": ""},
		Nests: []string{"read", "combine", "write"}, Decompose: updateInSteps,
	})
}

func inferNested(c *ops.Call, attr string, first ops.Spec, others ...ops.Spec) (ops.Spec, error) {
	inner := ops.Call{Op: c.Nested[attr], In: append([]ops.Spec{first}, others...)}
	if err := inner.Infer(); err != nil {
		return ops.Spec{}, err
	}
	return inner.Out[0], nil
}

func checkUpdate(c *ops.Call) error {
	held, args := c.In[0].Holds, slices.Clone(c.In[1:])
	if len(args) == 0 || c.Nested["combine"] != nil && c.Nested["read"] == nil {
		return status.Invalidf("needs a value to store, and a read for its combine")
	}
	if held == nil {
		return nil
	}
	if last := len(args) - 1; c.Attrs.Str("combine") != "" {
		part, err := inferNested(c, "read", *held, args[:last]...)
		if err != nil {
			return err
		}
		part.DType = args[last].DType
		if args[last], err = inferNested(c, "combine", part, args[last]); err != nil {
			return err
		}
		args[last].DType = held.DType
	}
	next, err := inferNested(c, "write", *held, args...)
	if err != nil {
		return err
	}
	return checkHolds(c, next)
}

func update(c *ops.Call, v *Variable) error {
	return v.Update(func(value *tensor.Tensor) (*tensor.Tensor, error) {
		args := slices.Clone(c.Args[1:])
		if last := len(args) - 1; c.Attrs.Str("combine") != "" {
			var err error
			if args[last], err = combined(c, value, args[:last], args[last]); err != nil {
				return nil, err
			}
			defer args[last].Release()
		}
		return updated(c, c.Nested["write"], value, args)
	})
}

func combined(c *ops.Call, value *tensor.Tensor, index []*tensor.Tensor, operand *tensor.Tensor) (*tensor.Tensor, error) {
	part, err := ops.Apply(c.Context, c.Attrs.Str("read"), c.Nested["read"].Given(), append([]*tensor.Tensor{value.Retain()}, retained(index)...)...)
	if err == nil {
		part, err = cast(c, part, operand.DType())
	}
	if err == nil {
		part, err = ops.Apply(c.Context, c.Attrs.Str("combine"), c.Nested["combine"].Given(), part, operand.Retain())
	}
	if err != nil {
		return nil, err
	}
	return cast(c, part, value.DType())
}

// cast takes over t.
func cast(c *ops.Call, t *tensor.Tensor, dtype tensor.DType) (*tensor.Tensor, error) {
	if t.DType() == dtype {
		return t, nil
	}
	return ops.Apply(c.Context, "Cast", ops.Attrs{"DstT": dtype}, t)
}

func retained(tensors []*tensor.Tensor) []*tensor.Tensor {
	return lists.Map(tensors, (*tensor.Tensor).Retain)
}

func readStep(b *ops.Builder, resource ops.Value) ops.Value {
	return b.With("ReadVariableOp", ops.Attrs{"dtype": b.Of.Attrs.DType("dtype")}, resource)
}

func nestedStep(b *ops.Builder, attr string, first ops.Value, others ...ops.Value) ops.Value {
	return b.Add(b.Of.Nested[attr], append([]ops.Value{first}, others...)...)[0]
}

var atomicUpdates = map[string]string{"AddV2": "AssignAddVariableOp", "Sub": "AssignSubVariableOp"}

// updateInSteps is one step among this client's accesses. Only atomicUpdates are so among other clients' too.
func updateInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	value, args := readStep(b, in[0]), in[1:]
	if atomic, ok := atomicUpdates[b.Of.Attrs.Str("write")]; ok {
		b.All(atomic, nil, in[0], b.Op("BroadcastTo", args[0], b.Shape(value)))
		return ops.Value{}
	}
	if last := len(args) - 1; b.Of.Nested["combine"] != nil {
		part := b.Cast(nestedStep(b, "read", value, args[:last]...), args[last].DType)
		args[last] = b.Cast(nestedStep(b, "combine", part, args[last]), value.DType)
	}
	b.All("AssignVariableOp", nil, in[0], nestedStep(b, "write", value, args...))
	return ops.Value{}
}
