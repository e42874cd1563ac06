package eager_test

import (
	"sync"
	"testing"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	. "github.com/tensorwire/tensorwire/tests/workertest"
)

// deferred returns a stand-in that the caller owns.
func (c *client) deferred(name string, inputs ...*eager.Handle) *eager.Handle {
	return Must(c.Defer(&eager.Request{Caller: c.caller, Op: Must(ops.Bind(name, nil)), Inputs: inputs}))
}

// issued takes over a stand-in.
func (c *client) issued(standIn *eager.Handle) *eager.Handle {
	defer standIn.Release()
	return c.own(Must(c.Issued(standIn)), 1)
}

func TestThreadsDeferOpsTogether(t *testing.T) {
	c := connect(t, setup{})
	c.DeferFrom(small)
	var threads sync.WaitGroup
	for _, on := range []*eager.Device{c.CPU, c.w0, c.w0, c.w1} {
		x := c.copy(c.full(large, 3), on)
		threads.Go(func() {
			for length := 1; length < 150; length += 12 {
				total := x.Retain()
				for range length {
					next := c.deferred("AddV2", total, x)
					total.Release()
					total = next
				}
				c.expect(c.issued(total), large, 3*int64(length+1))
			}
			c.expect(x, large, 3)
		})
	}
	threads.Wait()
}

func TestADeferredOpRunsUnasked(t *testing.T) {
	c := connect(t, setup{})
	c.DeferFrom(small)
	x := c.op(nil, "Neg", c.full(large, 3))
	before := tensor.LiveBytes()
	flags := c.deferred("Less", x, x)
	defer flags.Release()
	c.release(x)
	Eventually(t, "the op lets go of its input", func() bool { return tensor.LiveBytes() < before })
}

func TestADeferredOpPassesOnItsInputsFailure(t *testing.T) {
	c := connect(t, setup{})
	c.DeferFrom(small)
	x, gate := c.gated(c.w0, c.full(large, 3))
	negated := c.deferred("Neg", x)
	doubled := c.deferred("AddV2", negated, negated)
	negated.Release()
	gate.Open(errGate)
	c.expectFailure(c.issued(doubled), status.OutOfRange, "the gate says no", GateOp)
}
