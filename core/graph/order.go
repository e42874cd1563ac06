package graph

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
)

// programOrder gives traced nodes the control edges that keep each variable's
// accesses in order: a read follows the last write, and a write follows that
// and every read since.
type programOrder struct {
	variables map[Value][]*history // those that a handle stands for
}

// history is that of a variable, which may be packed, or of one member.
type history struct {
	write   *Node
	reads   []*Node
	whole   *history // of a member
	members map[int]*history
}

func (o *programOrder) add(n *Node) {
	type access struct {
		*history
		write bool
	}
	var accesses []access
	n.accesses(func(handle Value, kind ops.Access, _ bool) {
		for _, h := range o.variables[handle] {
			accesses = append(accesses, access{h, kind != ops.Read})
		}
	})
	for _, a := range accesses {
		n.After = a.conflicts(n.After, a.write)
		if a.whole != nil {
			n.After = a.whole.conflicts(n.After, a.write)
		}
		for _, member := range a.members {
			n.After = member.conflicts(n.After, a.write)
		}
	}
	n.After = Distinct(n.After)
	for _, a := range accesses {
		a.record(n, a.write)
	}
	for i := range n.Out {
		if out := (Value{n, i}); out.IsResource() {
			o.track(out)
		}
	}
}

func (h *history) conflicts(nodes []*Node, write bool) []*Node {
	if write && len(h.reads) > 0 {
		return append(nodes, h.reads...) // they follow h.write
	}
	if h.write != nil {
		return append(nodes, h.write)
	}
	return nodes
}

func (h *history) record(n *Node, write bool) {
	if !write {
		h.reads = append(h.reads, n)
		return
	}
	h.write, h.reads = n, nil
	for _, member := range h.members {
		member.write, member.reads = nil, nil
	}
}

// track notes which variables a new handle stands for.
func (o *programOrder) track(handle Value) {
	var histories []*history
	for _, source := range handle.Node.Sources(handle.Index) {
		for _, h := range o.variables[source] {
			if !slices.Contains(histories, h) {
				histories = append(histories, h)
			}
		}
	}
	switch {
	case len(histories) == 0:
		histories = []*history{{}}
	case handle.Node.Kind == Member && len(histories) == 1 && histories[0].whole == nil:
		histories[0] = histories[0].member(handle.Node.Op.Attrs.Int("index"))
	}
	if o.variables == nil {
		o.variables = map[Value][]*history{}
	}
	o.variables[handle] = histories
}

func (h *history) member(index int) *history {
	if h.members == nil {
		h.members = map[int]*history{}
	}
	if h.members[index] == nil {
		h.members[index] = &history{whole: h}
	}
	return h.members[index]
}
