package eager

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Caller describes who issues a piece of work.
type Caller struct {
	// Site is the token for the user's source line.
	Site int64
	// Wait does all the waiting: for room in a queue, and for borrowed memory to be read.
	// It is nil for deferred ops, which have waited for room already.
	Wait exec.Waiter

	group *group // of the op on a mesh that the work is a step of
	// persistent says that the caller tries again if a worker is lost, so that is no error to log.
	persistent bool
}

// Request is one op to run.
type Request struct {
	Caller
	Op     *ops.Op
	Inputs []*Handle
	// Device is where to run, or nil to go by the inputs.
	Device *Device
	// Consume hands over the caller's ownership of Inputs[0] if Execute
	// succeeds, so that the op may overwrite it. The one output takes its
	// place, and keeps its elements if the op fails.
	Consume bool

	// spare lists the inputs that have no owner but the caller, who is done with them, so that the op may
	// overwrite them. Execute removes those that it takes over.
	spare inputSet
	// ordered says that the caller holds meshOrder, and has seen to it that the variables are in place.
	ordered bool
}

// inputSet holds places among an op's first 64 inputs.
type inputSet uint64

func (s inputSet) has(i int) bool { return s>>i&1 != 0 }
func (s *inputSet) add(i int)     { *s |= 1 << i }
func (s *inputSet) remove(i int)  { *s &^= 1 << i }

var calls = sync.Pool{New: func() any { return new(ops.Call) }}

// Execute issues an op and appends its owned outputs to out. It returns the
// errors that show without running the op; others fail the outputs.
func (c *Context) Execute(r *Request, out []*Handle) ([]*Handle, error) {
	where, err := c.place(r.Inputs, r.Device)
	if err != nil {
		return nil, status.At(err, r.Op.Name, "", r.Site)
	}
	if where.mesh != nil {
		if out, err = c.executePlanned(r, where, out); err != nil {
			return nil, status.At(err, r.Op.Name, where.text, r.Site)
		}
		return out, nil
	}
	call := calls.Get().(*ops.Call)
	defer calls.Put(call)
	call.Op, call.In = r.Op, call.In[:0]
	for _, h := range r.Inputs {
		if h.sharded != nil {
			return c.executeGathered(r, where, out)
		}
		call.In = append(call.In, h.Spec())
	}
	if err = call.Infer(); err == nil {
		if where.Cluster == nil {
			out, err = c.executeLocal(r, call, out)
		} else {
			out, err = c.executeRemote(r, where, call, out)
		}
	}
	if err != nil {
		return nil, status.At(err, r.Op.Name, where.text, r.Site)
	}
	return out, nil
}

// place chooses an op's device, from which all the inputs must be in reach.
func (c *Context) place(inputs []*Handle, requested *Device) (*Device, error) {
	where := cmp.Or(requested, c.CPU)
	if requested == nil && len(inputs) > 0 {
		where = inputs[0].device
	}
	if !slices.ContainsFunc(inputs, func(h *Handle) bool { return h.device != where }) {
		return where, nil // most ops leave no choice
	}
	cluster := where.Cluster
	if i, bound := device.Anchor(inputs, asInput); bound || i >= 0 && requested == nil {
		where = inputs[i].device
	}
	for _, h := range inputs {
		if h.spec.DType == tensor.Resource && h.device != where {
			return nil, status.Invalidf("cannot use variables on both %v and %v", where, h.device)
		}
		if cluster = cmp.Or(cluster, h.device.Cluster); h.device.Cluster != nil && h.device.Cluster != cluster {
			return nil, status.Invalidf("cannot mix devices of different clusters; move a tensor with to_device first")
		}
	}
	return where, nil
}

func asInput(h *Handle) device.Input[*Device] {
	input := device.Input[*Device]{Bound: h.spec.DType == tensor.Resource, Mesh: h.sharded != nil}
	if h.device.Cluster != nil {
		input.Device, input.Bytes = h.device, h.spec.Bytes()
	}
	return input
}
