package eager

import (
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// ReadTogether reads variables at one point among the ops and calls of all threads, so
// that each of those shows in every value or in none. The values are owned, and fail one by one.
func (c *Context) ReadTogether(caller Caller, variables []*Handle) ([]*Handle, error) {
	var pieces []*Handle
	for _, v := range variables {
		pieces = v.appendValues(pieces)
	}
	read, err := c.readPieces(caller, pieces)
	if err != nil {
		return nil, err
	}
	return lists.Map(variables, func(v *Handle) (value *Handle) {
		if v.sharded == nil {
			value, read = read[0], read[1:]
			return value
		}
		own := read[:len(v.sharded.pieces)]
		read = read[len(own):]
		return newSharded(v.device, v.sharded.current().WithLeaves(lists.Map(own, (*Handle).Spec)), own)
	}), nil
}

func (c *Context) readPieces(caller Caller, variables []*Handle) (values []*Handle, err error) {
	reads := map[tensor.DType]*ops.Op{}
	sessions := map[*Device]remote.Session{}
	for _, v := range variables {
		held := v.spec.Holds
		if held == nil {
			return nil, status.Invalidf("a %v tensor is not a variable", v.DType())
		}
		if reads[held.DType] == nil {
			if reads[held.DType], err = ops.Bind("ReadVariableOp", ops.Attrs{"dtype": held.DType}); err != nil {
				return nil, err
			}
		}
		if v.device.Cluster != nil && sessions[v.device] == nil {
			if sessions[v.device], err = v.device.session(caller.Wait); err != nil {
				return nil, err
			}
		}
	}

	// The reads may overfill a queue, since a signal handler that ran in a wait could write.
	caller.Wait = func(<-chan struct{}) error { return nil }
	c.meshOrder.Lock()
	defer c.meshOrder.Unlock()
	c.writing.Lock()
	defer c.writing.Unlock()
	for i, v := range variables {
		r := &Request{Caller: caller, Op: reads[v.spec.Holds.DType], Inputs: variables[i : i+1]}
		call := &ops.Call{Op: r.Op, In: []ops.Spec{v.Spec()}}
		earlier := values
		if err = call.Infer(); err == nil {
			if session := sessions[v.device]; session != nil {
				values, err = c.executeIn(session, r, v.device, call, values)
			} else {
				values, err = c.executeLocal(r, call, values)
			}
		}
		if err != nil {
			ReleaseAll(earlier)
			return nil, status.At(err, r.Op.Name, v.device.text, caller.Site)
		}
	}
	return values, nil
}
