package exec

import (
	"context"
	"time"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// declareWait bounds how long a value that finds memory tight waits to learn its step's place in line.
const declareWait = 250 * time.Millisecond

// needOf estimates what a prepared call allocates. An output whose size depends on the data is
// taken to have as many elements, or rows, as the largest input has elements.
func needOf(call *ops.Call) int64 {
	bytes := 0.0
	for _, out := range call.Out {
		size := float64(out.Bytes())
		if !out.Shape.Known() {
			count := 1
			for _, arg := range call.Args {
				count = max(count, arg.Size())
			}
			size = min(size*float64(count), float64(tensor.Limit()/2))
		}
		bytes += size
	}
	return int64(min(bytes, float64(2*tensor.Limit())))
}

// admitOp reports whether j may run its op now. Otherwise it is scheduled again when it may.
func (j *Job) admitOp(call *ops.Call) bool {
	if j.claim.admitted || tensor.Limit() == 0 {
		return true
	}
	r, need := &j.executor.room, needOf(call)
	if r.farFromLimit(need) || tensor.NeverFits(need) {
		return true
	}
	if !j.tracked {
		// Submit is running it, and only has to track it if it waits.
		r.mu.Lock()
		first := j.order <= r.oldestLocked()
		r.mu.Unlock()
		if first {
			return true
		}
		j.executor.track(j)
	}
	return j.ask(need)
}

// admitCall is admitOp for a job with a Start.
func (j *Job) admitCall() bool {
	if !j.claim.admitted && j.Step != nil && j.Step.runner != nil && tensor.Limit() > 0 {
		need, _ := j.Step.runner.Demand()
		switch need = min(need, tensor.Limit()); {
		case need <= smallNeed:
		case j.executor.room.farFromLimit(need):
			j.reserve(need)
		case !j.ask(need):
			return false
		}
	}
	j.claim.started.Store(true)
	return true
}

func (j *Job) ask(need int64) bool {
	j.claim.admitted = true
	return j.executor.room.admit(&waiter{job: j, need: need, resume: j.again})
}

func (j *Job) again() { j.executor.schedule(j) }

// retryLater reports whether j, whose op found no memory, will be scheduled again.
func (j *Job) retryLater() bool {
	j.settle(nil)
	if j.executor.track(j); j.claim.retry == nil {
		j.claim.retry = &waiter{job: j, resume: j.again}
	}
	return j.executor.room.retry(j.claim.retry)
}

func (j *Job) reserve(bytes int64) {
	j.claim.reserved.Add(bytes)
	if j.executor.room.reserved.Add(bytes); j.loops() {
		j.executor.room.looping.Add(bytes)
	}
}

// settle swaps the reservation of a job that has run for what its results hold.
func (j *Job) settle(results []*tensor.Tensor) {
	reserved := j.claim.reserved.Load()
	if reserved == 0 {
		return
	}
	var bytes int64
	for _, t := range results {
		bytes += int64(len(t.Bytes()))
	}
	r := &j.executor.room
	r.mu.Lock()
	defer r.mu.Unlock()
	j.reserve(-reserved)
	r.noteTakenLocked(j.order, bytes)
}

func (j *Job) loops() (loops bool) {
	if j.Step != nil && j.Step.runner != nil {
		_, loops = j.Step.runner.Demand()
	}
	return loops
}

func (j *Job) abandoned() bool { return j.ctx.Err() != nil || j.Step != nil && j.Step.ctx.Err() != nil }

// covers reports whether a kernel or an incoming value of j need not ask for memory. A call's
// reservation runs out if it loops, or if sizes were not known in advance.
func (j *Job) covers(need int64) bool {
	reserved := j.claim.reserved.Load()
	return reserved > 0 && j.claim.spent.Add(need) <= reserved || tensor.NeverFits(need) || j.executor.room.farFromLimit(need)
}

// Compute implements graphrun.Scheduler.
func (s *Step) Compute(ctx context.Context, call *ops.Call, run func() error) error {
	j := s.job.Load()
	if j == nil || tensor.Limit() == 0 {
		return run()
	}
	r, resumed := &j.executor.room, make(chan struct{}, 1)
	w := &waiter{job: j, kind: kernel, need: needOf(call), resume: func() { resumed <- struct{}{} }}
	waits := !j.covers(w.need) && !r.admit(w)
	for {
		if waits {
			select {
			case <-resumed:
			case <-ctx.Done():
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
		s.countKernel(j, 1)
		err := run()
		s.countKernel(j, -1)
		if waits = tensor.IsShortage(err) && r.retry(w); !waits {
			return err
		}
	}
}

func (s *Step) countKernel(j *Job, change int32) {
	if s.kernels.Add(change); !j.loops() {
		j.executor.room.kernels.Add(change)
		j.executor.room.computed.Store(true)
	}
}

// whileSent returns a value that stands for value, and counts as unfinished work until it is released.
func (s *Step) whileSent(value rendezvous.Value) rendezvous.Value {
	j := s.job.Load()
	if j == nil || value == nil || len(value.Bytes()) <= smallNeed || tensor.Limit() == 0 {
		return value
	}
	r, arrived := &j.executor.room, new(bool)
	sent := value.Until(func() {
		r.mu.Lock()
		*arrived = true
		r.oldestLocked()
		r.mu.Unlock()
		r.wakeWatcher()
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sending.add(j.order, arrived)
	return sent
}

// whenItFits calls end when a copy whose value has come may end. A small value comes whether or not
// there is room. The client bounds those of unfinished copies, so its copy waits instead.
func (s *Step) whenItFits(value rendezvous.Value, end func()) {
	if j := s.job.Load(); j != nil && value != nil && len(value.Bytes()) <= rendezvous.SmallValue {
		need := int64(len(value.Bytes()))
		if !j.covers(need) && !j.executor.room.admit(&waiter{job: j, kind: arrival, need: need, resume: end}) {
			return
		}
	}
	end()
}

// Later calls found, once and on any goroutine, with owned memory for a value or with why there is none.
type Later func(found func(*tensor.Tensor, error))

// Place returns owned memory for a value that another process is sending to a step of e, or the way
// to get it later, or why there is none. Memory that it returns comes from first.
func (s *Steps) Place(e *Executor, id uint64, dtype tensor.DType, shape tensor.Shape, first tensor.Allocator) (*tensor.Tensor, Later, error) {
	r, need := &e.room, int64(shape.Size()*dtype.Size())
	j, over := s.jobOf(id)
	for start, pause := time.Now(), 50*time.Microsecond; j == nil && !over; pause = min(2*pause, 5*time.Millisecond) {
		// The value is early. Its step will be younger than all that are here.
		if r.farFromLimit(need) || r.takeIfItFits(e.submitted.Load()+1, need) || time.Since(start) > declareWait {
			t, err := first(dtype, shape)
			if !tensor.IsShortage(err) || time.Since(start) > declareWait {
				return t, nil, err
			}
		}
		time.Sleep(pause)
		j, over = s.jobOf(id)
	}
	if over {
		return nil, nil, errStepOver
	}

	w := &waiter{job: j, kind: arrival, need: need}
	allocate := func(from tensor.Allocator) (*tensor.Tensor, error) {
		if j.abandoned() {
			return nil, errStepOver
		}
		t, err := from(dtype, shape)
		j.claim.arriving.Store(err == nil)
		return t, err
	}
	admitted := j.covers(need) || r.tryAdmit(w)
	if admitted {
		if t, err := allocate(first); !tensor.IsShortage(err) {
			return t, nil, err
		}
	}
	return nil, func(found func(*tensor.Tensor, error)) {
		w.resume = func() {
			if t, err := allocate(tensor.New); !tensor.IsShortage(err) || !r.retry(w) {
				found(t, err)
			}
		}
		if admitted || r.admit(w) {
			w.resume()
		}
	}, nil
}

// jobOf returns a step's job, if it has one yet, and whether the step is over.
func (s *Steps) jobOf(id uint64) (j *Job, over bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if step := s.open[id]; step != nil {
		return step.job.Load(), false
	}
	return nil, id <= s.latest
}

func (r *room) takeIfItFits(order uint64, need int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.oldestLocked()
	spared := len(r.waiters) == 0 && r.fitsAheadLocked(need)
	if spared {
		r.noteTakenLocked(order, need)
	}
	return spared
}
