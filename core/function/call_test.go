package function

import (
	"context"
	"sync"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// These run a whole function in one process, which only tests do.

// Runner starts one component of a call, wherever its task is, and calls done
// exactly once. It must not wait for the component, and must stop it when ctx ends.
type Runner func(ctx context.Context, c *Component, done func(error))

// Launch starts every component through run, and calls done once all have
// ended. The first failure ends the others' context and is what done is given.
func (in *Instance) Launch(ctx context.Context, run Runner, done func(error)) {
	ctx, cancel := context.WithCancelCause(ctx)
	var mu sync.Mutex
	var first error
	running := len(in.Components) + 1
	ended := func(err error) {
		mu.Lock()
		if first == nil {
			first = err
		}
		running--
		last, cause := running == 0, first
		mu.Unlock()
		if err != nil || last {
			cancel(cause)
		}
		if last {
			done(cause)
		}
	}
	for _, c := range in.Components {
		run(ctx, c, ended)
	}
	ended(nil)
}

// Values holds a call's arguments or results: the members of each packed one,
// and a single tensor for each other.
type Values [][]*tensor.Tensor

// Release releases every tensor.
func (v Values) Release() {
	for _, members := range v {
		tensor.ReleaseAll(members)
	}
}

// Call runs all the components in this process, whatever their tasks, and waits
// for them. The caller still owns args, and owns the results.
func (in *Instance) Call(ctx context.Context, args Values) (Values, error) {
	if err := in.checkArgs(args); err != nil {
		return nil, err
	}
	var table rendezvous.Table
	results, ended := in.newResults(), make(chan error, 1)
	in.Launch(ctx, func(ctx context.Context, c *Component, done func(error)) {
		taken := make([]*tensor.Tensor, len(c.Args))
		for i, arg := range c.Args {
			taken[i] = args[arg.Index][position(arg.Slot)].Retain()
		}
		c.Run(ctx, &table, taken, func(given []*tensor.Tensor, err error) {
			for i, t := range given {
				results[c.Results[i].Index][position(c.Results[i].Slot)] = t
			}
			done(err)
		})
	}, func(err error) { ended <- err })
	err := <-ended
	table.Abort(context.Canceled)
	if err != nil {
		results.Release()
		return nil, err
	}
	return results, nil
}

func position(slot graph.Slot) int { return max(slot.Member, 0) }

func (in *Instance) checkArgs(args Values) error {
	if len(args) != in.NumArgs {
		return status.Invalidf("the function takes %d arguments, not %d", in.NumArgs, len(args))
	}
	for _, c := range in.Components {
		for _, arg := range c.Args {
			members := args[arg.Index]
			if arg.Member == graph.Whole && len(members) != 1 {
				return status.Invalidf("argument %d must be one tensor, not %d", arg.Index, len(members))
			}
			if arg.Member >= len(members) {
				return status.Invalidf("argument %d has no member %d", arg.Index, arg.Member)
			}
		}
	}
	return nil
}

func (in *Instance) newResults() Values {
	results := make(Values, in.NumResults)
	for _, c := range in.Components {
		for _, r := range c.Results {
			results[r.Index] = append(results[r.Index], nil)
		}
	}
	return results
}
