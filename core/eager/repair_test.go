package eager_test

import (
	"sync"
	"testing"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/ops"
	. "github.com/tensorwire/tensorwire/tests/workertest"
)

// meshOfTwo splits all but the smallest arrays.
func (c *client) meshOfTwo() *eager.Device {
	return Must(c.Mesh("mesh", []*eager.Device{c.w0, c.w1}, []int{2}, 64))
}

func TestThreadsLoseNoWriteWhileWorkersRestart(t *testing.T) {
	const threads, writes = 4, 60
	c := connect(t, setup{})
	mesh := c.meshOfTwo()
	ones := c.copy(c.full(small, 1), mesh)
	v := c.op(nil, ops.VariableLikeOp, ones)
	c.op(nil, "AssignVariableOp", v, ones)

	var writers sync.WaitGroup
	for thread := range threads {
		writers.Go(func() {
			own := c.op(nil, "AddV2", ones, ones)
			for i := range writes {
				c.op(nil, "AssignAddVariableOp", v, ones)
				own = c.inPlace("AddV2", own, ones)
				if thread == 0 && i%20 == 10 {
					c.workers[i/20%2].Restart()
					c.expect(own, small, int64(i+3))
				}
			}
			c.expect(own, small, writes+2)
		})
	}
	writers.Wait()
	c.expect(c.read(v), small, 1+threads*writes)
	if err := c.Sync(c.caller.Wait); err != nil {
		t.Error(err)
	}
}

func TestHistoryHoldsNoHandleOnAWorker(t *testing.T) {
	c := connect(t, setup{})
	x := c.copy(c.full(small, 1), c.meshOfTwo())
	for range 5 {
		next := c.op(nil, "AddV2", x, x)
		c.release(x)
		x = next
	}
	if held := c.count(0, "live_tensors") + c.count(1, "live_tensors"); held != 2 {
		t.Errorf("the workers hold %d tensors, not one piece each", held)
	}
	c.workers[1].Restart()
	c.expect(x, small, 32)
}
