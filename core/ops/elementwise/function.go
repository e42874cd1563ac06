// Package elementwise holds the ops that compute each element of their result
// from the matching elements of their broadcast inputs.
//
// An op is a loop over contiguous blocks. Broadcasting, threads, half precision
// and fusion are written once, around the loops, and vector code replaces a
// loop where the CPU allows. An element's value never depends on its position.
package elementwise

import (
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/cloops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	oneInput  = "x:T"
	twoInputs = "x:T, y:T"
	maxInputs = 3
)

// function defines an op whose loop depends on the dtype of its last input alone.
type function struct {
	name, inputs, output string
	types                tensor.DTypeSet
	defaults             ops.Attrs
	// portable returns the loop for a dtype in types. Halves borrow float32's.
	portable func(tensor.DType) loop
	// costly functions are worth threads at smaller sizes. The vector code of the others is exact.
	costly bool
	// ownHalves marks loops that work on bits, and so take halves as they are.
	ownHalves bool
	// shape replaces plain broadcasting as the shape rule.
	shape func(*ops.Call) error
	// check refuses integers that the loop has no answer for.
	check func(*ops.Call) error

	def   *ops.Def
	loops [tensor.Uint64 + 1]lazyLoop
}

var functions = map[string]*function{}

func register(f *function) *ops.Def {
	shape := f.shape
	if shape == nil {
		shape = ops.BroadcastShape
	}
	ops.Register(ops.Def{
		Name: f.name, Inputs: f.inputs, Outputs: f.output, Defaults: f.defaults,
		Types: map[string]tensor.DTypeSet{"T": f.types}, Shape: shape, Axes: ops.Elementwise, Kernel: f.kernel,
	})
	f.def = ops.Lookup(f.name)
	functions[f.name] = f
	return f.def
}

func unary(name string, types tensor.DTypeSet, portable func(tensor.DType) loop) *ops.Def {
	return register(&function{name: name, inputs: oneInput, output: "y:T", types: types, portable: portable})
}

func binary(name string, types tensor.DTypeSet, portable func(tensor.DType) loop) *ops.Def {
	return register(&function{name: name, inputs: twoInputs, output: "z:T", types: types, portable: portable})
}

func costlyBinary(name, inputs string, types tensor.DTypeSet, portable func(tensor.DType) loop) *ops.Def {
	return register(&function{name: name, inputs: inputs, output: "z:T", types: types, portable: portable, costly: true})
}

// lazyLoop is code that is made on first use, to keep start-up short.
type lazyLoop struct{ made atomic.Pointer[code] }

func (l *lazyLoop) get(build func() code) code {
	if known := l.made.Load(); known != nil {
		return *known
	}
	made := build()
	l.made.Store(&made)
	return made
}

// loop returns the fastest loop for d.
func (f *function) loop(d tensor.DType) loop { return f.code(d).run }

func (f *function) code(d tensor.DType) code {
	return f.loops[d].get(func() code { return fastest(f.compiled(cloops.Best(), d), f.inGo(d), !f.costly) })
}

func (f *function) inGo(d tensor.DType) loop {
	if tensor.Halves.Has(d) && !f.ownHalves {
		return inFloat32(f.portable(tensor.Float32), d, len(f.def.InputArgs()), f.def.OutputArgs()[0].DType == tensor.Bool)
	}
	return f.portable(d)
}

func (f *function) kernel(c *ops.Call) error {
	if f.check != nil {
		if err := f.check(c); err != nil {
			return err
		}
	}
	return runLoop(c, f.code(c.Args[len(c.Args)-1].DType()), f.costly)
}

var firstInputs = [maxInputs]int{0, 1, 2}

// runLoop makes the call's result by one loop over all its inputs.
func runLoop(c *ops.Call, run code, costly bool) error {
	out, err := c.Reuse(0, firstInputs[:len(c.Args)]...)
	if err == nil {
		apply(run, costly, out, c.Args...)
	}
	return err
}
