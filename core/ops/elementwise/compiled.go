package elementwise

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/cloops"
	"github.com/tensorwire/tensorwire/core/ops/internal/cache"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// code is the fastest loop of an op. If that is vector code, a program can take it in C.
type code struct {
	run      loop
	compiled *cloops.Loop
}

// fewest elements repay a call of C.
const fewest = 24

// fastest chooses between the twins. Where they are exact, and so give the same bits, few elements take the portable one.
func fastest(compiled *cloops.Loop, portable loop, exact bool) code {
	switch {
	case compiled == nil:
		return code{run: portable}
	case !exact:
		return code{compiled.Run, compiled}
	}
	return code{func(n int, out, x, y, z unsafe.Pointer) {
		if n < fewest {
			portable(n, out, x, y, z)
		} else {
			compiled.Run(n, out, x, y, z)
		}
	}, compiled}
}

// sameLoops names the op whose loop another shares, for any dtype or for bools.
var sameLoops, sameBoolLoops = map[string]string{"Add": "AddV2"}, map[string]string{
	"AddV2": "LogicalOr", "BitwiseOr": "LogicalOr", "Maximum": "LogicalOr", "Invert": "LogicalNot",
	"Mul": "LogicalAnd", "BitwiseAnd": "LogicalAnd", "Minimum": "LogicalAnd", "BitwiseXor": "NotEqual",
}

// bitsOf is by a dtype's size.
var bitsOf = map[int]tensor.DType{1: tensor.Uint8, 2: tensor.Uint16, 4: tensor.Uint32, 8: tensor.Uint64}

// compiled returns the set's loop for d, or nil.
func (f *function) compiled(set *cloops.Set, d tensor.DType) *cloops.Loop {
	name, result := f.name, dtypeOf(&f.def.OutputArgs()[0], d)
	if tensor.Halves.Has(d) && !f.ownHalves {
		wide := f.compiled(set, tensor.Float32)
		if wide == nil {
			return nil
		}
		if result == tensor.Bool {
			return wide.Between(compiledCast(set, d, tensor.Float32), nil)
		}
		return wide.Between(compiledCast(set, d, tensor.Float32), compiledCast(set, tensor.Float32, d))
	}
	var widths []int
	for _, arg := range f.def.InputArgs() {
		widths = append(widths, dtypeOf(&arg, d).Size())
	}
	if same := sameLoops[name]; same != "" {
		name = same
	}
	if same := sameBoolLoops[name]; same != "" && d == tensor.Bool {
		name = same
	}
	if bits, fits := bitsOf[d.Size()]; fits && name == "SelectV2" {
		d = bits
	}
	return set.Loop(name, d.String(), result.Size(), widths...)
}

func compiledCast(set *cloops.Set, from, to tensor.DType) *cloops.Loop {
	// An integer is cut to the size of another, whatever the sign. So is a float, once it is an int32.
	target := to.String()
	switch whole := !tensor.Floats.Has(from); {
	case to == tensor.Bool:
		target = "boolean"
	case tensor.Integers.Has(to) && to.Size() <= 2:
		target = bitsOf[to.Size()].String()
	case whole && tensor.Unsigned.Has(to):
		target = target[len("u"):]
	}
	return set.Loop("Cast_to_"+target, from.String(), to.Size(), from.Size())
}

// compile loads the workspace's program, and reports whether all of the steps can be taken in C.
func (w *workspace) compile(steps []step, inputs int) bool {
	w.program.Reset(inputs)
	for i := range steps {
		if steps[i].compiled == nil {
			return false
		}
		w.program.Append(steps[i].compiled, steps[i].operands)
	}
	w.program.Join()
	return true
}

// runCompiled is runRange's loop for such a program. A call takes as many rows as are evenly spaced in all the inputs.
func (w *workspace) runCompiled(out target, readers []reader, lo, hi int) {
	mode := cloops.Cached
	if out.uncached {
		mode = cloops.Uncached
		defer cache.Fence()
	} else if out.streams && !w.program.IsOneLoop() {
		mode = cloops.Streams
	}
	for n, rows := 0, 0; lo < hi; lo += n * rows {
		n = hi - lo
		for i := range readers {
			n = readers[i].reach(lo, n)
		}
		rows = (hi - lo) / n
		for i := range readers {
			r, stride := &readers[i], 0
			if rows > 1 {
				rows, stride = r.rows(lo, n, rows)
			}
			switch {
			case r.repeats():
				w.program.Point(i, r.element(lo), stride, r.width, cloops.Repeated)
			case r.advances:
				w.program.Point(i, r.read(lo, n), stride, r.width, cloops.Far)
			default:
				w.program.Point(i, r.read(lo, n), stride, r.width, cloops.Near)
			}
		}
		w.program.Run(out.at(lo), n, rows, mode)
	}
}
