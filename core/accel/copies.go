package accel

import (
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// CopyOp names, in errors, the op that moves a function's value to the host or to an accelerator.
const CopyOp = "TwCopy"

// addCopies moves to the host what a CPU, a transfer or a condition needs. It moves to an
// accelerator what would else be returned from the host's memory, or be moved in every iteration.
func (w *rewriter) addCopies() {
	type need struct {
		graph.Value
		*Device // nil for the host
	}
	away, copies := w.mayBeResident(), map[need]graph.Value{}
	var nodes []*graph.Node
	copied := func(v graph.Value, to *Device, user *graph.Node) graph.Value {
		key := need{v, to}
		if !tensor.Plain.Has(v.Spec().DType) || to == nil && !away[v.Node] || to != nil && v.Node.Op.Name == ProgramOp && v.Node.Device == user.Device {
			return v
		}
		if copies[key].Node == nil {
			n := like(user, []graph.Value{v}, v.Spec())
			n.Op, n.Device = copyOp(v.Spec().DType, to), user.Device
			copies[key], nodes = n.Value(), append(nodes, n)
		}
		return copies[key]
	}
	for _, n := range w.graph.Nodes {
		for i, v := range n.In {
			switch onHost := !n.Device.Accelerator(); {
			case n.Kind == graph.Compute && onHost, n.Kind == graph.Send, n.Kind == graph.LoopCond, n.Kind == graph.Switch && i == 1:
				n.In[i] = copied(v, nil, n)
			case n.Invariant() && !onHost:
				n.In[i] = copied(v, w.device(n), n)
			}
		}
		nodes = append(nodes, n)
	}
	for i, r := range w.source.Results {
		var to *Device
		if r.Node.Device.Accelerator() {
			to = w.device(r.Node)
		}
		w.graph.Results[i].Value = copied(w.graph.Results[i].Value, to, r.Node)
	}
	w.graph.SetNodes(nodes)
}

// mayBeResident finds the nodes whose results may be in an accelerator's memory.
func (w *rewriter) mayBeResident() map[*graph.Node]bool {
	away := map[*graph.Node]bool{}
	for known := -1; known < len(away); {
		known = len(away)
		for _, n := range w.graph.Nodes {
			is := n.Kind == graph.Arg || n.Op.Name == ProgramOp || n.Invariant() && n.Device.Accelerator()
			for i, v := range n.In {
				is = is || away[v.Node] && n.Kind != graph.Compute && n.Kind != graph.LoopCond && (i == 0 || n.Kind == graph.Merge)
			}
			if is {
				away[n] = true
			}
		}
	}
	return away
}

func copyOp(dtype tensor.DType, to *Device) *ops.Op {
	return ops.Opaque(CopyOp, []tensor.DType{dtype}, func(c *ops.Call) (err error) {
		if to == nil {
			c.Results[0], err = c.Args[0].OnHost()
			return err
		}
		c.Results[0] = c.Args[0].Retain()
		return to.move(&c.Results[0])
	})
}
