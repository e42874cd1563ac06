package workertest

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// GateOp passes on its first input once the Gate whose ID is its second has been opened.
const GateOp = "TestGate"

// Gate holds one run of GateOp still.
type Gate struct {
	ID int64
	// Reached is closed when the op runs, and Cancelled if it is stopped while it waits.
	Reached, Cancelled chan struct{}
	opened             chan error
}

var (
	gates    sync.Map
	lastGate atomic.Int64
)

// NewGate returns a closed gate.
func NewGate() *Gate {
	g := &Gate{ID: lastGate.Add(1), Reached: make(chan struct{}), Cancelled: make(chan struct{}), opened: make(chan error, 1)}
	gates.Store(g.ID, g)
	return g
}

// Open lets the op end, with err unless that is nil.
func (g *Gate) Open(err error) { g.opened <- err }

func init() {
	ops.Register(ops.Def{Name: GateOp, Inputs: "x:T, gate:int64", Outputs: "y:T", Stateful: true, Slow: true, Shape: ops.SameShape, Kernel: pass})
}

func pass(c *ops.Call) error {
	found, _ := gates.Load(tensor.Data[int64](c.Args[1])[0])
	g := found.(*Gate)
	close(g.Reached)
	select {
	case err := <-g.opened:
		if err == nil {
			c.Results[0] = c.Args[0].Retain()
		}
		return err
	case <-c.Context.Done():
		close(g.Cancelled)
		return context.Cause(c.Context)
	}
}
