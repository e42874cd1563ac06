package function

import (
	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/graph/passes"
)

// Explanation is the plan of a function, for people. It marshals to JSON.
type Explanation struct {
	Function string `json:"function"`
	// Components maps a device's name to the ops that it runs, in order, before any are fused.
	Components map[string][]string `json:"components"`
	Transfers  []Transfer          `json:"transfers"`
	// Stages holds the graph as traced and after each pass.
	Stages []Stage `json:"stages"`
	// Parts holds each task's graph as it runs.
	Parts    []Stage  `json:"parts"`
	Warnings []string `json:"warnings"`
}

// Transfer is a value that goes from one device to another.
type Transfer struct {
	// Node and Op are those that make the value.
	Node string `json:"node"`
	Op   string `json:"op"`
	From string `json:"from"`
	To   string `json:"to"`
	// Shape has -1 for an unknown size, and is null if the rank is unknown.
	Shape []int  `json:"shape"`
	DType string `json:"dtype"`
	// Bytes counts an unknown size as 1.
	Bytes int `json:"bytes"`
	// Control is set if only the news that the node has run is sent.
	Control bool `json:"control"`
	// InLoop is set if it is sent in every iteration.
	InLoop bool `json:"in_loop"`
}

// Stage is a graph at one point of its way.
type Stage struct {
	// Pass is the one that has just run, or "trace".
	Pass string `json:"pass"`
	// Task is set once the graph is in parts.
	Task string `json:"task,omitempty"`
	graph.Listing
}

// Explain plans f as Instantiate does, but registers nothing.
func Explain(f *graph.Function, options Options) (*Explanation, error) {
	config, err := options.config()
	if err != nil {
		return nil, err
	}
	e := &Explanation{
		Function: f.Name, Components: map[string][]string{}, Stages: []Stage{{Pass: "trace", Listing: graph.List(f.Graph)}},
		Transfers: []Transfer{}, Parts: []Stage{}, Warnings: []string{},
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
	}
	for _, t := range plan.Transfers {
		transfer := Transfer{
			Node: t.Source.Name, Op: t.Source.Op.Name, From: t.From.String(), To: t.To.String(),
			DType: t.Spec.DType.String(), Bytes: t.Spec.Bytes(), Control: t.Control, InLoop: t.InLoop,
		}
		if t.Spec.Shape.HasRank() {
			transfer.Shape = append([]int{}, t.Spec.Shape...)
		}
		e.Transfers = append(e.Transfers, transfer)
	}
	e.Warnings = append(e.Warnings, plan.Warnings...)
	return e, nil
}
