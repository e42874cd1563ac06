package exec

import (
	"context"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig submits Identity jobs and records the order in which they end.
type rig struct {
	*Executor
	lastID uint64
	mu     sync.Mutex
	ended  []uint64
}

func newRig(t *testing.T) *rig {
	before := tensor.LiveBytes()
	r := &rig{Executor: NewExecutor(context.Background())}
	t.Cleanup(func() {
		<-r.Unfinished().Drained()
		if leaked := tensor.LiveBytes() - before; leaked != 0 {
			t.Errorf("%d bytes leaked", leaked)
		}
		if len(r.ended) != int(r.lastID) {
			t.Errorf("%d jobs gave %d reports", r.lastID, len(r.ended))
		}
	})
	return r
}

func (r *rig) Report(j *Job, _ []*tensor.Tensor, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = append(r.ended, j.ID)
}

// pass takes over the inputs, and returns a future of the first.
func (r *rig) pass(uses []Use, inputs ...*Future) *Future {
	op, _ := ops.Bind("IdentityN", nil)
	r.lastID++
	outputs := make([]*Future, len(inputs))
	for i := range outputs {
		if outputs[i] = new(Future); i > 0 {
			outputs[i].Release()
		}
	}
	r.Submit(&Job{ID: r.lastID, Op: op, Inputs: inputs, Outputs: outputs, Uses: uses, Reporter: r})
	return outputs[0]
}

func one() *tensor.Tensor { return tensor.Of[int32](nil, 1) }

func outcomeOf(f *Future) error {
	<-f.Done()
	defer f.Release()
	_, err := f.Result()
	return err
}

func TestAWaitingJobHoldsUpOnlyItsDependents(t *testing.T) {
	r, late := newRig(t), new(Future)
	chain := late
	for range 100_000 { // too deep for a recursive wake-up
		chain = r.pass(nil, chain)
	}
	if err := outcomeOf(r.pass(nil, Ready(one()))); err != nil || chain.IsDone() {
		t.Fatalf("independent job: %v; dependent done: %v", err, chain.IsDone())
	}
	late.Complete(one(), nil)
	if err := outcomeOf(chain); err != nil {
		t.Error(err)
	}
}

func TestAnErrorKeepsItsOrigin(t *testing.T) {
	r := newRig(t)
	err := outcomeOf(r.pass(nil, r.pass(nil, Failed(status.Invalidf("bad")), Ready(one()))))
	if e := status.Convert(err); e.Origin != 1 || e.Msg != "bad" {
		t.Errorf("got %#v", e)
	}
}

func TestAChainOrdersAccessesAndRemembersAFailedWrite(t *testing.T) {
	r, variable, late := newRig(t), Ready(one()), new(Future)
	defer variable.Release()
	access := func(kind ops.Access, others ...*Future) *Future {
		return r.pass([]Use{{Access: kind}}, append([]*Future{variable.Retain()}, others...)...)
	}
	results := []*Future{access(ops.Update, late), access(ops.Read), access(ops.Update), access(ops.Overwrite), access(ops.Read)}
	late.Complete(nil, status.Invalidf("bad"))
	for i, result := range results {
		if err := outcomeOf(result); (err != nil) != (i < 3) {
			t.Errorf("access %d gave %v", i, err)
		}
	}
	if <-r.Unfinished().Drained(); !slices.IsSorted(r.ended) {
		t.Errorf("ended in the order %v", r.ended)
	}
}

func TestCancelFailsOnlyEarlierJobs(t *testing.T) {
	r, late := newRig(t), new(Future)
	before := r.pass(nil, late.Retain())
	r.Cancel(status.Errorf(status.Cancelled, "stop"))
	after := r.pass(nil, late)
	late.Complete(one(), nil)
	if first, second := outcomeOf(before), outcomeOf(after); status.CodeOf(first) != status.Cancelled || second != nil {
		t.Errorf("got %v and %v", first, second)
	}
}

func TestStepsKeepEarlyValuesAndDropLateOnes(t *testing.T) {
	newRig(t) // checks for leaks
	var steps Steps
	steps.Deliver(3, rendezvous.Key{}, one(), nil) // its step never comes
	steps.Deliver(5, rendezvous.Key{}, one(), nil)
	step := steps.Declare(context.Background(), 5, nil)
	var outcomes []error
	for range 2 {
		step.Recv(rendezvous.Edge{}, func(value rendezvous.Value, err error) {
			value.Release()
			outcomes = append(outcomes, err)
		})
	}
	cause := status.Invalidf("the source failed")
	steps.Abort(5, cause)
	step.End()
	steps.Deliver(5, rendezvous.Key{}, one(), nil)
	if !slices.Equal(outcomes, []error{nil, cause}) || steps.Len() != 0 {
		t.Errorf("outcomes %v, %d steps left", outcomes, steps.Len())
	}
}

func TestAnEarlyValueOutlivesACancelButNotItsStep(t *testing.T) {
	newRig(t) // checks for leaks
	var steps Steps
	cause := status.Errorf(status.Cancelled, "stop")
	steps.Deliver(3, rendezvous.Key{}, one(), nil)
	steps.Deliver(5, rendezvous.Key{}, one(), nil)
	steps.AbortAll(cause)
	step := steps.Declare(context.Background(), 3, nil)
	step.Recv(rendezvous.Edge{}, func(value rendezvous.Value, err error) {
		if value.Release(); err != nil {
			t.Errorf("a step that was issued after the cancel got %v", err)
		}
	})
	step.End()
	if steps.Abort(5, cause); steps.Len() != 0 {
		t.Errorf("%d steps left", steps.Len())
	}
}
