package eager

import (
	"context"
	"sync"
	"time"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
)

// Task says where a task of a cluster is.
type Task struct {
	Job     string
	Index   int
	Address string
}

func (t Task) name() device.Name {
	return device.Name{Job: t.Job, Task: t.Index, Index: device.Unset}
}

// Connect adds workers to the cluster: all of them, or none if one cannot be reached in time.
func (cl *Cluster) Connect(tasks []Task, timeout time.Duration, wait exec.Waiter) error {
	if err := cl.Err(); err != nil {
		return err
	}
	for _, task := range tasks {
		if !device.ValidJob(task.Job) || task.Job == device.ClientJob {
			return status.Invalidf("%q cannot name a job: use letters, digits and underscores, and not %q", task.Job, device.ClientJob)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	workers := make([]remote.Worker, len(tasks))
	var dialing sync.WaitGroup
	var once sync.Once
	var failure error
	fail := func(err error) {
		once.Do(func() { failure = err })
		cancel()
	}
	for i, task := range tasks {
		dialing.Go(func() {
			var err error
			if workers[i], err = cl.dial(ctx, task); err != nil {
				fail(status.Prefixf(err, "cannot connect to worker %v at %s", task.name(), task.Address))
			}
		})
	}
	done := make(chan struct{})
	go func() {
		dialing.Wait()
		close(done)
	}()
	interruption := wait(done)
	if interruption != nil {
		fail(interruption)
		<-done
		failure = interruption
	}
	for i, worker := range workers {
		if failure == nil {
			cl.add(tasks[i].name(), worker)
		} else if worker != nil {
			go worker.Close(failure)
		}
	}
	return failure
}

func (cl *Cluster) dial(ctx context.Context, task Task) (worker remote.Worker, err error) {
	defer status.Recover(&err)
	for _, dial := range cl.dialers {
		if worker, err = dial(ctx, task.Address, task.name(), cl.options); status.CodeOf(err) != status.Unimplemented {
			break
		}
	}
	return worker, err
}
