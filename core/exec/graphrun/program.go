// Package graphrun runs a lowered graph within one process.
//
// A run has no goroutine of its own. Whichever goroutine starts it or brings it
// news becomes its driver, unless it has one already, and runs what is ready
// without locks, transfers first and the rest in the program's order. Small ops
// run right there. For a larger one it steps down, or, if other steps could use
// the time, starts a goroutine. A driver that was only borrowed runs no large
// op, and hands over to a new one after a short while.
//
// A loop makes its iterations one at a time, so a node has at most one
// activation in flight, and all of a run's state is in flat arrays.
package graphrun

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Program is a graph prepared for running. It is safe to run concurrently.
type Program struct {
	steps   []step     // grouped by frame
	initial []progress // by step
	frames  []frame
	args    []int32
	roots   []int32
	results []graph.Result
	inputs  int32 // the slots of all steps' inputs, which those of the results follow
	// transfers is set if a step sends or receives.
	transfers bool
	// brief says of each step whether its kernel was so the last time.
	brief []atomic.Bool
	idle  sync.Pool
}

// step is a node with its edges turned around.
type step struct {
	node   *graph.Node
	kind   graph.Kind
	device string
	// The inputs wait in slots[first:end].
	first, end int32
	// frame is the one that the step runs in, and inner the one that an Enter feeds.
	frame, inner int32
	outputs      [][]target
	controls     []int32
	invariant    bool
	edge         *rendezvous.Edge
	constant     *tensor.Tensor
}

// target is a use of a value. That of a result has no step.
type target struct{ step, slot int32 }

const noStep = -1

// progress is what a step has received in the present iteration.
type progress struct {
	// waiting counts the edges yet to arrive. For a Merge, its data edges count as one.
	waiting int32
	// candidates counts a Merge's data edges that may still be the live one.
	candidates int32
	// chosen is the input that a Merge passes on.
	chosen int32
	dead   bool
	// exited is set once an Exit has passed its value on.
	exited bool
}

type frame struct {
	parent             int32
	nameHash           uint64
	firstStep, endStep int32
	firstSlot, endSlot int32
	enters             int
	exits              []int32
}

// Compile prepares g, which must not change afterwards.
func Compile(g *graph.Graph) (*Program, error) {
	frames, err := graph.Verify(g)
	if err != nil {
		return nil, err
	}
	p := &Program{frames: make([]frame, len(frames.All)), results: g.Results, brief: make([]atomic.Bool, len(g.Nodes))}
	for i, f := range frames.All[1:] {
		p.frames[i+1] = frame{parent: int32(f.Parent.Index), nameHash: hashName(f.Name)}
	}
	nodes := slices.Clone(g.Nodes)
	slices.SortStableFunc(nodes, func(a, b *graph.Node) int { return cmp.Compare(frames.In[a.ID].Index, frames.In[b.ID].Index) })
	index := make([]int32, len(nodes))
	p.steps, p.initial = make([]step, 0, len(nodes)), make([]progress, 0, len(nodes))
	for i, n := range nodes {
		index[n.ID] = int32(i)
		if err := p.addStep(n, frames); err != nil {
			return nil, n.Fail(err)
		}
	}
	p.connect(index)
	return p, nil
}

func (p *Program) addStep(n *graph.Node, frames *graph.Frames) error {
	i := int32(len(p.steps))
	s := step{
		node: n, kind: n.Kind, first: p.inputs, end: p.inputs + int32(len(n.In)), invariant: n.Invariant(),
		frame: int32(frames.In[n.ID].Index), inner: int32(frames.Out[n.ID].Index), outputs: make([][]target, len(n.Out)),
	}
	start := progress{waiting: int32(len(n.In) + len(n.After))}
	home := &p.frames[s.frame]
	switch n.Kind {
	case graph.Compute:
		if n.Op.Kernel == nil {
			return status.Errorf(status.Unimplemented, "Tensorwire has no op named %q", n.Op.Name)
		}
		if i > 0 && p.steps[i-1].device != "" && p.steps[i-1].node.Device == n.Device {
			s.device = p.steps[i-1].device
		} else {
			s.device = n.Device.String()
		}
	case graph.Call, graph.If, graph.While, graph.Member, graph.Pack:
		return status.Invalidf("must be lowered before it can run")
	case graph.Const:
		s.constant = ops.Attr[*tensor.Tensor](n.Op.Attrs, "value")
	case graph.Arg:
		p.args = append(p.args, i)
	case graph.Enter:
		p.frames[s.inner].enters++
	case graph.Exit:
		home.exits = append(home.exits, i)
	case graph.Merge:
		start = progress{waiting: int32(len(n.After) + 1), candidates: int32(len(n.In))}
		if n.BackEdge() != nil {
			start.candidates = 1 // the Enter in the first iteration, and the NextIteration in the others
		}
	case graph.Send, graph.Recv:
		attrs := n.Op.Attrs
		p.transfers = true
		s.edge = &rendezvous.Edge{
			Key:  rendezvous.Key{Name: attrs.Str("tensor_name")},
			From: attrs.Str("send_device"), To: attrs.Str("recv_device"),
			Incarnation: uint64(ops.Attr[int64](attrs, "send_device_incarnation")),
		}
	}
	if home.endStep == 0 {
		home.firstStep, home.firstSlot = i, s.first
	}
	home.endStep, home.endSlot, p.inputs = i+1, s.end, s.end
	p.steps, p.initial = append(p.steps, s), append(p.initial, start)
	return nil
}

// connect fills in the steps' users. Ready transfers are taken last in, first out, so each list has early nodes late.
func (p *Program) connect(index []int32) {
	for i := int32(len(p.steps)) - 1; i >= 0; i-- {
		s := &p.steps[i]
		for k, v := range s.node.In {
			uses := &p.steps[index[v.Node.ID]].outputs[v.Index]
			*uses = append(*uses, target{i, s.first + int32(k)})
		}
		for _, before := range s.node.After {
			source := &p.steps[index[before.ID]]
			source.controls = append(source.controls, i)
		}
		if p.initial[i].waiting == 0 && s.kind != graph.Arg {
			p.roots = append(p.roots, i)
		}
	}
	for k, r := range p.results {
		uses := &p.steps[index[r.Node.ID]].outputs[r.Index]
		*uses = append(*uses, target{noStep, p.inputs + int32(k)})
	}
}
