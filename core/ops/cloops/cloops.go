// Package cloops holds the vector loops of elementwise ops and reductions. They are C, written once
// for every dtype and compiled for each kind of CPU, where Go's vector types would need a copy for
// each of both. All kinds give the same bits. Every loop has a portable twin in Go, with its op.
//
// Nothing here checks bounds. The package imports none of ours, so that it is seldom compiled again.
package cloops

import (
	"slices"
	"strings"
	"sync"
	"unsafe"
)

const (
	// Unit is the shortest run or row that a Fold takes.
	Unit = 64
	// Most bounds a Program's inputs, and its steps.
	Most = 32

	blockBytes  = 2048
	maxOperands = 3
)

// Set is the code for one kind of CPU. A nil Set has none.
type Set struct {
	Name string
	code map[string]uintptr
	// pairs has the loops that do the work of two.
	pairs map[[2]uintptr]uintptr
}

func newSet(name string, code map[string]uintptr) *Set {
	s := &Set{name, code, map[[2]uintptr]uintptr{}}
	for name, both := range code {
		if first, rest, isPair := strings.Cut(name, "_then_"); isPair {
			s.pairs[[2]uintptr{code[first+rest[strings.LastIndex(rest, "_"):]], code[rest]}] = both
		}
	}
	return s
}

// Sets lists those that this CPU can run, the best last. GODEBUG=cpu.avx2=off leaves none.
var Sets = sync.OnceValue(available)

// Best returns the fastest Set, or nil.
func Best() *Set {
	if sets := Sets(); len(sets) > 0 {
		return sets[len(sets)-1]
	}
	return nil
}

// find takes a dtype by its name. A signed integer with no code of its own shares the unsigned one's.
func (s *Set) find(name, dtype string) uintptr {
	if s == nil {
		return 0
	}
	if dtype == "bool" {
		dtype = "boolean"
	}
	if code, found := s.code[name+"_"+dtype]; found {
		return code
	}
	return s.code[name+"_u"+dtype]
}

// step and input are those of cloops.h.
type (
	step struct {
		run, widen, narrow uintptr
		arity, width       int32
		widths, operands   [maxOperands]int32
	}
	input struct {
		at          uintptr
		stride      int
		width, kind int32
	}
)

// Loop computes each element of a result from the matching ones of its operands.
type Loop struct {
	step   step
	runner uintptr
	set    *Set
}

// Loop returns the one of loops.h with that name, or nil. Its result and operands have elements of so many bytes.
func (s *Set) Loop(name, dtype string, result int, operands ...int) *Loop {
	run := s.find(name, dtype)
	if run == 0 {
		return nil
	}
	l := &Loop{step{run: run, arity: int32(len(operands)), width: int32(result)}, s.code["run_program"], s}
	for i, width := range operands {
		l.step.widths[i], l.step.operands[i] = int32(width), int32(i)
	}
	return l
}

// Between returns l with its operands passed through widen, and its result through narrow unless that is nil.
func (l *Loop) Between(widen, narrow *Loop) *Loop {
	joined := *l
	joined.step.widen = widen.step.run
	for i := range l.step.arity {
		joined.step.widths[i] = widen.step.widths[0]
	}
	if narrow != nil {
		joined.step.narrow, joined.step.width = narrow.step.run, narrow.step.width
	}
	return &joined
}

// Run computes n elements. out may be the very memory of an operand.
func (l *Loop) Run(n int, out, x, y, z unsafe.Pointer) {
	if n > 0 {
		callLoop(l, n, out, x, y, z)
	}
}

// Mode says how a Program treats the caches.
type Mode int

const (
	// Cached leaves them to the processor.
	Cached Mode = iota
	// Streams asks ahead for the inputs.
	Streams
	// Uncached also writes the result past them. Other threads may not see it until a store fence.
	Uncached
)

// Program is loops that are taken together, on one block of elements after another.
type Program struct {
	steps        [Most]step
	inputs       [Most]input
	count, given int
	runner       uintptr
	set          *Set
	scratch      []byte
}

// Reset leaves it so many inputs and no steps.
func (p *Program) Reset(inputs int) { p.count, p.given = 0, len(p.inputs[:inputs]) }

// Append adds a step. Its operands number the inputs first, and then the earlier steps.
func (p *Program) Append(l *Loop, operands [maxOperands]int) {
	next := &p.steps[p.count]
	*next, p.runner, p.set = l.step, l.runner, l.set
	for i, operand := range operands {
		next.operands[i] = int32(operand)
	}
	p.count++
}

// Join has one loop take two steps in a row, where it can and nothing else needs the first. No bit changes.
func (p *Program) Join() {
	for i := range p.count - 1 {
		first, second, between := &p.steps[i], &p.steps[i+1], int32(p.given+i)
		uses := func(s step) bool { return slices.Contains(s.operands[:s.arity], between) }
		both := p.set.pairs[[2]uintptr{first.run, second.run}]
		if both == 0 || first.widen|second.widen != 0 || !uses(*second) || slices.ContainsFunc(p.steps[i+2:p.count], uses) {
			continue
		}
		if other := second.operands[0] + second.operands[1] - between; other != between {
			second.run, second.arity, second.operands = both, 3, [...]int32{first.operands[0], first.operands[1], other}
			first.run = 0
		}
	}
}

// IsOneLoop reports whether all steps but the last have been joined to others.
func (p *Program) IsOneLoop() bool {
	return !slices.ContainsFunc(p.steps[:p.count-1], func(s step) bool { return s.run != 0 })
}

// Kind says what an input of a Program is.
type Kind int32

const (
	// Near elements are in the caches, or will be by the time that they are read.
	Near Kind = iota
	// Far ones are worth asking ahead for.
	Far
	// Repeated is a single element for each row.
	Repeated
)

// Point says where an input is, and how many elements apart its rows start. The caller keeps the memory alive.
func (p *Program) Point(i int, at unsafe.Pointer, stride, width int, kind Kind) {
	p.inputs[i] = input{uintptr(at), stride * width, int32(width), int32(kind)}
}

// Run computes rows of n elements of the last step. out may be the very memory of an input.
func (p *Program) Run(out unsafe.Pointer, n, rows int, mode Mode) {
	if size := (p.given + p.count + maxOperands + 1) * blockBytes; len(p.scratch) < size {
		p.scratch = make([]byte, size)
	}
	callProgram(p, out, n, rows, mode)
}

// Fold is a loop of folds.h, or 0.
type Fold uintptr

// Fold returns the one with that name.
func (s *Set) Fold(name, dtype string) Fold { return Fold(s.find(name, dtype)) }

// Run gives count results. Each is of a run of n elements, or of a column of n rows that start stride elements apart.
func (f Fold) Run(out, x, others []byte, count, n, stride int) {
	callFold(f, out, x, others, count, n, stride)
}
