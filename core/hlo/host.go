package hlo

import (
	"bytes"
	"context"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Sizes and axes come as values, and a program needs them as constants. So the host computes the
// small values that a lowering asks for, and guards say for which arguments the program is right.

// maxHostBytes bounds the values that the host computes.
const maxHostBytes = 32 << 10

// recipe gives a constant, an argument, or a result of an op.
type recipe struct {
	constant *tensor.Tensor
	arg      int
	op       *ops.Op
	in       []*recipe
	result   int
	// fixed says that it needs no argument.
	fixed bool
}

// Host computes small values from the arguments of one run. They are on Go's heap, and need no releasing.
type Host struct {
	// Arg returns an owned tensor of the host.
	Arg func(i int) (*tensor.Tensor, error)

	known map[*recipe]*tensor.Tensor
}

func onHeap(t *tensor.Tensor) *tensor.Tensor {
	data := tensor.BytesOf(make([]uint64, len(t.Bytes())/8+1)) // aligned for any element
	return status.Must(tensor.Borrow(t.DType(), t.Shape(), data[:copy(data, t.Bytes())], nil))
}

func (h *Host) compute(r *recipe) *tensor.Tensor {
	if r.constant != nil {
		return r.constant
	}
	if h.known[r] == nil {
		var results []*tensor.Tensor
		if r.op == nil {
			results = append(results, status.Must(h.Arg(r.arg)))
		} else {
			args := lists.Map(r.in, h.compute)
			results = status.Must(r.op.Apply(context.Background(), lists.Map(args, (*tensor.Tensor).Retain)...))
		}
		defer tensor.ReleaseAll(results)
		if h.known == nil {
			h.known = map[*recipe]*tensor.Tensor{}
		}
		h.known[r] = onHeap(results[r.result])
	}
	return h.known[r]
}

// guard reports whether something that the program assumes is so. It panics if the host cannot tell.
type guard func(h *Host) bool

// Guards lists what a program assumes of its arguments' elements.
type Guards []guard

// Guards returns what has been assumed so far, which includes why an op was declined.
func (b *Builder) Guards() Guards { return b.guards }

// Hold reports whether the arguments are as assumed.
func (guards Guards) Hold(h *Host) bool {
	var err error
	defer status.Recover(&err)
	return !slices.ContainsFunc(guards, func(holds guard) bool { return !holds(h) })
}

// fix returns the elements of v, and makes the program depend on them.
func (b *Builder) fix(v *Value) *tensor.Tensor {
	r := v.recipe
	if r == nil {
		Decline("needs the elements of a value that the program computes")
	}
	var value *tensor.Tensor
	if !r.fixed {
		// If it cannot be computed, what follows from that is assumed for no other run.
		b.guards = append(b.guards, func(h *Host) bool { return value != nil && bytes.Equal(h.compute(r).Bytes(), value.Bytes()) })
	}
	value = b.host.compute(r)
	return value
}

// fixShapes returns the outputs that op's shape rule gives when it sees the elements of the listed
// inputs. The program then depends on those shapes, and on the rule's consent, but not on the elements.
func (b *Builder) fixShapes(op *ops.Op, specs []ops.Spec, in []*Value, listed []int) []ops.Spec {
	recipes := lists.Map(listed, func(i int) *recipe { return in[i].recipe })
	infer := func(h *Host) ([]ops.Spec, error) {
		call := ops.Call{Op: op, In: slices.Clone(specs)}
		for k, i := range listed {
			call.In[i].Value = h.compute(recipes[k])
		}
		err := call.Infer()
		return call.Out, err
	}
	refused := true
	var out []ops.Spec
	b.guards = append(b.guards, func(h *Host) bool {
		again, err := infer(h)
		if refused || err != nil {
			return refused && err != nil
		}
		return slices.EqualFunc(again, out, func(x, y ops.Spec) bool { return x.Shape.Equal(y.Shape) })
	})
	out = status.Must(infer(b.host))
	refused = false
	return out
}
