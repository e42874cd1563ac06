package exec

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Chain orders one client's accesses to one variable, and remembers a failed write.
type Chain struct {
	last *Future // done when the latest access has ended; guarded by the executor's chainMu
	err  error   // touched only by the job whose turn it is
}

// Use says that a job's input is a variable, and what the job does with it.
type Use struct {
	Input  int
	Access ops.Access
}

// UsesOf returns the uses of an op's resource inputs.
func UsesOf(op *ops.Op) []Use {
	if !op.Stateful {
		return nil
	}
	var uses []Use
	for i, arg := range op.InputArgs() {
		if arg.IsList() {
			break
		}
		if arg.DType == tensor.Resource {
			uses = append(uses, Use{i, op.Access})
		}
	}
	return uses
}

type turn struct {
	chain  *Chain
	access ops.Access
}

// ChainOf returns the chain of the variable that f will hold.
func (e *Executor) ChainOf(f *Future) *Chain {
	e.chainMu.Lock()
	defer e.chainMu.Unlock()
	return f.chainLocked()
}

func (f *Future) chainLocked() *Chain {
	if f.chain == nil {
		f.chain = new(Chain)
	}
	return f.chain
}

// ReadyOn is Ready for a variable that other futures hold too, all on one chain.
func ReadyOn(chain *Chain, variable *tensor.Tensor) *Future {
	f := Ready(variable)
	f.chain = chain
	return f
}

// joinChains puts j last in line for each of its variables, all at once so
// that two jobs agree on their order everywhere.
func (e *Executor) joinChains(j *Job) {
	j.ended = new(Future)
	e.chainMu.Lock()
	defer e.chainMu.Unlock()
	for _, use := range j.Uses {
		if use.Input >= len(j.Inputs) {
			continue // the op's own check reports the missing input
		}
		chain := j.Inputs[use.Input].chainLocked()
		if i := slices.IndexFunc(j.turns, func(t turn) bool { return t.chain == chain }); i >= 0 {
			if j.turns[i].access != use.Access {
				j.turns[i].access = ops.Update
			}
			continue
		}
		j.turns = append(j.turns, turn{chain, use.Access})
		if chain.last != nil {
			j.await(chain.last)
		}
		chain.last = j.ended
	}
}

// earlierFailure returns the failed write that keeps j from running, if any.
func (j *Job) earlierFailure() error {
	for _, t := range j.turns {
		if t.chain.err != nil && t.access != ops.Overwrite {
			return t.chain.err
		}
	}
	return nil
}

func (j *Job) leaveChains(err error) {
	for _, t := range j.turns {
		if t.access == ops.Overwrite || t.access == ops.Update && t.chain.err == nil {
			t.chain.err = err
		}
	}
	j.ended.Complete(nil, nil)
}
