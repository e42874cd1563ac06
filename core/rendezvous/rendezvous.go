// Package rendezvous matches sends with receives by key, within one step.
package rendezvous

import (
	"sync"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Key names one transfer within a step.
type Key struct {
	// Name is unique among a step's edges.
	Name string
	// Frame and Iteration tell a loop's transfers apart, and are 0 outside loops.
	Frame     uint64
	Iteration int64
}

// Edge is a key with its route.
type Edge struct {
	Key
	// From and To are full device names.
	From, To string
	// Incarnation is From's, which TensorFlow's keys include.
	Incarnation uint64
}

// Value is an owned tensor, or nil for the dead token of a branch not taken.
type Value = *tensor.Tensor

// SmallValue is the size up to which a value is sent whether or not its receiver has room.
const SmallValue = 32 << 10

// Rendezvous is one step's transport, as the ops of one process see it. Neither method blocks.
type Rendezvous interface {
	// Send takes over value, also when it fails.
	Send(edge Edge, value Value) error
	// Recv calls deliver exactly once, perhaps before it returns, on any goroutine.
	Recv(edge Edge, deliver func(Value, error))
}

// Table is the Rendezvous within one process. Each key is a queue: a send
// satisfies one receive, and either may come first. The zero value is ready.
type Table struct {
	mu      sync.Mutex
	sent    lists.Queues[Key, Value]
	waiting lists.Queues[Key, func(Value, error)]
	err     error
}

// Send implements Rendezvous.
func (t *Table) Send(edge Edge, value Value) error {
	t.mu.Lock()
	if err := t.err; err != nil {
		t.mu.Unlock()
		value.Release()
		return err
	}
	deliver, ok := t.waiting.Pop(edge.Key)
	if !ok {
		t.sent.Push(edge.Key, value)
	}
	t.mu.Unlock()
	if ok {
		deliver(value, nil)
	}
	return nil
}

// Recv implements Rendezvous.
func (t *Table) Recv(edge Edge, deliver func(Value, error)) {
	t.mu.Lock()
	err := t.err
	value, ok := t.sent.Pop(edge.Key)
	if !ok && err == nil {
		t.waiting.Push(edge.Key, deliver)
	}
	t.mu.Unlock()
	if ok || err != nil {
		deliver(value, err)
	}
}

// Waiting reports whether any receive lacks its value.
func (t *Table) Waiting() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.waiting) > 0
}

// Abort frees what was sent, and fails every present and later receive and
// send with err. Only the first call counts.
func (t *Table) Abort(err error) {
	t.mu.Lock()
	sent, waiting := t.sent, t.waiting
	t.sent, t.waiting = nil, nil
	if t.err == nil {
		t.err = err
	}
	t.mu.Unlock()
	for _, values := range sent {
		tensor.ReleaseAll(values)
	}
	for _, receivers := range waiting {
		for _, deliver := range receivers {
			deliver(nil, err)
		}
	}
}
