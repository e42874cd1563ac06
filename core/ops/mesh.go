package ops

import "github.com/tensorwire/tensorwire/core/tensor"

const (
	// AfterOp gives its first input once the others exist, and fails if one of them does.
	AfterOp = "TwAfter"
	// ShardOp gives its input in another layout. "axes" holds for each axis of
	// the mesh the axis that it splits, or Whole.
	ShardOp = "TwShard"
	// VariableLikeOp makes a variable, with no value yet, that is laid out like its input on a mesh.
	VariableLikeOp = "TwVariableLike"
	// OriginAttr, for an op that has it, is where the first input starts in the array that it is a piece of.
	OriginAttr = "_origin"
)

func init() {
	first := func(c *Call) error {
		c.Results[0] = c.Args[0].Retain()
		return nil
	}
	Register(Def{
		Name: AfterOp, Inputs: "input:T, others:list(Tothers)", Outputs: "output:T", Access: Update,
		Shape: SameShape, Kernel: first,
		Decompose: func(b *Builder, in []Value) Value { return b.Op("IdentityN", in...) },
	})
	Register(Def{
		Name: ShardOp, Inputs: "input:T", Outputs: "output:T", Required: Attrs{"axes": []int64{}},
		Shape: SameShape, Kernel: first, Decompose: Passes(0),
	})
	Register(Def{
		Name: VariableLikeOp, Inputs: "input:T", Outputs: "resource:resource", Stateful: true,
		Defaults: Attrs{"shared_name": ""},
		Shape: func(c *Call) error {
			c.Out[0] = Spec{DType: tensor.Resource, Holds: &Spec{DType: c.In[0].DType, Shape: c.In[0].Shape}}
			return nil
		},
	})
}
