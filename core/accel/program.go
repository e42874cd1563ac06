package accel

import (
	"slices"
	"sync"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// slot numbers a value of a program. The arguments come first.
type slot int

// Program is work for one device. It is safe to run concurrently.
type Program struct {
	device *Device
	root   *block
	slots  int
	// constants holds the collected tensor of each slot that has one.
	constants map[slot]*tensor.Tensor
	// eager says that it is one op, which a client issued by itself.
	eager bool

	// mu guards what the blocks remember, and the rest.
	mu sync.Mutex
	// uploaded holds the large constants in the device's memory.
	uploaded map[slot]*tensor.Tensor
}

// block is steps that run in order. They see the slots of the blocks around it.
type block struct {
	// takes lists slots that are set before it runs, and that it may release.
	takes   []slot
	steps   []*step
	results []slot

	// lastUse gives the position of the last step that reads a slot, or one past them all for a result.
	lastUse map[slot]int
	// made gives the position of the step that makes a slot, or -1 for one that it takes.
	made    map[slot]int
	entries map[int]*entry
}

// step is an op, a branch or a loop.
type step struct {
	op *ops.Op
	// node, if not nil, says where it came from.
	node *graph.Node
	// A branch takes its condition, and gives the results of one of its blocks, the first if that is false.
	// A loop takes and gives what it carries. Its blocks, the test and the body, see that in its outputs.
	in, out []slot
	blocks  []*block
	loops   bool

	// reads lists all that it needs from before it, and writes the variables that it may change.
	reads, writes []slot
}

func (s *step) blame(err error) error {
	if s.node == nil {
		return err
	}
	return s.node.Fail(err)
}

// prepare works out who reads what, once all the steps are there.
func (b *block) prepare() {
	b.lastUse, b.made, b.entries = map[slot]int{}, map[slot]int{}, map[int]*entry{}
	for _, v := range b.takes {
		b.made[v] = -1
	}
	for i, s := range b.steps {
		s.prepare()
		for _, v := range s.reads {
			b.lastUse[v] = i
		}
		for _, v := range s.out {
			b.made[v] = i
		}
	}
	for _, v := range b.results {
		b.lastUse[v] = len(b.steps)
	}
}

func (s *step) prepare() {
	if s.reads = slices.Clone(s.in); s.op != nil && s.op.Access != ops.Read {
		s.writes = s.in
	}
	for _, inner := range s.blocks {
		inner.prepare()
		outside := func(v slot) bool {
			_, made := inner.made[v]
			return !made && !slices.Contains(s.out, v)
		}
		for v := range inner.lastUse {
			if outside(v) {
				s.reads = append(s.reads, v)
			}
		}
		for _, each := range inner.steps {
			s.writes = append(s.writes, each.writes...)
		}
	}
	if s.op == nil {
		slices.Sort(s.reads)
		slices.Sort(s.writes)
		s.reads, s.writes = slices.Compact(s.reads), slices.Compact(s.writes)
	}
}

// neededFrom reports whether the value of a slot is read by the step at a position, by a later one, or after the block.
func (b *block) neededFrom(v slot, position int) bool {
	last, used := b.lastUse[v]
	_, own := b.made[v]
	return !own || used && last >= position
}
