package hlo

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// Program is a finished one, with what its caller must know.
type Program struct {
	// Text is nil if there is nothing to run, since every value is an argument or a constant.
	Text   []byte
	Params []Param
	// Outputs lists the results of Text. If Fails is set, the last one is for Outcome.
	Outputs []Type
	Fails   bool
	// Values has an entry for each value that was asked for.
	Values []Source
	// Writes lists the variables' new values, which are right whatever the outcome.
	Writes []Write

	failures []Failure
}

// Param is an argument that the text takes.
type Param struct {
	// Arg is the host's number for it.
	Arg int
	// Alias is the output that may take its memory, or -1.
	Alias int
}

// Source says where a value is: in Constant, unless that is nil, else in an argument, unless Arg is -1, else in an output.
type Source struct {
	Constant    *tensor.Tensor
	Arg, Output int
}

// Write is the new value of the variable whose value was argument Arg.
type Write struct {
	Arg   int
	Value Source
}

// ErrOutOfTurns is the outcome of a program whose loops need too long. It has changed nothing.
var ErrOutOfTurns = errors.New("a loop needs more iterations than one program may make")

// Outcome returns the error that the elements of the last output stand for, if any.
func (p *Program) Outcome(last []int64) error {
	switch code := last[0]; code {
	case 0:
		return nil
	case outOfTurns:
		return ErrOutOfTurns
	default:
		return p.failures[code-1](last[1])
	}
}

// Checks counts the calls of Require so far.
func (b *Builder) Checks() int { return len(b.failures) }

// Blame rewrites the errors of the checks from the given one on.
func (b *Builder) Blame(first int, rewrite func(error) error) {
	for i, fail := range b.failures[first:] {
		b.failures[first+i] = func(detail int64) error { return rewrite(fail(detail)) }
	}
}

// finisher gathers a program's outputs.
type finisher struct {
	*Builder
	outputs []*Value
	places  map[string]int // in outputs
	aliases map[string]int // the output of each argument that has one
	taken   map[int]bool   // the outputs among those
}

// Finish ends a program that gives the values.
func (b *Builder) Finish(values []*Value) *Program {
	f := finisher{Builder: b, places: map[string]int{}, aliases: map[string]int{}, taken: map[int]bool{}}
	p := &Program{Fails: b.ok != nil, failures: b.failures}
	for _, v := range b.variables {
		if v.value == v.first {
			continue
		}
		if v.undoes {
			if v.first == nil || !v.first.Same(v.value.Type) {
				Decline("would change a variable's shape beside a loop")
			}
			v.value = b.failed.Is(EQ, b.Int(outOfTurns)).Pick(v.first, v.value)
		}
		write := Write{v.arg, f.source(v.value)}
		f.alias(v.first, write.Value)
		p.Writes = append(p.Writes, write)
	}
	for _, v := range values {
		source := f.source(v)
		if base := updatedArg(v); base != nil && !b.hasLoop && !slices.ContainsFunc(b.variables, func(of *variable) bool { return of.first == base }) {
			f.alias(base, source)
		}
		p.Values = append(p.Values, source)
	}
	if p.Fails {
		f.source(Concatenate(0, b.failed.Reshape(1), b.detail.Reshape(1)))
	}
	if p.Outputs = Types(f.outputs); len(f.outputs) > 0 {
		f.write(p)
	}
	return p
}

// updatedArg returns the value that updates have made v from, or nil.
func updatedArg(v *Value) *Value {
	updated := false
	for ; v.base != nil; v = v.base {
		updated = updated || v.updated
	}
	if !updated {
		return nil
	}
	return v
}

func (f *finisher) source(v *Value) Source {
	if arg, is := f.args[v.name]; is {
		return Source{Arg: arg}
	}
	if v.recipe != nil && v.recipe.constant != nil {
		return Source{Constant: v.recipe.constant, Arg: -1}
	}
	if _, listed := f.places[v.name]; !listed {
		f.places[v.name], f.outputs = len(f.outputs), append(f.outputs, v)
	}
	return Source{Arg: -1, Output: f.places[v.name]}
}

// alias lets an output take the memory of arg, if that is an argument of its type, and both are free.
func (f *finisher) alias(arg *Value, to Source) {
	if arg == nil || to.Constant != nil || to.Arg >= 0 || f.taken[to.Output] || !arg.Same(f.outputs[to.Output].Type) {
		return
	}
	if _, aliased := f.aliases[arg.name]; !aliased && f.used[arg.name] {
		f.aliases[arg.name], f.taken[to.Output] = to.Output, true
	}
}

func (f *finisher) write(p *Program) {
	used := slices.DeleteFunc(slices.Clone(f.declared), func(v *Value) bool { return !f.used[v.name] })
	params := make([]string, len(used))
	for i, v := range used {
		param := Param{Arg: f.args[v.name], Alias: -1}
		params[i] = v.name + ": " + v.String()
		if output, aliased := f.aliases[v.name]; aliased {
			param.Alias = output
			params[i] += fmt.Sprintf(" {tf.aliasing_output = %d : i32}", output)
		}
		p.Params = append(p.Params, param)
	}
	var text bytes.Buffer
	fmt.Fprintf(&text, "module @tensorwire {\nfunc.func public @main(%s) -> (%s) {\n%s%sreturn %s : %[2]s\n}\n}\n",
		strings.Join(params, ", "), typeList(p.Outputs), f.literals, f.text, f.nameList(f.outputs))
	p.Text = text.Bytes()
}
