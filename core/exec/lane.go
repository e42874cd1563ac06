package exec

import (
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Accelerator runs ops in memory of its own.
type Accelerator interface {
	// Run launches an inferred call, and sets its results. It calls waiting before anything that may take
	// long. It takes the tensors out of call.Args, but after a failure in place puts the first one back.
	Run(call *ops.Call, site int64, inPlace bool, waiting func()) error
	// FreeBytes is the memory that is left.
	FreeBytes() int64
}

// lane launches the jobs of accelerators, oldest first and one at a time, since a launch takes memory
// at once. A job that has to wait steps aside. Those that then pass it may take a quarter of the free memory.
type lane struct {
	mu sync.Mutex
	// unfinished holds all submitted jobs, and may hold finished ones below a younger top.
	unfinished, ready oldestFirst[*Job]
	// ahead holds the bytes of jobs that passed one which is still unfinished, and aheadBytes their sum.
	ahead      oldestFirst[int64]
	aheadBytes int64
	// held holds the jobs that may not pass.
	held    oldestFirst[*Job]
	driving bool
}

// laneState is what the lane keeps for a job.
type laneState struct {
	// need is the size of its results.
	need         int64
	passes, left bool
}

func (l *lane) enter(j *Job) {
	j.lane = new(laneState)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unfinished.add(j.order, j)
}

// add takes a job whose inputs are there.
func (l *lane) add(j *Job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ready.add(j.order, j)
	l.startLocked()
}

func (l *lane) startLocked() {
	if !l.driving && len(l.ready) > 0 {
		l.driving = true
		go l.drive()
	}
}

func (l *lane) leave(j *Job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if j.lane.left = true; l.unfinished[0].value != j {
		return
	}
	for len(l.unfinished) > 0 && l.unfinished[0].value.lane.left {
		l.unfinished.take()
	}
	for len(l.ahead) > 0 && (len(l.unfinished) == 0 || l.ahead.reaches(l.unfinished[0].order)) {
		l.aheadBytes -= l.ahead.take()
	}
	// Only the oldest are tried again, so that a long line costs no more than a short one.
	for len(l.held) > 0 && l.admitLocked(l.held[0].value) {
		next := l.held.take()
		l.ready.add(next.order, next)
	}
	l.startLocked()
}

func (l *lane) admitLocked(j *Job) bool {
	if !j.lane.passes && l.unfinished[0].value != j && j.lane.need > smallNeed {
		if 4*(l.aheadBytes+j.lane.need) > j.On.FreeBytes()+l.aheadBytes {
			return false
		}
		l.ahead.add(j.order, j.lane.need)
		l.aheadBytes += j.lane.need
	}
	j.lane.passes = true
	return true
}

func (l *lane) drive() {
	for {
		l.mu.Lock()
		if len(l.ready) == 0 {
			l.driving = false
			l.mu.Unlock()
			return
		}
		j := l.ready.take()
		l.mu.Unlock()
		var aside atomic.Bool
		l.launch(j, func() {
			if !aside.Swap(true) {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.driving = false
				l.startLocked()
			}
		})
		if aside.Load() {
			return
		}
	}
}

func (l *lane) launch(j *Job, waiting func()) {
	err := j.takeArgs()
	call := &ops.Call{Op: j.Op, Context: j.ctx, Device: j.Device, Args: j.args}
	if err == nil {
		err = call.Describe()
	}
	if err == nil {
		j.lane.need = 0
		for _, out := range call.Out {
			j.lane.need += int64(out.Bytes())
		}
		if !l.admit(j) {
			return
		}
		j.executor.OpsRun.Add(1)
		err = j.On.Run(call, j.Site, j.InPlace, waiting)
	}
	j.finish(call.Results, err)
	l.leave(j)
}

func (l *lane) admit(j *Job) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.admitLocked(j) {
		l.held.add(j.order, j)
	}
	return j.lane.passes
}

// download brings to the host the arguments of a job for the CPU, and then has it scheduled again.
func (j *Job) download() {
	if err := tensor.MoveToHost(j.args); err == nil {
		j.again()
	} else if !tensor.IsShortage(err) || !j.retryLater() {
		j.finish(nil, err)
	}
}
