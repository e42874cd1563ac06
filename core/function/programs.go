package function

import (
	"errors"
	"slices"
	"sync"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/hlo"
	_ "github.com/tensorwire/tensorwire/core/hlo/lower" // registers the lowerings
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// HostOp is a node that an accelerator leaves to its worker's CPU.
type HostOp struct {
	Op, Device, Reason string
	Site               int64
}

// addPrograms counts what a task's accelerators compile. An op that is left to the CPU ends a program.
func (e *Explanation) addPrograms(g *graph.Graph) {
	open := map[int]bool{} // by group, whether a program has begun
	for _, n := range g.Nodes {
		if n.Kind != graph.Compute || !n.Device.Accelerator() || variable.TouchesNoElements(n.Op) {
			continue
		}
		name, begins := n.Device.String(), 0
		reason := whyDeclined(n)
		if reason != "" {
			e.HostOps = append(e.HostOps, HostOp{n.Op.Name, name, reason, n.Site})
		} else if !open[n.Group] {
			begins = 1
		}
		e.Programs[name] += begins
		open[n.Group] = reason == "" && n.Group != 0
	}
}

var lowered = sync.OnceValue(hlo.Names)

// errNotKnown stands for elements that only a run has.
var errNotKnown = errors.New("not known before the call")

// whyDeclined writes a node by itself, and returns "" unless that is refused whatever its inputs hold.
func whyDeclined(n *graph.Node) string {
	if _, has := slices.BinarySearch(lowered(), n.Op.Name); !has && n.Op.Decompose == nil {
		return "it has no lowering"
	}
	specs := graph.Specs(n.In)
	if slices.ContainsFunc(specs, func(s ops.Spec) bool { return !s.Shape.HasRank() || s.Holds != nil && !s.Holds.Shape.HasRank() }) {
		return ""
	}
	if err := write(n.Op, specs); status.CodeOf(err) == status.Unimplemented {
		return status.Convert(err).Msg
	}
	return ""
}

func write(op *ops.Op, specs []ops.Spec) (err error) {
	defer status.Recover(&err)
	b := hlo.NewBuilder(&hlo.Host{Arg: func(int) (*tensor.Tensor, error) { return nil, errNotKnown }})
	in := make([]*hlo.Value, len(specs))
	for i, spec := range specs {
		switch {
		case spec.Holds != nil:
			holds := typeOf(*spec.Holds)
			in[i] = b.Variable(i, holds, &holds)
		case spec.Value != nil && tensor.Plain.Has(spec.DType) && spec.Bytes() <= 4<<10:
			in[i] = b.Literal(spec.Value)
		default:
			in[i] = b.Arg(i, typeOf(spec))
		}
	}
	b.Step(op, in)
	return nil
}

// typeOf takes an unknown size as 1, which broadcasts with any other.
func typeOf(spec ops.Spec) hlo.Type {
	shape := slices.Clone(spec.Shape)
	for i, size := range shape {
		if size < 0 {
			shape[i] = 1
		}
	}
	return hlo.Type{DType: spec.DType, Shape: shape}
}
