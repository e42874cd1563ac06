package eager

import (
	"errors"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
)

// ReadTogether reads variables at one point among the ops and calls of all threads, so
// that each of those shows in every value or in none. The values are owned, and fail one by one.
func (c *Context) ReadTogether(caller Caller, variables []*Handle) ([]*Handle, error) {
	for {
		sessions := map[*Device]remote.Session{}
		for _, v := range variables {
			if err := c.prepareRead(caller, v, sessions); err != nil {
				return nil, err
			}
		}
		if values, err := c.readTogether(caller, variables, sessions); !errors.Is(err, errMoved) {
			return values, err
		}
	}
}

// prepareRead does the waiting that reading a variable would, and notes the session of a plain one.
func (c *Context) prepareRead(caller Caller, v *Handle, sessions map[*Device]remote.Session) (err error) {
	switch {
	case v.spec.Holds == nil:
		return status.Invalidf("a %v tensor is not a variable", v.DType())
	case v.sharded != nil:
		if err := v.device.Cluster.history.ready(caller.Wait, v); err != nil {
			return err
		}
		return c.awaitRoom(caller, v.device)
	case v.device.Cluster != nil && sessions[v.device] == nil:
		sessions[v.device], err = v.device.session(caller.Wait)
	}
	return err
}

func (c *Context) readTogether(caller Caller, variables []*Handle, sessions map[*Device]remote.Session) (values []*Handle, err error) {
	// The reads may overfill a queue, since a signal handler that ran in a wait could write.
	caller.Wait, caller.group = nil, &group{op: readOp}
	c.meshOrder.Lock()
	defer c.meshOrder.Unlock()
	c.writing.Lock()
	defer c.writing.Unlock()
	for i, v := range variables {
		r := &Request{Caller: caller, Op: reader(v.spec.Holds.DType), Inputs: variables[i : i+1], ordered: true}
		call := &ops.Call{Op: r.Op, In: []ops.Spec{v.Spec()}}
		earlier := values
		switch err = call.Infer(); {
		case err != nil:
		case v.tracked() && v.sharded.history.hosts.Load().misplacesVariable(r.Inputs):
			ReleaseAll(earlier)
			return nil, errMoved
		case v.sharded != nil:
			values, err = c.executePlanned(r, v.device, values)
		case v.device.Cluster != nil:
			r.group = nil
			values, err = c.executeIn(sessions[v.device], r, v.device, call, values)
		default:
			values, err = c.executeLocal(r, call, values)
		}
		if err != nil {
			ReleaseAll(earlier)
			return nil, status.At(err, r.Op.Name, v.device.text, caller.Site)
		}
	}
	return values, nil
}
