package accel

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// structurer makes a program of a group of a lowered graph's nodes.
type structurer struct {
	*Program
	places     graph.Places
	slotOf     map[graph.Value]slot
	blocks     map[*graph.Region]*block
	constructs map[*graph.Construct]*step
	// carried gives the place of each loop's Merge among what its loop carries, by its NextIteration.
	carried map[*graph.Node]int
	// position is that of a step's last node. A construct has all that it needs by then.
	position map[*step]int
}

// newProgram returns the program that computes results from args. The nodes use nothing else but constants.
func newProgram(d *Device, nodes []*graph.Node, args, results []graph.Value) (_ *Program, err error) {
	defer status.Recover(&err)
	s := structurer{
		Program: &Program{device: d, root: &block{}, constants: map[slot]*tensor.Tensor{}, uploaded: map[slot]*tensor.Tensor{}},
		places:  status.Must(graph.FindPlaces(nodes)), slotOf: map[graph.Value]slot{}, blocks: map[*graph.Region]*block{},
		constructs: map[*graph.Construct]*step{}, carried: map[*graph.Node]int{}, position: map[*step]int{},
	}
	s.blocks[nil], s.root.takes = s.root, lists.Map(args, s.newSlot)
	for i, n := range nodes {
		s.add(n, i)
	}
	s.root.results = lists.Map(results, s.slot)
	for c, each := range s.constructs {
		s.block(c.Outer).steps = append(s.block(c.Outer).steps, each)
	}
	for _, b := range s.blocks {
		slices.SortFunc(b.steps, func(x, y *step) int { return s.position[x] - s.position[y] })
	}
	s.root.prepare()
	return s.Program, nil
}

func (s *structurer) newSlot(v graph.Value) slot {
	s.slotOf[v] = slot(s.slots)
	s.slots++
	return s.slotOf[v]
}

func (s *structurer) slot(v graph.Value) slot {
	if _, known := s.slotOf[v]; !known {
		if v.Node.Kind != graph.Const {
			panic(status.Convert(v.Node.Fail(status.Invalidf("gives a value that an accelerator's program cannot use"))))
		}
		s.constants[s.newSlot(v)] = ops.Attr[*tensor.Tensor](v.Node.Op.Attrs, "value")
	}
	return s.slotOf[v]
}

func (s *structurer) block(r *graph.Region) *block {
	if s.blocks[r] == nil {
		s.blocks[r] = &block{}
	}
	return s.blocks[r]
}

func (s *structurer) construct(c *graph.Construct) *step {
	if s.constructs[c] == nil {
		first := c.Sides[0]
		if c.Test != nil {
			first = c.Test
		}
		s.constructs[c] = &step{loops: c.Test != nil, blocks: []*block{s.block(first), s.block(c.Sides[1])}}
	}
	return s.constructs[c]
}

func (s *structurer) add(n *graph.Node, position int) {
	place := s.places[n]
	for in := place.In; in != nil; in = in.Parent() {
		s.position[s.construct(in.Of)] = position
	}
	if place.Forms != nil {
		s.position[s.construct(place.Forms)] = position
	}
	switch n.Kind {
	case graph.Const, graph.NoOp:
	case graph.Compute:
		each := &step{op: n.Op, node: n, in: lists.Map(n.In, s.slot), out: lists.Map(n.Outputs(), s.newSlot)}
		s.block(place.In).steps, s.position[each] = append(s.block(place.In).steps, each), position
	case graph.Merge:
		s.merge(n, s.construct(place.Forms))
	case graph.NextIteration:
		if i, carried := s.carried[n]; carried {
			s.construct(place.In.Of).blocks[1].results[i] = s.slot(n.In[0])
		}
	case graph.Identity, graph.Enter, graph.Exit, graph.LoopCond, graph.Switch:
		for _, out := range n.Outputs() {
			s.slotOf[out] = s.slot(n.In[0])
		}
		if n.Kind == graph.LoopCond {
			s.block(place.In).results = []slot{s.slot(n.In[0])}
		} else if n.Kind == graph.Switch && place.Forms.Test == nil {
			s.construct(place.Forms).in = []slot{s.slot(n.In[1])}
		}
	default:
		panic(status.Convert(n.Fail(status.Invalidf("cannot be part of an accelerator's program"))))
	}
}

// merge adds a result to a branch, or a value to those that a loop carries. A variable's handle needs neither.
func (s *structurer) merge(n *graph.Node, to *step) {
	first := s.slot(n.In[0])
	switch {
	case n.Value().IsResource() && (to.loops || first == s.slot(n.In[1])):
		s.slotOf[n.Value()] = first
		return
	case to.loops:
		s.carried[n.BackEdge()], to.in = len(to.in), append(to.in, first)
	default:
		to.blocks[0].results = append(to.blocks[0].results, s.slot(n.In[1]))
	}
	to.out, to.blocks[1].results = append(to.out, s.newSlot(n.Value())), append(to.blocks[1].results, first)
	if to.loops {
		to.blocks[1].takes = to.out
	}
}
