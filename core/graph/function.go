package graph

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
)

const (
	// MaxNodes bounds a function's nodes once all its calls are inlined.
	MaxNodes = 1 << 20
	// MaxDepth bounds the nesting of calls, branches and loops.
	MaxDepth = 128
)

// Function is a graph that can be called. It is immutable and safe to share.
type Function struct {
	// Name is unique within a library.
	Name  string
	Graph *Graph
	// Args holds the Arg nodes by position.
	Args []*Node
	// Uses says, by position, what the function does with its variable arguments.
	Uses    []Use
	Effects Effects

	stateful    bool
	size, depth int
}

// Effects sums up what a function and its callees do besides giving results.
type Effects struct {
	// Writes says that an op is there for its effect alone, as a write to a variable or a file is.
	Writes bool
	// Draws says that a second run may give other random numbers.
	Draws bool
}

func (e *Effects) add(other Effects) { *e = Effects{e.Writes || other.Writes, e.Draws || other.Draws} }

// Use sums up the accesses to one variable.
type Use struct {
	Used bool
	// Access is Overwrite only if the variable is certainly assigned before anything else.
	Access ops.Access
}

func (u *Use) add(access ops.Access, certain bool) {
	switch {
	case !u.Used && (certain || access != ops.Overwrite):
		u.Access = access
	case access != ops.Read && u.Access != ops.Overwrite:
		u.Access = ops.Update
	}
	u.Used = true
}

// NewFunction takes over g, whose Arg nodes must come in the order of their positions.
func NewFunction(name string, g *Graph) (*Function, error) {
	f := &Function{Name: name, Graph: g, Args: g.Args(), Uses: g.Uses(), size: 1, depth: 1}
	for _, n := range g.Nodes {
		f.stateful = f.stateful || n.Stateful()
		f.size += n.Weight()
		f.Effects.add(Effects{n.Kind == Compute && len(n.Out) == 0, n.Op.Draws})
		for _, callee := range n.Callees {
			f.Effects.add(callee.Effects)
			f.size += callee.size
			f.depth = max(f.depth, callee.depth+1)
		}
	}
	if f.size > MaxNodes {
		return nil, TooLarge(name)
	}
	if f.depth > MaxDepth {
		return nil, TooDeep(name)
	}
	return f, nil
}

// Weight is what n counts towards MaxNodes: one for each output, and more if it has very many edges.
func (n *Node) Weight() int { return max(len(n.Out), 1) + (len(n.In)+len(n.After))/8 }

// TooLarge is the error for a function beyond MaxNodes.
func TooLarge(function string) error {
	return status.Errorf(status.ResourceExhausted,
		"function %s has more than %d nodes with its calls inlined; use while_loop instead of unrolling", function, MaxNodes)
}

// TooDeep is the error for a function beyond MaxDepth.
func TooDeep(function string) error {
	return status.Invalidf("function %s nests calls, branches and loops more than %d deep, or calls itself", function, MaxDepth)
}

// Stateful reports whether the function holds a stateful node.
func (f *Function) Stateful() bool { return f.stateful }

// Returned gives the position of the argument that result i is, looking
// through identities, or -1 if it is something else.
func (f *Function) Returned(i int) int {
	n := f.Graph.Results[i].Node
	for n.Kind == Identity && len(n.After) == 0 && !n.scoped() {
		n = n.In[0].Node
	}
	if n.Kind != Arg {
		return -1
	}
	return n.Slot.Index
}

func (n *Node) scoped() bool { return n.Scope != device.Any && !n.Value().IsResource() }

// Operands returns the inputs that a node hands to its callees.
func (n *Node) Operands() []Value {
	if n.Kind == If {
		return n.In[1:]
	}
	return n.In
}

// accesses calls visit for each variable that n reads or writes, and tells whether it is certain to.
func (n *Node) accesses(visit func(handle Value, access ops.Access, certain bool)) {
	if n.UsesVariable() {
		access := n.Op.Access
		if n.Foreign() {
			access = ops.Update
		}
		for _, v := range n.In {
			if v.IsResource() {
				visit(v, access, !n.Conditional)
			}
		}
	}
	for _, callee := range n.Callees {
		for i, use := range callee.Uses {
			if use.Used {
				visit(n.Operands()[i], use.Access, n.Kind == Call)
			}
		}
	}
}

// Uses says what the graph does with each of g.Args().
func (g *Graph) Uses() []Use {
	var uses []Use
	origins := map[Value][]int{} // the arguments that a handle may be
	for _, n := range g.Nodes {
		n.accesses(func(handle Value, access ops.Access, certain bool) {
			from := origins[handle]
			for _, arg := range from {
				// One member of a packed variable stands for only a part of it.
				uses[arg].add(access, certain && len(from) == 1 && handle.Node.Kind != Member)
			}
		})
		if n.Kind == Arg {
			if n.Value().IsResource() {
				origins[n.Value()] = []int{len(uses)}
			}
			uses = append(uses, Use{})
			continue
		}
		for i := range n.Out {
			if out := (Value{n, i}); out.IsResource() {
				var from []int
				for _, v := range n.Sources(i) {
					from = append(from, origins[v]...)
				}
				slices.Sort(from)
				origins[out] = slices.Compact(from)
			}
		}
	}
	return uses
}

// Sources returns the inputs that output i may be, if that output is a variable's handle.
func (n *Node) Sources(i int) []Value {
	if n.Kind == While || n.Op.Name == "IdentityN" {
		return n.In[i : i+1]
	}
	return n.In
}
