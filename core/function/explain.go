package function

import (
	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/graph/passes"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Explanation is the plan of a function, for people.
type Explanation struct {
	Function string
	// Components maps a device's name to the ops that it runs, in order, before any are fused.
	Components map[string][]string
	Transfers  []Transfer
	Changes    []LayoutChange
	// Programs counts, by an accelerator's name, what it compiles, and HostOps lists what it cannot.
	Programs map[string]int
	HostOps  []HostOp
	// Stages holds the graph as traced and after each pass.
	Stages []Stage
	// Parts holds each task's graph as it runs.
	Parts    []Stage
	Warnings []string
}

// Transfer is a value that goes from one device to another.
type Transfer struct {
	// Node and Op are those that make the value.
	Node  string
	Op    string
	From  string
	To    string
	Shape tensor.Shape
	DType string
	// Bytes counts an unknown size as 1.
	Bytes int
	// Control is set if only the news that the node has run is sent.
	Control bool
	// InLoop is set if it is sent in every iteration.
	InLoop bool
}

// LayoutChange is the transfers of one kind that an op on a mesh needs.
type LayoutChange struct {
	Kind, Op string
	Bytes    int
	Site     int64
	InLoop   bool
}

// Stage is a graph at one point of its way.
type Stage struct {
	// Pass is the one that has just run, or "trace".
	Pass string
	// Task is set once the graph is in parts.
	Task string
	graph.Listing
}

// Explain plans f as Instantiate does, but registers nothing.
func Explain(f *graph.Function, options Options) (*Explanation, error) {
	config, err := options.config()
	if err != nil {
		return nil, err
	}
	e := &Explanation{
		Function: f.Name, Components: map[string][]string{}, Programs: map[string]int{},
		Stages: []Stage{{Pass: "trace", Listing: graph.List(f.Graph)}},
	}
	config.Observe = func(pass string, task device.Name, g *graph.Graph) {
		e.Stages = append(e.Stages, Stage{pass, task.String(), graph.List(g)})
		for _, n := range g.Nodes {
			if pass == passes.Partitioning {
				e.Components[n.Device.String()] = append(e.Components[n.Device.String()], n.Op.Name)
			}
		}
	}
	plan, err := passes.MakePlan(f, config)
	if err != nil {
		return nil, err
	}
	for _, part := range plan.Parts {
		e.Parts = append(e.Parts, Stage{"final", part.Task.String(), graph.List(part.Graph)})
		if !config.Capabilities[part.Task].ForeignOps { // or else its accelerators have kernels of their own
			e.addPrograms(part.Graph)
		}
	}
	for _, t := range plan.Transfers {
		e.Transfers = append(e.Transfers, Transfer{
			Node: t.Source.Name, Op: t.Source.Op.Name, From: t.From.String(), To: t.To.String(),
			Shape: t.Spec.Shape, DType: t.Spec.DType.String(), Bytes: t.Spec.Bytes(), Control: t.Control, InLoop: t.InLoop,
		})
	}
	e.Warnings = append(e.Warnings, plan.Warnings...)
	return e, nil
}
