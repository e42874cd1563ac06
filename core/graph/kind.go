package graph

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Kind tells the ops that the runtime understands from those that it only runs.
type Kind uint8

// The kinds. Those from Call to Pack are gone before a graph runs.
const (
	Compute Kind = iota // any op with a kernel that is not listed here
	Const
	Identity
	NoOp
	Arg
	Call
	If
	While
	Member // one member of a packed value
	Pack
	Enter
	Exit
	Merge
	Switch
	LoopCond
	NextIteration
	Send
	Recv
)

var kinds = map[string]Kind{
	"Const": Const, "Identity": Identity, "NoOp": NoOp, "_Arg": Arg,
	"PartitionedCall": Call, "StatefulPartitionedCall": Call,
	"If": If, "StatelessIf": If, "While": While, "StatelessWhile": While,
	"TwPackedMember": Member, "TwPackMembers": Pack,
	"Enter": Enter, "Exit": Exit, "Merge": Merge, "Switch": Switch, "LoopCond": LoopCond, "NextIteration": NextIteration,
	"_Send": Send, "_HostSend": Send, "_Recv": Recv, "_HostRecv": Recv,
}

var structuralDefs = func() map[string]*ops.Def {
	defs := make(map[string]*ops.Def, len(kinds))
	for name, kind := range kinds {
		defs[name] = &ops.Def{Name: name, Stateful: kind == Send || kind == Recv}
	}
	return defs
}()

// KindOf returns the kind of the op with that name.
func KindOf(op string) Kind { return kinds[op] }

// Structural returns an op whose kind is not Compute. It has no shape rule or kernel.
func Structural(name string, attrs ops.Attrs) *ops.Op {
	return &ops.Op{Def: structuralDefs[name], Attrs: attrs}
}

// NewConst returns a node that gives value, which must be tensor.Collected.
func NewConst(value *tensor.Tensor) *Node {
	return NewNode(Structural("Const", ops.Attrs{"dtype": value.DType(), "value": value}), nil, ops.SpecOf(value))
}

// Forward returns a node of the named structural op that passes v on.
func Forward(name string, attrs ops.Attrs, v Value) *Node {
	return NewNode(Structural(name, attrs), []Value{v}, v.Spec())
}

// NewSwitch returns a node whose output 1 is v if pred holds, and whose output 0 is v if not.
func NewSwitch(v, pred Value) *Node {
	return NewNode(Structural("Switch", nil), []Value{v, pred}, v.Spec(), v.Spec())
}

// NewMerge returns a node that gives whichever input is live, and its index.
func NewMerge(spec ops.Spec, in ...Value) *Node {
	return NewNode(Structural("Merge", nil), in, spec, ops.Spec{DType: tensor.Int32})
}

// NewEnter returns a node that takes v into a frame: into every iteration if
// invariant, and otherwise into the first.
func NewEnter(frame string, invariant bool, v Value) *Node {
	// Program order within a loop relies on each task taking the iterations one at a time.
	return Forward("Enter", ops.Attrs{"frame_name": frame, "is_constant": invariant, "parallel_iterations": int64(1)}, v)
}

// Invariant reports whether n is an Enter whose value every iteration sees.
func (n *Node) Invariant() bool { return n.Kind == Enter && n.Op.Attrs.Bool("is_constant") }

// BackEdge returns the NextIteration that feeds n, if n is a loop's Merge.
func (n *Node) BackEdge() *Node {
	if n.Kind == Merge {
		for _, v := range n.In {
			if v.Node.Kind == NextIteration {
				return v.Node
			}
		}
	}
	return nil
}

// Foreign reports whether only some other runtime has the node's op.
func (n *Node) Foreign() bool { return n.Kind == Compute && n.Op.IsForeign() }
