package pybridge

import (
	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/status"
)

// The functions here serve displays. They give a failure as part of their
// result, so that it does not count as seen, and leave none of their own unseen.

// PreviewCluster is Stats within a timeout, and waits for no work.
func PreviewCluster(cluster int64, timeout float64) (_ []WorkerStats, err error) {
	defer guard(&err)
	c, err := clusterOf(cluster)
	if err != nil {
		return nil, err
	}
	workers, err := c.PeekStats(duration(timeout), wait)
	return statsOf(workers), err
}

// Attempt is the result of a step that has a timeout. At most one field is set.
type Attempt struct {
	Tensor   int64
	TimedOut bool
	Failure  *status.Error
}

// attempt calls step with a Waiter for the timeout. step may return an owned handle.
func attempt(timeout float64, step func(eager.Caller) (*eager.Handle, error)) (result Attempt, _ error) {
	briefly := waitAtMost(timeout)
	var noting exec.Waiter = func(done <-chan struct{}) error {
		err := briefly(done)
		result.TimedOut = err != nil
		return err
	}
	h, err := step(eager.Caller{Site: eager.QuietSite, Wait: noting})
	switch {
	case status.CodeOf(err) == interrupted:
		return result, err
	case err != nil && !result.TimedOut:
		result.Failure = status.Convert(err)
	case h != nil:
		result.Tensor = store(h)
	}
	return result, nil
}

// PreviewWait waits for a tensor.
func PreviewWait(tensor int64, timeout float64) (_ Attempt, err error) {
	defer guard(&err)
	return attempt(timeout, func(quiet eager.Caller) (*eager.Handle, error) {
		return using(tensor, func(h *eager.Handle) (*eager.Handle, error) { return nil, h.Wait(quiet.Wait) })
	})
}

// PreviewExecute issues an op of one output on its first input's device.
func PreviewExecute(op int64, inputs []int64, timeout float64) (_ Attempt, err error) {
	defer guard(&err)
	return attempt(timeout, func(quiet eager.Caller) (*eager.Handle, error) {
		handles, err := loadAll(nil, inputs)
		if err != nil {
			return nil, err
		}
		defer eager.ReleaseAll(handles)
		outputs, err := client.Execute(&eager.Request{Caller: quiet, Op: signature(op), Inputs: handles, Device: handles[0].Device()}, nil)
		if err != nil {
			return nil, err
		}
		return outputs[0], nil
	})
}

// PreviewDownload starts a copy to this process.
func PreviewDownload(tensor int64, timeout float64) (_ Attempt, err error) {
	defer guard(&err)
	return attempt(timeout, func(quiet eager.Caller) (*eager.Handle, error) {
		return using(tensor, func(h *eager.Handle) (*eager.Handle, error) { return client.Copy(quiet, h, client.CPU) })
	})
}
