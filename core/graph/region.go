package graph

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/status"
)

// Construct is an If or a While, as found again in a lowered graph.
type Construct struct {
	// Outer is the region that it is in.
	Outer *Region
	// Test holds a loop's condition, and is nil for a branch.
	Test *Region
	// Sides holds what runs if the condition is false and if it is true. A loop's body is the second.
	Sides [2]*Region
}

// Region is a set of nodes that are live together. The top level is nil.
type Region struct {
	Of *Construct
}

// Parent returns the region whose values r sees.
func (r *Region) Parent() *Region {
	if r.Of.Test != nil && r != r.Of.Test {
		return r.Of.Test
	}
	return r.Of.Outer
}

func (r *Region) within(outer *Region) bool {
	for ; r != nil && r != outer; r = r.Parent() {
	}
	return r == outer
}

func newConstruct(outer *Region, loops bool) *Construct {
	c := &Construct{Outer: outer}
	if c.Sides = [2]*Region{{c}, {c}}; loops {
		c.Test = &Region{c}
	}
	return c
}

// Place says where a node is among the constructs.
type Place struct {
	// In is the region in which its results are live. For a Switch, they are so in its construct's sides.
	In *Region
	// Forms is set for an Enter, Exit, Merge or Switch.
	Forms *Construct
}

// Places holds the places of some nodes. Any other is at the top level.
type Places map[*Node]Place

func (p Places) of(v Value) *Region {
	if place := p[v.Node]; v.Node.Kind != Switch || place.Forms == nil {
		return place.In
	}
	return p[v.Node].Forms.Sides[v.Index]
}

// FindPlaces finds the constructs that Inline has lowered, among nodes that are in a graph's order and hold whole ones.
func FindPlaces(nodes []*Node) (Places, error) {
	places := make(Places, len(nodes))
	// A loop is known by its frame. The copies of a branch's Switch in several tasks share their op.
	constructs := map[any]*Construct{}
	for _, n := range nodes {
		var sources []*Region
		for _, v := range n.In {
			if v.Node.Kind != NextIteration {
				sources = append(sources, places.of(v))
			}
		}
		if n.Kind == Merge && n.BackEdge() == nil {
			if len(sources) != 2 || sources[0] == nil || !slices.Equal(sources, []*Region{sources[0].Of.Sides[1], sources[0].Of.Sides[0]}) {
				return nil, irregular(n)
			}
			places[n] = Place{sources[0].Of.Outer, sources[0].Of}
			continue
		}
		for _, before := range n.After {
			sources = append(sources, places[before].In)
		}
		var in *Region
		for _, source := range sources {
			if source.within(in) {
				in = source
			} else if !in.within(source) {
				return nil, irregular(n)
			}
		}
		place, ok := placeIn(n, in, constructs)
		if places[n] = place; !ok {
			return nil, irregular(n)
		}
	}
	return places, nil
}

func irregular(n *Node) error {
	return n.Fail(status.Errorf(status.Unimplemented, "is not part of a plain branch or loop"))
}

// placeIn places a node whose innermost input is from the given region.
func placeIn(n *Node, in *Region, constructs map[any]*Construct) (Place, bool) {
	switch {
	case n.Kind == Enter:
		frame := n.Op.Attrs.Str("frame_name")
		if constructs[frame] == nil {
			constructs[frame] = newConstruct(in, true)
		}
		// Only a carried value is sure to come from the region that the loop is in.
		if loop := constructs[frame]; !n.Invariant() && in.within(loop.Test) {
			return Place{}, false
		} else if !n.Invariant() {
			loop.Outer = in
		}
		return Place{constructs[frame].Test, constructs[frame]}, true
	case n.Kind == Switch && n.In[1].Node.Kind != LoopCond:
		if constructs[n.Op] == nil {
			constructs[n.Op] = newConstruct(in, false)
		}
		return Place{in, constructs[n.Op]}, true
	case n.Kind != Switch && n.Kind != Merge && n.Kind != Exit:
		return Place{In: in}, true
	case in == nil || in.Of.Test == nil:
		return Place{}, false
	case n.Kind == Exit:
		return Place{in.Of.Outer, in.Of}, true
	}
	return Place{in, in.Of}, true
}
