// Package graph holds dataflow graphs, functions made of them, and the Builder
// that traces one. Package passes transforms them.
//
// Control flow has two forms. In the functional one, Call, If and While nodes
// refer to other functions. In the lowered one, which is TensorFlow's and the
// only one that runs, a Switch makes the output that it does not take dead,
// whatever depends on something dead is dead too, and a loop is a frame that
// values Enter and Exit.
package graph

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Value is one output of a node.
type Value struct {
	Node  *Node
	Index int
}

// Spec returns what is known of the value.
func (v Value) Spec() ops.Spec { return v.Node.Out[v.Index] }

// IsResource reports whether the value is a variable's handle.
func (v Value) IsResource() bool { return v.Node.Out[v.Index].DType == tensor.Resource }

// Specs returns what is known of each value.
func Specs(values []Value) []ops.Spec { return lists.Map(values, Value.Spec) }

// Whole is the Member of a Slot that is not part of a packed value.
const Whole = -1

// Slot names an argument or result of a call, or one member of a packed one.
type Slot struct{ Index, Member int }

// Result is a value that a graph returns.
type Result struct {
	Value
	Slot Slot
}

// Node is one op in a graph.
type Node struct {
	// ID is the node's index in its graph.
	ID   int
	Kind Kind
	Op   *ops.Op
	In   []Value
	// After lists the nodes that must finish first: the control edges.
	After []*Node
	Out   []ops.Spec
	// Callees holds a Call's function, an If's two branches, or a While's condition and body.
	Callees []*Function
	// Slot is an Arg's.
	Slot Slot

	// Name, Function and Site say where the node came from. Names may repeat.
	Name, Function string
	Site           int64

	// Scope is the partial device that was asked for, or device.Any.
	Scope device.Name
	// With, if it has a node, is a value whose device this node shares.
	With Value
	// Device is set by the placer, unless it sets Members: the devices of a composite one.
	Device  device.Name
	Members device.Set

	// Group, unless 0, is shared by the nodes that an accelerator runs as one program.
	Group int

	// Keep marks a node that must run although it is pure and may be unused.
	Keep bool
	// Conditional marks a node that was inlined from a branch or a loop.
	Conditional bool
	// Floating marks a node that is cheaper to repeat in each task that needs it than to send.
	Floating bool

	tracedBy *Builder
}

// NewNode returns a node that is neither scoped nor placed.
func NewNode(op *ops.Op, in []Value, out ...ops.Spec) *Node {
	return &Node{Kind: KindOf(op.Name), Op: op, Name: op.Name, In: in, Out: out, Scope: device.Any, Device: device.Any}
}

// Copy returns a node like n, whose edges can be changed without changing n's.
func (n *Node) Copy() *Node {
	twin := *n
	twin.In, twin.After, twin.tracedBy = slices.Clone(n.In), slices.Clone(n.After), nil
	return &twin
}

// Value returns the node's first output.
func (n *Node) Value() Value { return Value{Node: n} }

// Outputs returns all the node's outputs.
func (n *Node) Outputs() []Value {
	values := make([]Value, len(n.Out))
	for i := range values {
		values[i] = Value{n, i}
	}
	return values
}

// UsesVariable reports whether the node's kernel reads or writes a variable.
func (n *Node) UsesVariable() bool {
	return n.Kind == Compute && slices.ContainsFunc(n.In, Value.IsResource) && !n.passesHandles()
}

func (n *Node) passesHandles() bool {
	return !n.Op.Stateful && slices.ContainsFunc(n.Out, func(s ops.Spec) bool { return s.DType == tensor.Resource })
}

// Stateful reports whether the node must run, and run in order, even if nothing uses its outputs.
func (n *Node) Stateful() bool {
	for _, callee := range n.Callees {
		if callee.stateful {
			return true
		}
	}
	return n.Keep || n.Op.Stateful || n.UsesVariable()
}

// Fail returns err with the node's function, name, op, device and site.
func (n *Node) Fail(err error) error {
	where := ""
	if n.Device.Full() {
		where = n.Device.String()
	}
	return status.At(status.Prefixf(err, "in function %s, node %s", n.Function, n.Name), n.Op.Name, where, n.Site)
}

// Graph lists nodes so that each follows those it depends on. The one
// exception is the edge from a NextIteration back to its Merge.
type Graph struct {
	Nodes   []*Node
	Results []Result
}

// Add appends n and returns it.
func (g *Graph) Add(n *Node) *Node {
	n.ID = len(g.Nodes)
	g.Nodes = append(g.Nodes, n)
	return n
}

// SetNodes replaces the nodes and numbers them anew.
func (g *Graph) SetNodes(nodes []*Node) {
	g.Nodes = nodes
	for i, n := range nodes {
		n.ID = i
	}
}

// Args returns the Arg nodes in the graph's order.
func (g *Graph) Args() []*Node {
	var args []*Node
	for _, n := range g.Nodes {
		if n.Kind == Arg {
			args = append(args, n)
		}
	}
	return args
}

// Has reports whether some node is of the kind.
func (g *Graph) Has(kind Kind) bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool { return n.Kind == kind })
}

// Clone returns a copy whose nodes and edges can be changed without changing g's.
func (g *Graph) Clone() *Graph {
	twin := &Graph{Nodes: make([]*Node, len(g.Nodes)), Results: slices.Clone(g.Results)}
	for i, n := range g.Nodes {
		twin.Nodes[i] = n.Copy()
	}
	twin.Redirect(func(n *Node) *Node { return twin.Nodes[n.ID] })
	return twin
}

// Redirect makes every edge and result that starts at a node start at to(node).
func (g *Graph) Redirect(to func(*Node) *Node) {
	for _, n := range g.Nodes {
		n.Redirect(to)
	}
	for i := range g.Results {
		g.Results[i].Node = to(g.Results[i].Node)
	}
}

// Redirect makes each of n's edges that starts at a node start at to(node).
func (n *Node) Redirect(to func(*Node) *Node) {
	for i := range n.In {
		n.In[i].Node = to(n.In[i].Node)
	}
	for i := range n.After {
		n.After[i] = to(n.After[i])
	}
	if n.With.Node != nil {
		n.With.Node = to(n.With.Node)
	}
}

// Distinct sorts nodes of one graph by ID and drops repeats, in place.
func Distinct(nodes []*Node) []*Node {
	slices.SortFunc(nodes, func(a, b *Node) int { return a.ID - b.ID })
	return slices.Compact(nodes)
}
