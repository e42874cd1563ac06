package tfsteps

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// receiving starts a receive, and returns once it has ended or waits.
func receiving(ctx context.Context, table *Table, step int64, key string) <-chan outcome {
	result := make(chan outcome, 1)
	go func() {
		value, err := table.Receive(ctx, step, key)
		result <- outcome{value, err}
	}()
	synctest.Wait()
	return result
}

func counted(live *int) *tensor.Tensor {
	*live++
	return tensor.NewObject(tensor.String, nil, []string{""}, func() { *live-- })
}

func TestEitherSideMayComeFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table Table
		live := 0
		early := receiving(t.Context(), &table, 1, "k")
		step := table.Open(1)
		first, second := counted(&live), counted(&live)
		step.Park("k", first)
		step.Park("k", second)
		step.Park("k", counted(&live))
		if (<-early).value != first || (<-receiving(t.Context(), &table, 1, "k")).value != second {
			t.Error("a key is not a queue")
		}
		waiting := receiving(t.Context(), &table, 1, "other")
		step.Close()
		if err := (<-waiting).err; !errors.Is(err, ErrOver) || live != 2 || table.Len() != 0 {
			t.Errorf("after Close: %v, %d live tensors, %d steps", err, live, table.Len())
		}
	})
}

func TestACancelledReceiveLeavesNothingAndTakesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table Table
		step := table.Open(1)
		ctx, cancel := context.WithCancel(t.Context())
		results := []<-chan outcome{receiving(ctx, &table, 1, "k"), receiving(ctx, &table, 2, "k")}
		cancel()
		for _, result := range results {
			if err := (<-result).err; !errors.Is(err, context.Canceled) {
				t.Error(err)
			}
		}
		live := 0
		step.Park("k", counted(&live))
		if (<-receiving(t.Context(), &table, 1, "k")).value == nil || table.Len() != 1 {
			t.Errorf("the value is gone, or %d steps are left", table.Len())
		}
	})
}

func TestAbortAndFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table Table
		step, live := table.Open(1), 0
		one, all := errors.New("one"), errors.New("all")
		step.Fail("a", one)
		step.Park("b", counted(&live))
		if err := (<-receiving(t.Context(), &table, 1, "a")).err; !errors.Is(err, one) || live != 1 {
			t.Errorf("Fail gave %v and left %d tensors", err, live)
		}
		step.Abort(all)
		parkErr := step.Park("b", counted(&live))
		if err := (<-receiving(t.Context(), &table, 1, "b")).err; !errors.Is(err, all) || !errors.Is(parkErr, all) || live != 0 {
			t.Errorf("Abort gave %v and %v, and left %d tensors", err, parkErr, live)
		}
	})
}

func TestReceivesForStepsThatNeverComeAreBounded(t *testing.T) {
	var table Table
	defer func(limit int) { maxEarly = limit }(maxEarly)
	maxEarly = 8
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var group sync.WaitGroup
		for id := range int64(maxEarly) {
			group.Go(func() { table.Receive(ctx, id, "k") })
		}
		synctest.Wait()
		if _, err := table.Receive(ctx, -1, "k"); status.CodeOf(err) != status.ResourceExhausted {
			t.Error(err)
		}
		cancel()
		group.Wait()
		if table.Len() != 0 || table.early != 0 {
			t.Errorf("%d steps and %d receives are left", table.Len(), table.early)
		}
	})
}
