package elementwise

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	comparison := func(name string, types tensor.DTypeSet, portable func(tensor.DType) loop, defaults ops.Attrs) {
		register(&function{name: name, inputs: twoInputs, output: "z:bool", types: types, portable: portable, defaults: defaults})
	}
	strict := ops.Attrs{"incompatible_shape_error": true}
	comparison("Equal", tensor.Plain, equalLoops.of, strict)
	comparison("NotEqual", tensor.Plain, notEqualLoops.of, strict)
	comparison("Less", tensor.Reals|tensor.Bools, lessLoops.of, nil)
	comparison("LessEqual", tensor.Reals|tensor.Bools, lessEqualLoops.of, nil)
	comparison("Greater", tensor.Reals|tensor.Bools, mirrorOf("Less"), nil)
	comparison("GreaterEqual", tensor.Reals|tensor.Bools, mirrorOf("LessEqual"), nil)

	logical := func(name, inputs, output string, run loop) {
		register(&function{name: name, inputs: inputs, output: output, types: tensor.Bools, portable: loops{b: run}.of})
	}
	logical("LogicalAnd", "x:bool, y:bool", "z:bool", logicalAnd)
	logical("LogicalOr", "x:bool, y:bool", "z:bool", logicalOr)
	logical("LogicalNot", "x:bool", "y:bool", logicalNot)

	register(&function{
		name: "SelectV2", inputs: "condition:bool, t:T, e:T", output: "output:T",
		types: tensor.Plain, portable: selectLoops, ownHalves: true,
	})
}

func mirrorOf(name string) func(tensor.DType) loop {
	return func(d tensor.DType) loop { return swapped(functions[name].loop(d)) }
}

var equalLoops = loops{
	b:  onTruth(func(x, y bool) bool { return x == y }),
	u8: equal[uint8], u16: equal[uint16], u32: equal[uint32], u64: equal[uint64],
	f32: equal[float32], f64: equal[float64], c64: equal[complex64], c128: equal[complex128],
}

func equal[T number](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[uint8, T](n, po, px, py)
	for i := range out {
		out[i] = bit(x[i] == y[i])
	}
}

var notEqualLoops = loops{
	b:  onTruth(func(x, y bool) bool { return x != y }),
	u8: notEqual[uint8], u16: notEqual[uint16], u32: notEqual[uint32], u64: notEqual[uint64],
	f32: notEqual[float32], f64: notEqual[float64], c64: notEqual[complex64], c128: notEqual[complex128],
}

func notEqual[T number](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[uint8, T](n, po, px, py)
	for i := range out {
		out[i] = bit(x[i] != y[i])
	}
}

var lessLoops = loops{
	b:  onTruth(func(x, y bool) bool { return !x && y }),
	u8: less[uint8], u16: less[uint16], u32: less[uint32], u64: less[uint64],
	i8: less[int8], i16: less[int16], i32: less[int32], i64: less[int64],
	f32: less[float32], f64: less[float64],
}

func less[T ordered](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[uint8, T](n, po, px, py)
	for i := range out {
		out[i] = bit(x[i] < y[i])
	}
}

var lessEqualLoops = loops{
	b:  onTruth(func(x, y bool) bool { return !x || y }),
	u8: lessEqual[uint8], u16: lessEqual[uint16], u32: lessEqual[uint32], u64: lessEqual[uint64],
	i8: lessEqual[int8], i16: lessEqual[int16], i32: lessEqual[int32], i64: lessEqual[int64],
	f32: lessEqual[float32], f64: lessEqual[float64],
}

func lessEqual[T ordered](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[uint8, T](n, po, px, py)
	for i := range out {
		out[i] = bit(x[i] <= y[i])
	}
}

var (
	logicalAnd = onTruth(func(x, y bool) bool { return x && y })
	logicalOr  = onTruth(func(x, y bool) bool { return x || y })
)

// onTruth makes a loop over bools from f's truth table, so that it does not branch.
func onTruth(f func(x, y bool) bool) loop {
	table := bit(f(false, false)) | bit(f(false, true))<<1 | bit(f(true, false))<<2 | bit(f(true, true))<<3
	return func(n int, po, px, py, _ unsafe.Pointer) {
		out, x, y := view2[uint8, uint8](n, po, px, py)
		for i := range out {
			out[i] = table >> (2*bit(x[i] != 0) + bit(y[i] != 0)) & 1
		}
	}
}

func logicalNot(n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[uint8, uint8](n, po, px)
	for i := range out {
		out[i] = bit(x[i] == 0)
	}
}

func selectLoops(d tensor.DType) loop {
	return [...]loop{1: choose[uint8], 2: choose[uint16], 4: choose[uint32], 8: choose[uint64], 16: chooseWide}[d.Size()]
}

func choose[T unsigned](n int, po, pc, px, py unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i, condition := range view[uint8](pc, n) {
		mask := -T(bit(condition != 0))
		out[i] = x[i]&mask | y[i]&^mask
	}
}

func chooseWide(n int, po, pc, px, py unsafe.Pointer) {
	out, x, y := view2[complex128, complex128](n, po, px, py)
	for i, condition := range view[uint8](pc, n) {
		if condition != 0 {
			out[i] = x[i]
		} else {
			out[i] = y[i]
		}
	}
}
