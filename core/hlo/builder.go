// Package hlo writes ops as a StableHLO program, which an accelerator's compiler takes.
//
// The subpackages of lower register a Lowering for each op that has one. Every shape in a program
// is fixed. What cannot be written panics with an error, which the caller of Apply recovers, and
// the op then runs on the CPU. So a lowering returns no error.
package hlo

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Type is the dtype and shape of a value.
type Type struct {
	DType tensor.DType
	Shape tensor.Shape
}

var elementNames = map[tensor.DType]string{
	tensor.Bool: "i1", tensor.Int8: "i8", tensor.Int16: "i16", tensor.Int32: "i32", tensor.Int64: "i64",
	tensor.Uint8: "ui8", tensor.Uint16: "ui16", tensor.Uint32: "ui32", tensor.Uint64: "ui64",
	tensor.Float16: "f16", tensor.BFloat16: "bf16", tensor.Float32: "f32", tensor.Float64: "f64",
	tensor.Complex64: "complex<f32>", tensor.Complex128: "complex<f64>",
}

// String spells the type as MLIR does.
func (t Type) String() string {
	if elementNames[t.DType] == "" || !t.Shape.Known() {
		Decline("a program cannot hold a %v value of shape %v", t.DType, t.Shape)
	}
	text := []byte("tensor<")
	for _, size := range t.Shape {
		text = append(strconv.AppendInt(text, int64(size), 10), 'x')
	}
	return string(text) + elementNames[t.DType] + ">"
}

// Same reports whether the types are equal.
func (t Type) Same(other Type) bool { return t.DType == other.DType && t.Shape.Equal(other.Shape) }

// Rank is the number of axes.
func (t Type) Rank() int { return len(t.Shape) }

// Bytes is the size of a value.
func (t Type) Bytes() int { return t.Shape.Size() * t.DType.Size() }

// Value is a value of a program, or the handle of a variable. It never changes.
type Value struct {
	Type
	b    *Builder
	name string
	// recipe, if not nil, says how the host can compute it.
	recipe   *recipe
	variable *variable
	// base is the value of which this is a reshape or, with updated, an update. That was
	// left out unless onlyIf held, if onlyIf is not nil.
	base    *Value
	updated bool
	onlyIf  *Value
	origin
}

// Builder returns the builder that made the value.
func (v *Value) Builder() *Builder { return v.b }

// Builder writes one program.
type Builder struct {
	host *Host
	// Eager says that the program is a single op, whose small inputs are at hand on the host.
	Eager bool

	// literals goes before text, so that every region sees it.
	literals, text *bytes.Buffer
	values         int
	// work estimates the bytes that the ops so far touch.
	work int

	declared  []*Value
	args      map[string]int // the host's number for each of those, by its name
	used      map[string]bool
	variables []*variable
	guards    []guard
	failures  []Failure
	// arithmetic holds the call that made a small integer value, by the value's name.
	arithmetic map[string]*Call
	state
	hasLoop bool
}

// NewBuilder starts a program whose arguments host can give.
func NewBuilder(host *Host) *Builder {
	return &Builder{host: host, literals: new(bytes.Buffer), text: new(bytes.Buffer), args: map[string]int{}, used: map[string]bool{}}
}

// Decline gives up on the present op, which then runs on the CPU.
func Decline(format string, args ...any) {
	panic(status.Convert(status.Errorf(status.Unimplemented, format, args...)))
}

func (b *Builder) newValue(t Type) *Value {
	b.values++
	return &Value{Type: t, b: b, name: "%" + strconv.Itoa(b.values)}
}

func (b *Builder) newValues(types []Type) []*Value { return lists.Map(types, b.newValue) }

// Arg returns the value of the host's argument i.
func (b *Builder) Arg(i int, t Type) *Value {
	v := b.newValue(t)
	b.declared = append(b.declared, v)
	if b.args[v.name] = i; t.Bytes() <= maxHostBytes {
		v.recipe = &recipe{arg: i}
	}
	return v
}

// Types returns the type of each value.
func Types(values []*Value) []Type { return lists.Map(values, func(v *Value) Type { return v.Type }) }

func typeList(types []Type) string { return strings.Join(lists.Map(types, Type.String), ", ") }

func (b *Builder) nameList(values []*Value) string {
	return strings.Join(lists.Map(values, func(v *Value) string {
		if _, isArg := b.args[v.name]; isArg {
			b.used[v.name] = true
		}
		return v.name
	}), ", ")
}

// Emit adds an op of one result. A name without a dialect is StableHLO's, and attrs is MLIR text such as
// "dimension = 0 : i64". A result with no elements is a constant instead, so few lowerings need to think of it.
func (b *Builder) Emit(op string, result Type, attrs string, operands ...*Value) *Value {
	return b.EmitAll(op, []Type{result}, attrs, operands)[0]
}

// EmitAll is Emit for an op with several results, or with regions.
func (b *Builder) EmitAll(op string, results []Type, attrs string, operands []*Value, regions ...Region) []*Value {
	bytes := 0
	for _, t := range results {
		bytes += t.Bytes()
	}
	if bytes == 0 {
		return lists.Map(results, func(t Type) *Value { return b.constant(b.text, t, nil) })
	}
	if b.work += bytes; !strings.Contains(op, ".") {
		op = "stablehlo." + op
	}
	values := b.newValues(results)
	noteOrigin(values, op, operands)
	fmt.Fprintf(b.text, "%s = %q(%s)", b.nameList(values), op, b.nameList(operands))
	if len(regions) > 0 {
		fmt.Fprintf(b.text, " (%s)", strings.Join(lists.Map(regions, func(r Region) string { return string(r) }), ", "))
	}
	fmt.Fprintf(b.text, " {%s} : (%s) -> (%s)\n", attrs, typeList(Types(operands)), typeList(results))
	return values
}

// Region is the text of a block, such as the function of a reduction.
type Region string

// Region writes a block that takes such arguments, and gives what body returns. The values that body
// makes cannot be used after it. Only the regions of If and While may use values from outside.
func (b *Builder) Region(args []Type, body func(args []*Value) []*Value) Region {
	values := b.newValues(args)
	var results []*Value
	return b.closeRegion(values, b.capture(func() { results = body(values) }), results)
}

// capture returns the text that write adds, in place of adding it.
func (b *Builder) capture(write func()) []byte {
	outer := b.text
	defer func() { b.text = outer }()
	b.text = new(bytes.Buffer)
	write()
	return b.text.Bytes()
}

func (b *Builder) closeRegion(args []*Value, text []byte, results []*Value) Region {
	declared := lists.Map(args, func(v *Value) string { return v.name + ": " + v.String() })
	return Region(fmt.Sprintf("{\n^bb0(%s):\n%s\"stablehlo.return\"(%s) : (%s) -> ()\n}",
		strings.Join(declared, ", "), text, b.nameList(results), typeList(Types(results))))
}

// constant writes a value from the bytes of all its elements, or of one that they all equal.
func (b *Builder) constant(to *bytes.Buffer, t Type, data []byte) *Value {
	v, elements := b.newValue(t), `"0x`+hex.EncodeToString(data)+`"`
	v.fixed = true
	switch {
	case t.Bytes() == 0:
		elements = ""
	case t.DType == tensor.Bool && len(data) == 1:
		elements = strconv.FormatBool(data[0] != 0)
	case t.DType == tensor.Bool: // versions of MLIR pack these differently
		numbers := b.constant(to, Type{tensor.Uint8, t.Shape}, data)
		fmt.Fprintf(to, "%s = stablehlo.convert %s : (%v) -> %v\n", v.name, numbers.name, numbers.Type, t)
		return v
	}
	fmt.Fprintf(to, "%s = stablehlo.constant dense<%s> : %v\n", v.name, elements, t)
	return v
}

// Literal returns a constant with the elements of a tensor of the host. Every If and While sees it.
func (b *Builder) Literal(t *tensor.Tensor) *Value {
	v := b.constant(b.literals, Type{t.DType(), t.Shape()}, t.Bytes())
	v.recipe = &recipe{fixed: true, constant: onHeap(t)}
	return v
}

// Table returns a constant with the given elements.
func Table[T tensor.Element](b *Builder, shape tensor.Shape, elements ...T) *Value {
	return b.Literal(status.Must(tensor.Borrow(tensor.DTypeOf[T](), shape, tensor.BytesOf(elements), nil)))
}

// Array spells integers as an attribute.
func Array(numbers ...int) string {
	if len(numbers) == 0 {
		return "array<i64>"
	}
	return "array<i64: " + strings.Join(lists.Map(numbers, strconv.Itoa), ", ") + ">"
}

// List spells integers as a field of an attribute.
func List(numbers ...int) string {
	return "[" + strings.Join(lists.Map(numbers, strconv.Itoa), ", ") + "]"
}

// Axes returns the integers from lo up to hi.
func Axes(lo, hi int) []int {
	axes := make([]int, max(hi-lo, 0))
	for i := range axes {
		axes[i] = lo + i
	}
	return axes
}
