// Package ops is the registry of ops and the contract between their
// definitions and whatever runs them. Each subpackage registers one family,
// and package all imports them all.
//
// An op has TensorFlow's name, argument names and attributes if it means the
// same there; one of our own has a name that starts with "Tw".
package ops

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// Access says what an op does with the variables among its inputs, or with the
// tensor that it updates in place. Executors order all of one client's accesses
// to a variable, and remember a failed write.
type Access uint8

const (
	// Read fails while an earlier write has failed.
	Read Access = iota
	// Update is a write that also reads.
	Update
	// Overwrite is a write that, when it succeeds, clears an earlier failure.
	Overwrite
)

// Def defines an op.
type Def struct {
	Name string
	// Inputs and Outputs list the arguments, as in "values:N*T, axis:Tidx". After
	// the colon stands a dtype's name, a type attribute, "N*" before either for a
	// list whose length is attribute N, or "list(T)" for a list of any dtypes.
	// Attributes that the inputs imply need not be given.
	Inputs, Outputs string
	// Types limits type attributes; one that is not listed may be any tensor.Plain dtype.
	Types map[string]tensor.DTypeSet
	// Defaults and Required declare the attributes that Inputs and Outputs do not name, each
	// by a value of its type. Defaults may also hold those that they name. Bind refuses any other.
	Defaults, Required Attrs
	// Nests lists string attributes that name other ops, of one output and no effects.
	// Those take the attributes that this op does not have.
	Nests []string
	// Sequence names an attribute that lists other ops. The third of them takes this op's
	// attribute "2.axis" as its "axis".
	Sequence string
	// Shape checks the inputs and sets the outputs' shapes, which start unknown.
	// It runs when the op is issued or traced, where sizes and values may be
	// unknown (ranks are not: then it is skipped), and again before every kernel,
	// with everything known. So a kernel may rely on whatever it checks.
	Shape func(c *Call) error
	// Kernel sets every c.Results[i]. It is nil for ops that executors run themselves.
	Kernel func(c *Call) error
	// Decompose serves any runtime that lacks the op. An op with no loop of its own
	// takes RunDecomposed as its Kernel, and may take DecomposedShape as its Shape.
	Decompose Decomposition
	// Axes, which may be nil or give nil, is asked once all ranks are known. Sharding follows from it.
	Axes func(c *Call) *Axes
	// Stateful ops are never folded, merged, pruned or retried.
	Stateful bool
	// Draws says that a Stateful op gives other random numbers each time that it runs.
	Draws bool
	// Slow ops may take long on small inputs, so they never run on a goroutine
	// that others wait for. They should watch c.Context.
	Slow bool
	// Shrinks says that outputs whose sizes depend on data have at most a row for each input element.
	Shrinks bool
	// Picks says that the op reads no more of its first input than it gives.
	Picks bool
	// Touches, unless nil, gives the bytes that an inferred call reads and writes, in place of the sizes of its values.
	Touches func(c *Call) int
	// Access applies to the op's resource inputs, and to its first input when it runs in place.
	Access Access

	opaque    bool // see Opaque
	in, out   []Arg
	typeVars  []typeVar
	attrTypes map[string]reflect.Type
}

// Arg is one parsed entry of Def.Inputs or Def.Outputs.
type Arg struct {
	Name string
	// Exactly one of DType, TypeAttr and TypeListAttr is set.
	DType                  tensor.DType
	TypeAttr, TypeListAttr string
	// NumberAttr, if set, makes the argument a list of one dtype.
	NumberAttr string

	typeVar int // index of TypeAttr in Def.typeVars
}

type typeVar struct {
	name    string
	allowed tensor.DTypeSet
}

const maxTypeVars = 6

// registry is written only while packages are initialised.
var registry = map[string]*Def{}

// Register adds an op. Call it from init; it panics on a malformed definition.
func Register(def Def) {
	if registry[def.Name] != nil {
		panic("op registered twice: " + def.Name)
	}
	def.attrTypes = map[string]reflect.Type{}
	for _, declared := range []Attrs{def.Defaults, def.Required} {
		for name, value := range declared {
			def.attrTypes[name] = reflect.TypeOf(value)
		}
	}
	def.in, def.out = def.parseArgs(def.Inputs), def.parseArgs(def.Outputs)
	registry[def.Name] = &def
}

// Lookup returns the op's definition, or nil.
func Lookup(name string) *Def { return registry[name] }

// Names lists the registered ops in order.
func Names() []string { return slices.Sorted(maps.Keys(registry)) }

// InputArgs returns the parsed Inputs.
func (d *Def) InputArgs() []Arg { return d.in }

// OutputArgs returns the parsed Outputs.
func (d *Def) OutputArgs() []Arg { return d.out }

// HasNoGradient reports whether the op takes no floats, or gives results that hold none.
func (d *Def) HasNoGradient() bool {
	const carriers = tensor.Inexact | 1<<tensor.Resource | 1<<tensor.Variant
	carries := func(a Arg) bool {
		return a.TypeListAttr != "" || carriers.Has(a.DType) || a.TypeAttr != "" && d.typeVars[a.typeVar].allowed&carriers != 0
	}
	return !slices.ContainsFunc(d.in, carries) || len(d.out) > 0 && !slices.ContainsFunc(d.out, carries)
}

func (d *Def) parseArgs(list string) []Arg {
	var args []Arg
	for entry := range strings.FieldsFuncSeq(list, func(c rune) bool { return c == ',' || c == ' ' }) {
		name, kind, ok := strings.Cut(entry, ":")
		if !ok {
			panic(fmt.Sprintf("op %s: malformed argument %q", d.Name, entry))
		}
		arg := Arg{Name: name}
		if number, rest, ok := strings.Cut(kind, "*"); ok {
			arg.NumberAttr, kind, d.attrTypes[number] = number, rest, reflect.TypeFor[int64]()
		}
		if attr, ok := strings.CutPrefix(kind, "list("); ok {
			arg.TypeListAttr = strings.TrimSuffix(attr, ")")
			d.attrTypes[arg.TypeListAttr] = reflect.TypeFor[[]tensor.DType]()
		} else if arg.DType, ok = tensor.ParseDType(kind); !ok {
			arg.TypeAttr, arg.typeVar, d.attrTypes[kind] = kind, d.typeVarIndex(kind), reflect.TypeFor[tensor.DType]()
		}
		args = append(args, arg)
	}
	return args
}

func (d *Def) typeVarIndex(name string) int {
	if i := slices.IndexFunc(d.typeVars, func(v typeVar) bool { return v.name == name }); i >= 0 {
		return i
	}
	if len(d.typeVars) == maxTypeVars {
		panic("op " + d.Name + " has too many type attributes")
	}
	allowed, ok := d.Types[name]
	if !ok {
		allowed = tensor.Plain
	}
	d.typeVars = append(d.typeVars, typeVar{name, allowed})
	return len(d.typeVars) - 1
}

// IsList reports whether the argument stands for any number of tensors.
func (a *Arg) IsList() bool { return a.NumberAttr != "" || a.TypeListAttr != "" }

// Len returns how many tensors the argument stands for under attrs, or -1 if they do not say.
func (a *Arg) Len(attrs Attrs) int {
	switch {
	case a.NumberAttr != "":
		if n, ok := attrs[a.NumberAttr].(int64); ok && n >= 0 {
			return int(min(n, MaxListLength+1))
		}
	case a.TypeListAttr != "":
		if dtypes, ok := attrs[a.TypeListAttr].([]tensor.DType); ok {
			return len(dtypes)
		}
	default:
		return 1
	}
	return -1
}
