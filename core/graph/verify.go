package graph

import (
	"github.com/tensorwire/tensorwire/core/status"
)

// Frame is a loop of a lowered graph, or the graph's top level.
type Frame struct {
	// Index is the position in Frames.All.
	Index  int
	Name   string
	Parent *Frame
	// Cond is the loop's LoopCond, if this graph holds it.
	Cond *Node

	depth int
}

// Frames says where the nodes of a lowered graph belong.
type Frames struct {
	// All starts with the top level, and lists parents before children.
	All []*Frame
	// In and Out give, by node ID, the frame of a node's inputs and of its
	// outputs. They differ only for Enter and Exit.
	In, Out []*Frame
}

// Verify checks that g is well formed, and finds its frames.
func Verify(g *Graph) (*Frames, error) {
	for i, n := range g.Nodes {
		if n.ID != i {
			return nil, n.Fail(status.Invalidf("is numbered %d at position %d", n.ID, i))
		}
	}
	for _, n := range g.Nodes {
		if err := g.checkEdges(n); err != nil {
			return nil, n.Fail(err)
		}
	}
	for _, r := range g.Results {
		if !g.holds(r.Value) {
			return nil, status.Invalidf("result %d is not a value of the graph", r.Slot.Index)
		}
	}
	return findFrames(g)
}

func (g *Graph) contains(n *Node) bool { return n != nil && n.ID < len(g.Nodes) && g.Nodes[n.ID] == n }

func (g *Graph) holds(v Value) bool {
	return g.contains(v.Node) && v.Index >= 0 && v.Index < len(v.Node.Out)
}

func (g *Graph) checkEdges(n *Node) error {
	if err := CheckArity(n.Kind, len(n.In)); err != nil {
		return err
	}
	for i, v := range n.In {
		switch {
		case !g.holds(v):
			return status.Invalidf("input %d is not a value of the graph", i)
		case v.Node.Kind == NextIteration && n.Kind != Merge:
			return status.Invalidf("input %d is a NextIteration, which may only feed a Merge", i)
		case v.Node.Kind != NextIteration && v.Node.ID >= n.ID:
			return status.Invalidf("input %d does not come before the node", i)
		}
	}
	for _, before := range n.After {
		if !g.contains(before) || before.ID >= n.ID || before.Kind == NextIteration {
			return status.Invalidf("has a control edge from a node that does not come before it")
		}
	}
	if n.With.Node != nil && !g.contains(n.With.Node) {
		return status.Invalidf("is colocated with a node that is not in the graph")
	}
	return nil
}

// CheckArity refuses a number of inputs that no node of the kind has.
func CheckArity(kind Kind, inputs int) error {
	ok := true
	switch kind {
	case Const, NoOp, Arg, Recv:
		ok = inputs == 0
	case Identity, Member, Enter, Exit, LoopCond, NextIteration, Send:
		ok = inputs == 1
	case Switch:
		ok = inputs == 2
	case Merge, Pack, If:
		ok = inputs > 0
	case Compute, Call, While:
	}
	if !ok {
		return status.Invalidf("cannot take %d inputs", inputs)
	}
	return nil
}

func findFrames(g *Graph) (*Frames, error) {
	top := &Frame{}
	frames := &Frames{All: []*Frame{top}, In: make([]*Frame, len(g.Nodes)), Out: make([]*Frame, len(g.Nodes))}
	type child struct {
		parent *Frame
		name   string
	}
	children := map[child]*Frame{}
	for _, n := range g.Nodes {
		in := frames.ofInputs(n)
		if in == nil {
			return nil, n.Fail(status.Invalidf("has inputs from different loops"))
		}
		out := in
		switch {
		case n.Kind == Enter:
			key := child{in, n.Op.Attrs.Str("frame_name")}
			if out = children[key]; out == nil {
				out = &Frame{Index: len(frames.All), Name: key.name, Parent: in, depth: in.depth + 1}
				children[key] = out
				frames.All = append(frames.All, out)
			}
			if out.depth > MaxDepth {
				return nil, TooDeep(n.Function)
			}
		case in == top && (n.Kind == Exit || n.Kind == NextIteration):
			return nil, n.Fail(status.Invalidf("is outside any loop"))
		case n.Kind == Exit:
			out = in.Parent
		case n.Kind == LoopCond:
			in.Cond = n
		}
		frames.In[n.ID], frames.Out[n.ID] = in, out
	}
	return frames, frames.checkEnds(g)
}

// ofInputs returns the one frame that n's forward edges come from, or nil if there are several.
func (f *Frames) ofInputs(n *Node) *Frame {
	frame, seen := f.All[0], false
	agrees := func(source *Node) bool {
		if !seen {
			frame, seen = f.Out[source.ID], true
		}
		return frame == f.Out[source.ID]
	}
	for _, v := range n.In {
		if v.Node.Kind != NextIteration && !agrees(v.Node) {
			return nil
		}
	}
	for _, before := range n.After {
		if !agrees(before) {
			return nil
		}
	}
	return frame
}

func (f *Frames) checkEnds(g *Graph) error {
	for _, n := range g.Nodes {
		for _, v := range n.In {
			if f.Out[v.Node.ID] != f.In[n.ID] {
				return n.Fail(status.Invalidf("is fed by the NextIteration of another loop"))
			}
		}
	}
	for _, r := range g.Results {
		if f.Out[r.Node.ID] != f.All[0] {
			return r.Node.Fail(status.Invalidf("is returned from inside a loop"))
		}
	}
	return nil
}
