package graph

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
)

// Listing is a snapshot of a graph, for people.
type Listing struct {
	Nodes   []ListedNode
	Results [][2]int
}

// ListedNode refers to nodes by their position, and to values by node and output.
type ListedNode struct {
	Name     string
	Op       string
	Function string
	// Device is the scope until the node is placed, and lists the members of a composite device.
	Device string
	Inputs [][2]int
	After  []int
	// Outputs has text such as "float32(2, None)".
	Outputs []string
	// Detail names a transfer's edge, an Enter's loop, an argument's position or the callees.
	Detail string
	Site   int64
}

// List takes a snapshot of g.
func List(g *Graph) Listing {
	return Listing{Nodes: lists.Map(g.Nodes, (*Node).listed), Results: lists.Map(g.Results, Result.listed)}
}

func (v Value) listed() [2]int { return [2]int{v.Node.ID, v.Index} }

func (n *Node) listed() ListedNode {
	return ListedNode{
		Name: n.Name, Op: n.Op.Name, Function: n.Function, Site: n.Site, Detail: n.detail(),
		Device:  cmp.Or(n.Members.String(), n.Device.String(), n.Scope.String()),
		Inputs:  lists.Map(n.In, Value.listed),
		After:   lists.Map(n.After, func(before *Node) int { return before.ID }),
		Outputs: lists.Map(n.Out, describe),
	}
}

func describe(spec ops.Spec) string {
	if spec.Holds != nil {
		return "variable " + describe(*spec.Holds)
	}
	return spec.DType.String() + spec.Shape.String()
}

func (n *Node) detail() string {
	switch {
	case n.Kind == Arg && n.Slot.Member == Whole:
		return fmt.Sprint(n.Slot.Index)
	case n.Kind == Arg:
		return fmt.Sprintf("%d.%d", n.Slot.Index, n.Slot.Member)
	case n.Kind == Enter:
		return n.Op.Attrs.Str("frame_name")
	case n.Kind == Send || n.Kind == Recv:
		return n.Op.Attrs.Str("tensor_name")
	}
	return strings.Join(lists.Map(n.Callees, func(callee *Function) string { return callee.Name }), ", ")
}

// String writes a line for each node, and one for the results.
func (l Listing) String() string {
	var text strings.Builder
	values := func(list [][2]int) string {
		words := make([]string, len(list))
		for i, v := range list {
			if words[i] = fmt.Sprint("%", v[0]); v[1] > 0 {
				words[i] += fmt.Sprint(":", v[1])
			}
		}
		return strings.Join(words, ", ")
	}
	for i, n := range l.Nodes {
		fmt.Fprintf(&text, "%%%d = %s", i, n.Op)
		if n.Detail != "" {
			fmt.Fprintf(&text, "[%s]", n.Detail)
		}
		fmt.Fprintf(&text, "(%s)", values(n.Inputs))
		for _, before := range n.After {
			fmt.Fprintf(&text, " ^%d", before)
		}
		if n.Device != "" {
			text.WriteString(" on " + n.Device)
		}
		text.WriteByte('\n')
	}
	return text.String() + strings.TrimSpace("return "+values(l.Results)) + "\n"
}
