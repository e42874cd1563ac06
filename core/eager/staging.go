package eager

import (
	"sync"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// staging gathers the inputs of one item in a session, starting the copies that it needs.
type staging struct {
	remote.Execution
	copies  []*Handle // owned until the item is issued
	durable bool      // whether it writes a published variable
	moves   bool      // whether it is itself a copy between the session's memories
}

var stagings = sync.Pool{New: func() any { return new(staging) }}

func (s *staging) done() {
	ReleaseAll(s.copies)
	clear(s.copies)
	clear(s.Inputs)
	*s = staging{copies: s.copies[:0], Execution: remote.Execution{Item: remote.Item{Inputs: s.Inputs[:0]}}}
	stagings.Put(s)
}

func (s *staging) add(c *Context, caller Caller, h *Handle, where *Device, session remote.Session) error {
	input, err := s.stage(c, caller, h, where, session)
	s.Inputs = append(s.Inputs, input)
	return err
}

func (s *staging) stage(c *Context, caller Caller, h *Handle, where *Device, session remote.Session) (remote.Input, error) {
	h.used()
	if err := h.Err(); err != nil {
		return remote.Input{Err: err}, nil
	}
	// A worker takes inputs from any of its memories, but copies them each time.
	if h.isIn(session, where) || h.session == session && (s.moves || !worthMirroring(h.sizedSpec())) {
		return remote.Input{ID: h.id}, nil
	}
	if h.spec.DType == tensor.Resource {
		return remote.Input{}, status.Invalidf("the variable is on %v, not on %v", h.device, where)
	}
	value := h.value()
	if value != nil && (len(value.Bytes()) <= maxInline || value.Borrowed() && len(value.Bytes()) <= maxCopied) {
		return remote.Input{Value: value}, nil
	}
	mirror, err := c.mirror(caller, h, where, session)
	if err != nil {
		return remote.Input{}, err
	}
	s.copies = append(s.copies, mirror)
	if err := mirror.failure(); err != nil { // a worker that has just come back never heard of it
		return remote.Input{Err: err}, nil
	}
	return remote.Input{ID: mirror.id}, nil
}

func worthMirroring(spec ops.Spec) bool {
	return tensor.Plain.Has(spec.DType) && spec.Bytes() > maxInline
}

// mirror returns an owned copy of h in a device's memory, which h keeps unless it is borrowed.
func (c *Context) mirror(caller Caller, h *Handle, where *Device, session remote.Session) (mirror *Handle, err error) {
	source := h
	if near := h.mirrorIn(session, where); near != nil {
		if near.isIn(session, where) {
			return near, nil
		}
		defer near.Release()
		source = near
	}
	if source.session == session {
		mirror, err = c.move(caller, source, where)
	} else {
		mirror, err = c.copyInto(caller, source, where, session)
	}
	if err == nil && !h.borrowed() {
		h.addMirror(mirror)
	}
	return mirror, err
}

// takeSpare has the item release the spare inputs as it takes them. A release of their own might come too late.
func (s *staging) takeSpare(r *Request, session remote.Session) {
	for i, h := range r.Inputs {
		if r.spare.has(i) && h.session == session && s.Inputs[i].ID == h.id {
			s.Inputs[i].Consume = true
			h.releaseMirrors()
			r.spare.remove(i)
		}
	}
}

// noteUse records what an item does with a variable.
func (s *staging) noteUse(variable *Handle, use exec.Use) {
	if id := s.Inputs[use.Input].ID; use.Access != ops.Read && id != 0 {
		s.Writes = append(s.Writes, id)
		s.durable = s.durable || variable.published.Load()
	}
}
