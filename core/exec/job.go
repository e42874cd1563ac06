package exec

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Job is one op, or one piece of work that ends by calling back.
type Job struct {
	// ID becomes the origin of the job's own errors, and Site their source line.
	ID     uint64
	Site   int64
	Device string
	// Exactly one of Op and Start is set. Start takes over args, must not
	// block, and calls done once, with owned results.
	Op    *ops.Op
	Start func(args []*tensor.Tensor, done func([]*tensor.Tensor, error))
	// On, unless nil, runs Op in place of its kernel.
	On Accelerator
	// TakesResident says that Start can use arguments in an accelerator's memory, which are else copied to the host.
	TakesResident bool
	// Inputs are owned by the job, which gives them up as it starts. An input
	// without other owners may then be overwritten.
	Inputs  []*Future
	Outputs []*Future
	Uses    []Use
	// InPlace says that the op's one output replaces its first input. If the job
	// fails, the output keeps that input's elements for an op whose Access is Overwrite.
	InPlace bool
	// Step, if set, is the one whose part this job is. Its values then wait for memory with the job.
	Step *Step
	// Reporter is told how the job ended, exactly once.
	Reporter Reporter

	executor *Executor
	ctx      context.Context
	order    uint64
	missing  atomic.Int32
	tracked  bool
	hasOld   bool // whether args[0] holds the elements that an in-place op replaces
	entry    Entry
	claim    claim
	args     []*tensor.Tensor
	argSpace [3]*tensor.Tensor
	turns    []turn
	ended    *Future
	lane     *laneState
}

// Reporter hears of a failure before the job's outputs fail, so that a root
// cause is reported before its consequences, and of a success after they are ready.
type Reporter interface {
	// Report must not block. results are valid during the call.
	Report(j *Job, results []*tensor.Tensor, err error)
}

func (j *Job) await(f *Future) {
	j.missing.Add(1)
	if !f.watch(j) {
		j.missing.Add(-1)
	}
}

func (j *Job) futureDone() {
	switch {
	case j.missing.Add(-1) != 0:
	case j.On != nil:
		j.executor.lane.add(j)
	case j.Start != nil && len(j.Outputs) == 0 && len(j.Uses) == 0:
		j.attempt(true, false) // it does not block and readies no other job, so it needs no goroutine
	default:
		j.executor.schedule(j)
	}
}

// takeArgs swaps the input futures for their tensors, and returns what keeps the job from running.
func (j *Job) takeArgs() error {
	var failure error
	if j.args == nil {
		j.args = j.argSpace[:0]
		for i, input := range j.Inputs {
			value, err := input.Result()
			if i == 0 && j.InPlace && input.value != nil {
				value, j.hasOld = input.value, true
				if j.Op != nil && j.Op.Access == ops.Overwrite {
					err = nil
				}
			}
			if value != nil {
				j.args = append(j.args, value.Retain())
			}
			if failure == nil {
				failure = err
			}
			input.Release()
		}
		clear(j.Inputs)
		j.Inputs = nil
	}
	if failure == nil {
		failure = j.earlierFailure()
	}
	if failure == nil && j.ctx.Err() != nil {
		failure = context.Cause(j.ctx)
	}
	return failure
}

var calls = sync.Pool{New: func() any { return new(ops.Call) }}

// outcome says what became of an attempt to run a job.
type outcome int

const (
	handled outcome = iota
	tooSlow
	shortOfMemory
)

// attempt runs j, whose inputs are done. With quickOnly it leaves a long op
// alone. With mayRetry it leaves alone one that ran out of memory, or that
// would copy a large tensor to write to it, since running jobs may be what holds either.
func (j *Job) attempt(quickOnly, mayRetry bool) outcome {
	if err := j.takeArgs(); err != nil {
		j.finish(nil, err)
		return handled
	}
	if !j.TakesResident && tensor.AnyResident(j.args) {
		j.executor.track(j)
		go j.download()
		return handled
	}
	if j.Start != nil {
		j.executor.track(j)
		if !j.admitCall() {
			return handled
		}
		args := j.args
		j.args = nil
		j.Start(args, j.finish)
		return handled
	}
	call := calls.Get().(*ops.Call)
	defer calls.Put(call)
	call.Op, call.Context, call.Device, call.Args = j.Op, j.ctx, j.Device, j.args
	err := call.Prepare()
	if err == nil {
		if quickOnly && !call.Quick() {
			return tooSlow
		}
		if mayRetry && j.InPlace && !j.args[0].Exclusive() && j.Op.Access != ops.Overwrite && !call.Quick() {
			return shortOfMemory
		}
		if !j.admitOp(call) {
			return handled
		}
		err = j.executor.RunKernel(call, j.Site)
	}
	if err != nil {
		if mayRetry && tensor.IsShortage(err) {
			return shortOfMemory
		}
		if !tensor.IsShortage(err) || !j.retryLater() {
			j.finish(nil, err)
		}
		return handled
	}
	j.finish(call.Results, nil)
	return handled
}

func (j *Job) finish(results []*tensor.Tensor, err error) {
	j.settle(results)
	if err == nil && len(results) != len(j.Outputs) {
		err = status.Invalidf("gives %d results, not the %d expected", len(results), len(j.Outputs))
		tensor.ReleaseAll(results)
	}
	var old *tensor.Tensor
	if err != nil && j.hasOld && len(j.args) > 0 && len(j.Outputs) == 1 {
		old = j.args[0].RetainIfAny()
	}
	tensor.ReleaseAll(j.args)
	if err != nil {
		err = j.blame(err)
		j.Reporter.Report(j, nil, err)
		for _, output := range j.Outputs {
			output.Complete(old, err)
		}
	} else {
		for i, output := range j.Outputs {
			output.Complete(results[i], nil)
		}
		j.Reporter.Report(j, results, nil)
	}
	if j.ended != nil {
		j.leaveChains(err)
	}
	if j.tracked {
		j.executor.unfinished.Remove(&j.entry)
		j.executor.room.wakeWatcher()
	}
}

// blame names j in an error that arose here, and passes on an input's error as it is.
func (j *Job) blame(err error) error {
	if status.Convert(err).Origin != 0 {
		return err
	}
	name := ""
	if j.Op != nil {
		name = j.Op.Name
	}
	return status.From(status.At(err, name, j.Device, j.Site), j.ID)
}
