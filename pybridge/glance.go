package pybridge

import (
	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/status"
)

// The functions here serve displays. They give a failure as part of their
// result, so that it does not count as seen, and leave none of their own unseen.

// GlanceAtCluster returns a JSON list with each worker's counts or its failure, within a timeout.
func GlanceAtCluster(cluster int64, timeout float64) string {
	return withCluster(cluster, func(c *eager.Cluster) (any, error) {
		stats, err := c.PeekStats(duration(timeout), wait)
		rows := make([]map[string]any, len(stats))
		for i, worker := range stats {
			rows[i] = map[string]any{"Task": worker.Member.Task.String(), "Address": worker.Member.Address(), "Counts": worker.Counts}
			if worker.Err != nil {
				rows[i]["Failure"] = status.Convert(worker.Err)
			}
		}
		return rows, err
	})
}

// glance is the JSON result of a look at a tensor: at most one of Late, Failure and a success.
type glance struct {
	Tensor  int64
	Late    bool
	Failure *status.Error
}

// glanceAt calls look with a Waiter for the timeout. look may return an owned handle.
func glanceAt(timeout float64, look func(eager.Caller) (*eager.Handle, error)) string {
	return document(func() (any, error) {
		var result glance
		briefly := waitAtMost(timeout)
		var noting exec.Waiter = func(done <-chan struct{}) error {
			err := briefly(done)
			result.Late = err != nil
			return err
		}
		h, err := look(eager.Caller{Site: eager.QuietSite, Wait: noting})
		switch {
		case status.CodeOf(err) == interrupted:
			return nil, err
		case err != nil && !result.Late:
			result.Failure = status.Convert(err)
		case h != nil:
			result.Tensor = store(h)
		}
		return result, nil
	})
}

// GlanceWait waits for a tensor.
func GlanceWait(tensor int64, timeout float64) string {
	return glanceAt(timeout, func(quiet eager.Caller) (*eager.Handle, error) {
		return using(tensor, func(h *eager.Handle) (*eager.Handle, error) { return nil, h.Wait(quiet.Wait) })
	})
}

// GlanceExecute issues an op of one output on its first input's device.
func GlanceExecute(op int64, inputs string, timeout float64) string {
	return glanceAt(timeout, func(quiet eager.Caller) (*eager.Handle, error) {
		numbers, err := parseInts[int64](inputs)
		if err != nil {
			return nil, err
		}
		handles, err := loadAll(nil, numbers)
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

// GlanceDownload starts a copy to this process.
func GlanceDownload(tensor int64, timeout float64) string {
	return glanceAt(timeout, func(quiet eager.Caller) (*eager.Handle, error) {
		return using(tensor, func(h *eager.Handle) (*eager.Handle, error) { return client.Copy(quiet, h, client.CPU) })
	})
}
