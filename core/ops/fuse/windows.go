package fuse

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/elementwise"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// maxOps bounds the cache of ops, which is emptied when it is full.
const maxOps = 1 << 12

// Ops gives equal programs the same op, by which workers and plans know it.
type Ops struct {
	known map[string]*ops.Op
	key   []byte
}

// find takes a byte that tells apart the programs with equal steps and sources.
func (o *Ops) find(kind byte, steps []elementwise.Step, sources []int, bind func() (*ops.Op, error)) (*ops.Op, error) {
	key := append(o.key[:0], kind, byte(len(sources)))
	for _, source := range sources {
		key = append(key, byte(source))
	}
	for _, step := range steps {
		key = append(append(key, step.Op...), 0, byte(step.Result))
		for _, operand := range step.Operands {
			key = append(key, byte(operand)) // there are at most 2*MaxFused
		}
	}
	o.key = key
	if op := o.known[string(key)]; op != nil {
		return op, nil
	}
	op, err := bind()
	if o.known == nil || len(o.known) >= maxOps {
		o.known = map[string]*ops.Op{}
	}
	o.known[string(key)] = op
	return op, err
}

// Sliced returns the op of a Program.
func (o *Ops) Sliced(s *elementwise.Sliced) (*ops.Op, error) {
	sources := make([]int, len(s.Reads))
	for i, r := range s.Reads {
		sources[i] = r.Source
	}
	return o.find(0, s.Steps, sources, func() (*ops.Op, error) { return ops.Bind(elementwise.SlicedOp, s.Attrs()) })
}

// Windowed builds a call of elementwise.WindowsOp, for one device. It keeps its memory for the next.
// A window without strides is all of its source.
type Windowed[V comparable] struct {
	// Sources are the op's inputs, but for the last, which holds Numbers.
	Sources []V
	Numbers []int

	size     tensor.Shape
	stores   bool
	reads    []int // the source of each
	steps    []elementwise.Step
	operands []int
}

// Begin starts a program whose results have that shape.
func (p *Windowed[V]) Begin(size tensor.Shape) {
	clear(p.Sources)
	*p = Windowed[V]{
		Sources: p.Sources[:0], Numbers: append(p.Numbers[:0], size...), size: size,
		reads: p.reads[:0], steps: p.steps[:0], operands: p.operands[:0],
	}
}

// BeginStore is Begin for results that go to a window.
func (p *Windowed[V]) BeginStore(target V, w *index.Window) {
	p.Begin(w.Shape)
	p.Sources, p.stores = append(p.Sources, target), true
	p.appendWindow(w)
}

// appendWindow broadcasts it.
func (p *Windowed[V]) appendWindow(w *index.Window) {
	p.Numbers = append(append(p.Numbers, w.Offset), p.size...)
	strides, dense := p.Numbers[len(p.Numbers)-len(p.size):], 1
	clear(strides)
	for i := 1; i <= len(w.Shape); i++ {
		switch axis := len(w.Shape) - i; {
		case w.Shape[axis] == 1:
		case w.Strides != nil:
			strides[len(strides)-i] = w.Strides[axis]
		default:
			strides[len(strides)-i], dense = dense, dense*w.Shape[axis]
		}
	}
}

// Read makes a window an input of the program, unless it is one, and returns which.
func (p *Windowed[V]) Read(source V, w index.Window) int {
	from := slices.Index(p.Sources, source)
	if from < 0 {
		from, p.Sources = len(p.Sources), append(p.Sources, source)
	}
	end, each := len(p.Numbers), 1+len(p.size)
	p.appendWindow(&w)
	for i, other := range p.reads {
		if other == from && slices.Equal(p.Numbers[end-(len(p.reads)-i)*each:][:each], p.Numbers[end:]) {
			p.Numbers = p.Numbers[:end]
			return i
		}
	}
	p.reads = append(p.reads, from)
	return len(p.reads) - 1
}

// Add takes a group's steps, and asks find where each value lies that it uses and does not give.
func (p *Windowed[V]) Add(g Group[V], find func(V) (V, index.Window)) {
	for _, n := range g {
		for i, v := range n.In {
			if from := n.From[i]; from != nil && from.group == n.group {
				p.operands = append(p.operands, ^slices.Index(g, from))
			} else {
				p.operands = append(p.operands, p.Read(find(v)))
			}
		}
	}
	for i, operand := range p.operands {
		if operand < 0 {
			p.operands[i] = len(p.reads) + ^operand
		}
	}
	rest := p.operands
	for _, n := range g {
		if n.Op != nil {
			p.steps, rest = append(p.steps, elementwise.Step{Op: n.Op.Name, Operands: rest[:len(n.In)], Result: n.Spec.DType}), rest[len(n.In):]
		}
	}
}

// Op returns the op, whose result has that dtype.
func (p *Windowed[V]) Op(known *Ops, result tensor.DType) (*ops.Op, error) {
	kind := byte(result) << 1
	if p.stores {
		kind++
	}
	return known.find(kind, p.steps, p.reads, func() (*ops.Op, error) {
		return ops.Bind(elementwise.WindowsOp, elementwise.WindowsAttrs(p.steps, p.reads, result, p.stores))
	})
}

// Window returns the slice, which has that shape, as a window on its source's elements.
func (s *Slice) Window(source, shape tensor.Shape) index.Window {
	w := index.Window{Shape: shape, Strides: make([]int, len(shape))}
	for axis := range shape {
		stride := source[axis+1:].Size()
		if w.Offset += s.Start[axis] * stride; shape[axis] > 1 {
			w.Strides[axis] = s.Step[axis] * stride
		}
	}
	return w
}
