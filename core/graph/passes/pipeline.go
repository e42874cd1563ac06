// Package passes turns a function into one graph per task. Every pass is a
// function of its arguments alone, and takes time linear in the graph.
package passes

import (
	"fmt"
	"slices"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/status"
)

// Partitioning is the name of the pass that splits the graph.
const Partitioning = "partition"

// Pass is an optimisation. It changes the graph that it is given, which is
// thrown away if it fails, panics or leaves the graph malformed.
type Pass struct {
	Name string
	Run  func(*graph.Graph) error
}

func infallible(name string, run func(*graph.Graph)) Pass {
	return Pass{name, func(g *graph.Graph) error { run(g); return nil }}
}

// Optimizations lists passes by when they run.
type Optimizations struct {
	BeforePlacement, AfterPlacement []Pass
	// AfterPartitioning is left out for the tasks that lack FusedOps.
	AfterPartitioning []Pass
}

// Standard returns the optimisations that run unless others are asked for.
func Standard() *Optimizations {
	prune := infallible("prune", Prune)
	return &Optimizations{
		BeforePlacement: []Pass{prune},
		AfterPlacement:  []Pass{infallible("fold constants", Fold), infallible("merge common subexpressions", MergeCommon), prune},
		AfterPartitioning: []Pass{
			infallible("skip identities", SkipIdentities), {"fuse products", FuseProducts},
			infallible("join epilogues", JoinEpilogues), {"fuse elementwise ops", Fuse},
		},
	}
}

// Config says how to plan one function.
type Config struct {
	Placement
	// Outputs, unless nil, has a device for each result. device.Any leaves one where it is made.
	Outputs []device.Name
	// Incarnations holds those of the devices, which transfers name.
	Incarnations map[device.Name]uint64
	// Capabilities is by task. One that is not listed has device.Builtin.
	Capabilities map[device.Name]device.Capabilities
	// Optimizations is Standard() if nil.
	Optimizations *Optimizations
	// Observe, unless nil, sees the graph after each pass. task is device.Any until it is partitioned.
	Observe func(pass string, task device.Name, g *graph.Graph)
}

// Plan is a function in parts.
type Plan struct {
	Parts     []Part
	Transfers []Transfer
	// Warnings tells of optimisations that failed.
	Warnings []string
}

type pipeline struct {
	*Config
	function string
	task     device.Name
	graph    *graph.Graph
	frames   *graph.Frames
	plan     Plan
}

// MakePlan inlines, places, optimises and partitions f.
func MakePlan(f *graph.Function, config *Config) (plan *Plan, err error) {
	defer status.Recover(&err)
	if len(config.Inputs) != len(f.Args) {
		return nil, status.Invalidf("function %s takes %d arguments, not %d", f.Name, len(f.Args), len(config.Inputs))
	}
	if n := len(f.Graph.Results); config.Outputs != nil && len(config.Outputs) != n {
		return nil, status.Invalidf("function %s has %d results, but %d output devices were given", f.Name, n, len(config.Outputs))
	}
	p := pipeline{Config: config, function: f.Name, task: device.Any}
	optimizations := config.Optimizations
	if optimizations == nil {
		optimizations = Standard()
	}
	if err := p.require("inline", func() (err error) { return p.inline(f) }); err != nil {
		return nil, err
	}
	p.optimize(optimizations.BeforePlacement)
	if err := p.require("place", p.place); err != nil {
		return nil, err
	}
	p.optimize(optimizations.AfterPlacement)
	if err := p.require("expand", func() error { Expand(p.graph); Localize(p.graph); return nil }); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(p.graph.Nodes, onAccelerator) {
		p.optimize([]Pass{{"group for accelerators", Group}})
	}
	if err := p.partition(optimizations.AfterPartitioning); err != nil {
		return nil, err
	}
	return &p.plan, nil
}

func (p *pipeline) require(name string, run func() error) (err error) {
	if err = run(); err == nil {
		p.frames, err = graph.Verify(p.graph)
	}
	if err == nil && p.Observe != nil {
		p.Observe(name, p.task, p.graph)
	}
	return err
}

func (p *pipeline) optimize(passes []Pass) {
	for _, pass := range passes {
		before, frames := p.graph, p.frames
		p.graph = before.Clone()
		if err := p.try(pass); err != nil {
			p.graph, p.frames = before, frames
			p.plan.Warnings = append(p.plan.Warnings,
				fmt.Sprintf("function %s runs without the pass %q, which failed: %v", p.function, pass.Name, err))
		}
	}
}

func (p *pipeline) try(pass Pass) (err error) {
	defer status.Recover(&err)
	return p.require(pass.Name, func() error { return pass.Run(p.graph) })
}

func (p *pipeline) inline(f *graph.Function) (err error) {
	if p.graph, err = Inline(f); err != nil {
		return err
	}
	for i := range p.graph.Results {
		if r := &p.graph.Results[i]; p.moved(i) {
			move := derived(graph.Forward("Identity", nil, r.Value), r.Node)
			move.Name, move.Scope = fmt.Sprintf("result_%d", i), p.Outputs[i]
			r.Value = p.graph.Add(move).Value()
		}
	}
	return nil
}

// moved reports whether a result has an output device. A variable stays where it is.
func (p *pipeline) moved(result int) bool {
	return p.Outputs != nil && p.Outputs[result] != device.Any && !p.graph.Results[result].IsResource()
}

func (p *pipeline) place() error {
	if err := Place(p.graph, p.frames, &p.Placement); err != nil {
		return err
	}
	for i, r := range p.graph.Results {
		if p.moved(i) && r.Node.Kind == graph.Identity && r.Node.In[0].Node.Members != nil {
			return r.Node.Fail(status.Invalidf("a packed result cannot have an output device"))
		}
	}
	return nil
}

func (p *pipeline) partition(optimizations []Pass) (err error) {
	if p.plan.Parts, p.plan.Transfers, err = Partition(p.graph, p.frames, p.Incarnations); err != nil {
		return err
	}
	for i, part := range p.plan.Parts {
		p.task, p.graph = part.Task, part.Graph
		can, listed := p.Capabilities[part.Task]
		if !listed {
			can = device.Builtin
		}
		if err := p.require(Partitioning, func() error { return p.checkSupported(part.Graph, can) }); err != nil {
			return err
		}
		if can.FusedOps && !slices.ContainsFunc(p.graph.Nodes, onAccelerator) { // whose compiler fuses
			p.optimize(optimizations)
		}
		p.plan.Parts[i].Graph = p.graph
	}
	return nil
}

// checkSupported refuses what a task is known to be unable to run.
func (p *pipeline) checkSupported(g *graph.Graph, can device.Capabilities) error {
	for _, n := range g.Nodes {
		switch name := n.Op.Name; {
		case !can.ForeignOps && n.Foreign():
			return n.Fail(status.Errorf(status.Unimplemented, "Tensorwire has no op named %q", name))
		case p.Pinned: // the caller is itself a worker, which can be pulled from
		case !can.ReceivesFromClient && n.Kind == graph.Recv && n.Op.Attrs.Str("send_device") == device.Client.String():
			return n.Fail(status.Errorf(status.Unimplemented,
				"worker %v cannot receive a value from the client in mid-function; compute it on a worker or pass it as an argument", p.task))
		}
	}
	return nil
}
