package files

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// mostScratch bounds what a job's tasks hold together, unless one alone needs more.
const mostScratch = 256 << 20

// Job is one running op. It shares the worker's threads and some memory among the op's tasks.
type Job struct {
	context.Context
	Root *Root

	done    atomic.Int64
	helpers *semaphore.Weighted
	scratch *semaphore.Weighted
	budget  int64
}

func newJob(ctx context.Context, root *Root) *Job {
	budget := int64(mostScratch)
	if limit := tensor.Limit(); limit > 0 {
		budget = min(budget, limit/16+1)
	}
	return &Job{
		Context: ctx, Root: root, budget: budget,
		helpers: semaphore.NewWeighted(int64(parallel.Threads() - 1)), scratch: semaphore.NewWeighted(budget),
	}
}

// Advance counts bytes of tensors that have been read or written.
func (j *Job) Advance(bytes int) { j.done.Add(int64(bytes)) }

// Each runs n tasks on this goroutine and on any of the job's threads that are free, so tasks may
// call it too. It stops at a failure, and returns the error of the first task that failed.
func (j *Job) Each(n int, task func(i int) error) error {
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		next    int
		failure error
	)
	failed := n
	run := func(i int) (err error) {
		defer status.Recover(&err)
		if err := j.Err(); err != nil {
			return err
		}
		return task(i)
	}
	var work func()
	work = func() {
		for {
			mu.Lock()
			i, over := next, next >= n || failure != nil
			next++
			mu.Unlock()
			if over {
				return
			}
			if i+1 < n && j.helpers.TryAcquire(1) {
				running.Go(func() {
					defer j.helpers.Release(1)
					work()
				})
			}
			if err := run(i); err != nil {
				mu.Lock()
				if i < failed {
					failed, failure = i, err
				}
				mu.Unlock()
			}
		}
	}
	work()
	running.Wait()
	return failure
}

// WithScratch runs a task that needs about so many bytes, once other tasks leave room for that.
// The task must not call it again.
func (j *Job) WithScratch(bytes int, task func(*Scratch) error) error {
	weight := min(int64(bytes), j.budget)
	if err := j.scratch.Acquire(j, weight); err != nil {
		return err
	}
	defer j.scratch.Release(weight)
	var s Scratch
	defer s.Release()
	return task(&s)
}

// Scratch lends memory that counts against the worker's limit.
type Scratch struct{ held []*tensor.Tensor }

// Get returns n bytes with any contents, which last until Release.
func (s *Scratch) Get(n int) ([]byte, error) {
	t, err := tensor.New(tensor.Uint8, tensor.Shape{n})
	if err != nil {
		return nil, err
	}
	s.held = append(s.held, t)
	return t.Bytes()[:n:n], nil
}

// Release takes back all that Get gave.
func (s *Scratch) Release() {
	tensor.ReleaseAll(s.held)
	s.held = nil
}
