// Package fuse groups elementwise ops, and the slices that they read, into programs that take one
// sweep of memory. It runs nothing, and serves eager ops and graphs, which each name values by a type V.
package fuse

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/elementwise"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// MayJoin is a quick test that every op for Elementwise or SliceOf passes.
func MayJoin(op *ops.Op) bool { return op.Name == "StridedSlice" || MayBeNode(op) }

// MayBeNode is that for Elementwise alone.
func MayBeNode(op *ops.Op) bool { return elementwise.Arity(op.Name) > 0 }

// Elementwise reports whether an inferred call can be a Node. With every shape
// known it cannot fail, so no error loses its site.
func Elementwise(c *ops.Call) bool {
	if len(c.Out) != 1 || len(c.In) > 3 || c.Attrs.Bool("Truncate") {
		return false
	}
	dtypes := make([]tensor.DType, 0, 3)
	for _, in := range c.In {
		if dtypes = append(dtypes, in.DType); !in.Shape.Known() {
			return false
		}
	}
	return elementwise.Fusable(c.Name, dtypes, c.Out[0].DType)
}

// Slice has a start and a step for each axis of what it is cut from.
type Slice struct {
	Start, Step []int
	// Run counts the elements that lie next to each other.
	Run int
}

// SliceOf describes an inferred call if a program can read it in place, and otherwise gives nil.
func SliceOf(c *ops.Call) *Slice {
	if c.Name != "StridedSlice" || !c.In[0].Shape.Known() || !c.Out[0].Shape.Known() || !tensor.Plain.Has(c.In[0].DType) {
		return nil
	}
	spans, rank, known := index.Spans(c, c.In[0].Shape)
	if !known || rank != len(spans) {
		return nil
	}
	s := &Slice{Run: 1}
	for axis, span := range spans {
		if span.Out != axis {
			return nil
		}
		s.Start, s.Step = append(s.Start, span.Start), append(s.Step, span.Step)
		switch {
		case span.Step != 1:
			s.Run = 1
		case span.Count < c.In[0].Shape[axis]:
			s.Run = span.Count
		default:
			s.Run *= span.Count
		}
	}
	return s
}

// Node is an elementwise op, or with no Op a write of its one input to a window of Spec's shape.
type Node[V comparable] struct {
	Op *ops.Op
	In []V
	// From has the node that gives each input, or nil.
	From [3]*Node[V]
	Out  V
	// Spec describes Out.
	Spec ops.Spec
	// Place is equal for nodes that run together.
	Place any
	// Kept says that something other than the nodes needs Out.
	Kept bool
	// Spreads lets smaller nodes join its group, and be computed at its size.
	Spreads bool

	// shared says that it has users in several groups.
	shared bool
	// group is the last node of its group. Until that is chosen, it is that of a user's.
	group *Node[V]
	// These are the last node's. operands is an upper bound on the group's inputs.
	members, operands, number int32
}

// Group is nodes in their order, of which only the last has users outside it. They have its shape, unless it Spreads.
type Group[V comparable] []*Node[V]

// Last returns the node whose value the group gives.
func (g Group[V]) Last() *Node[V] { return g[len(g)-1] }

func (n *Node[V]) admits(other *Node[V]) bool {
	operands := int(n.operands) + len(other.In) - 1
	return other.Place == n.Place && (n.Spreads || other.Spec.Shape.Equal(n.Spec.Shape)) && n.members < elementwise.MaxFused &&
		operands <= elementwise.MaxFused && operands*len(n.Spec.Shape) <= 2*tensor.MaxRank // as many bounds as a mesh's plan sees
}

// Groups divides new nodes, each of which follows those that it uses, into groups that do so too.
// It leaves out the nodes that lead to nothing that is kept.
func Groups[V comparable](nodes []*Node[V]) []Group[V] {
	count := 0
	for _, n := range slices.Backward(nodes) {
		if n.group == nil && !n.Kept {
			continue
		}
		if n.Kept || n.shared || !n.group.admits(n) {
			n.group, n.operands, count = n, 1, count+1
		}
		n.group.members++
		n.group.operands += int32(len(n.In) - 1)
		for _, from := range n.From {
			if from != nil {
				from.shared, from.group = from.shared || from.group != nil && from.group != n.group, n.group
			}
		}
	}
	groups, space := make([]Group[V], 0, count), make([]*Node[V], len(nodes))
	for _, n := range nodes {
		if n.group == n {
			n.number = int32(len(groups))
			groups, space = append(groups, space[:0:n.members]), space[n.members:]
		}
	}
	for _, n := range nodes {
		if n.group != nil {
			groups[n.group.number] = append(groups[n.group.number], n)
		}
	}
	return groups
}

// Operand says where a program finds a value: in Source, or in a slice of it.
type Operand[V comparable] struct {
	Source V
	// Shape is the value's own.
	Shape tensor.Shape
	Slice *Slice
}

// Program is a group as one op. Without slices it reads each of its sources once, in order.
type Program[V comparable] struct {
	elementwise.Sliced
	Sources []V
}

// Compile asks find once for each value that the group uses and does not give.
func (g Group[V]) Compile(find func(V) Operand[V]) *Program[V] {
	p := &Program[V]{Sliced: elementwise.Sliced{Size: g.Last().Spec.Shape}}
	member := func(v V) int { return slices.IndexFunc(g, func(n *Node[V]) bool { return n.Out == v }) }
	var inputs []V
	for _, n := range g {
		for _, v := range n.In {
			if member(v) < 0 && !slices.Contains(inputs, v) {
				inputs = append(inputs, v)
				p.read(find(v))
			}
		}
	}
	for _, n := range g {
		step := elementwise.Step{Op: n.Op.Name, Result: n.Spec.DType}
		for _, v := range n.In {
			operand := slices.Index(inputs, v)
			if operand < 0 {
				operand = len(inputs) + member(v)
			}
			step.Operands = append(step.Operands, operand)
		}
		p.Steps = append(p.Steps, step)
	}
	return p
}

func (p *Program[V]) read(o Operand[V]) {
	rank := len(p.Size)
	r := elementwise.Read{Source: slices.Index(p.Sources, o.Source), Start: make([]int, rank), Step: make([]int, rank)}
	if r.Source < 0 {
		r.Source, p.Sources = len(p.Sources), append(p.Sources, o.Source)
	}
	for i, n := range o.Shape {
		axis := rank - len(o.Shape) + i
		if r.Step[axis] = 1; o.Slice != nil {
			r.Start[axis], r.Step[axis] = o.Slice.Start[i], o.Slice.Step[i]
		}
		if n != p.Size[axis] {
			r.Step[axis] = 0
		}
	}
	p.Reads = append(p.Reads, r)
}
