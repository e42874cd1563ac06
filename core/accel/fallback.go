package accel

import (
	"runtime"
	"slices"

	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// computing has an entry for each kernel that runs in an accelerator's place and is not Slow.
var computing = make(chan struct{}, max(runtime.GOMAXPROCS(0), 2))

// opOnHost runs an op's kernel on copies of its inputs. Whoever uses a result moves it to the device.
func (r *run) opOnHost(s *step) error {
	call := ops.Call{Op: s.op, Context: r.ctx, Device: r.name, Args: lists.Map(s.in, r.retained)}
	defer func() { tensor.ReleaseAll(call.Args) }()
	compute := func() error {
		if err := call.Prepare(); err != nil {
			return err
		}
		return call.Run()
	}
	var err error
	if variable.TouchesNoElements(s.op) {
		err = compute()
	} else {
		r.wait()
		r.device.hostOps.Add(1)
		series := profile.Series{Kind: profile.Op, Name: s.op.Name, Device: r.host, Peer: r.name, Site: r.site}
		if s.node != nil {
			series.Function, series.Site = s.node.Function, s.node.Site
		}
		defer r.span(series)()
		err = r.withCopies(&call, compute)
	}
	if err == nil {
		r.set(s.out, call.Results)
	}
	return err
}

// withCopies calls compute while the call's tensors are the host's, and so are its variables' values.
func (r *run) withCopies(call *ops.Call, compute func() error) error {
	if err := tensor.MoveToHost(call.Args); err != nil {
		return err
	}
	given := lists.Map(call.Args, (*tensor.Tensor).Retain)
	resources := slices.DeleteFunc(slices.Clone(given), func(t *tensor.Tensor) bool { return t.DType() != tensor.Resource })
	defer tensor.ReleaseAll(given)
	return variable.Exchange(resources, func(places []**tensor.Tensor) error {
		if !call.Slow {
			computing <- struct{}{}
			defer func() { <-computing }()
		}
		// The kernel gets variables that only it can reach.
		copies := map[any]*tensor.Tensor{}
		for i, resource := range resources {
			if copies[resource.Object()] == nil {
				twin, err := copyVariable(resource, *places[i])
				if err != nil {
					return err
				}
				defer twin.Release()
				copies[resource.Object()] = twin
			}
		}
		for i, arg := range call.Args {
			if arg.DType() == tensor.Resource {
				call.Args[i] = copies[arg.Object()].Retain()
				arg.Release()
			}
		}
		if err := compute(); err != nil || call.Access == ops.Read {
			return err
		}
		twins := lists.Map(resources, func(resource *tensor.Tensor) *tensor.Tensor { return copies[resource.Object()] })
		return variable.Exchange(twins, func(written []**tensor.Tensor) error { return r.storeAll(places, written) })
	})
}

func copyVariable(resource, value *tensor.Tensor) (*tensor.Tensor, error) {
	holds := ops.SpecOf(resource).Holds
	twin := variable.New(holds.DType, holds.Shape)
	err := variable.Exchange([]*tensor.Tensor{twin}, func(places []**tensor.Tensor) (err error) {
		if value != nil {
			*places[0], err = value.OnHost()
		}
		return err
	})
	if err != nil {
		twin.Release()
		return nil, err
	}
	return twin, nil
}

// storeAll gives variables the values of others, or changes none.
func (r *run) storeAll(places, from []**tensor.Tensor) error {
	for _, value := range from {
		if *value != nil {
			if err := r.move(value); err != nil {
				return err
			}
		}
	}
	for i, place := range places {
		(*place).Release()
		*place = (*from[i]).RetainIfAny()
	}
	return nil
}
