package eager

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const readOp, assignOp = "ReadVariableOp", "AssignVariableOp"

// anonymous is TensorFlow's shared name for a variable that is shared with no one.
const anonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

// errMoved says that a variable is not where the work that was about to be issued expects it.
var errMoved = errors.New("a variable was moved")

// variableOps holds the ops that have been bound here, since a worker is told once of each.
var variableOps sync.Map

func variableOp(name string, attrs ops.Attrs) *ops.Op {
	key := fmt.Sprint(name, attrs)
	op, known := variableOps.Load(key)
	if !known {
		op, _ = variableOps.LoadOrStore(key, status.Must(ops.Bind(name, attrs)))
	}
	return op.(*ops.Op)
}

func reader(dtype tensor.DType) *ops.Op { return variableOp(readOp, ops.Attrs{"dtype": dtype}) }

// heldBy describes the elements of an array, or those of a variable.
func heldBy(layout *keyedLayout) ops.Spec {
	if layout.Holds != nil {
		return *layout.Holds
	}
	return layout.Spec
}

func (s *sharded) isVariable() bool { return s.layout.Load().Holds != nil }

// read returns an owned handle to a variable's value.
func (c *Context) read(caller Caller, v *Handle) (*Handle, error) {
	out, err := c.Execute(&Request{Caller: caller, Op: reader(v.spec.Holds.DType), Inputs: []*Handle{v}}, nil)
	if err != nil {
		return nil, err
	}
	return out[0], nil
}

// newVariable returns an owned plain variable, which is assigned the value unless that is nil.
func (c *Context) newVariable(caller Caller, held ops.Spec, on *Device, value *Handle) (*Handle, error) {
	op := variableOp("VarHandleOp", ops.Attrs{"dtype": held.DType, "shape": held.Shape, "shared_name": anonymous})
	out, err := c.Execute(&Request{Caller: caller, Op: op, Device: on}, nil)
	if err != nil {
		return nil, err
	}
	if value != nil {
		if _, err := c.Execute(&Request{Caller: caller, Op: variableOp(assignOp, nil), Inputs: []*Handle{out[0], value}}, nil); err != nil {
			out[0].Release()
			return nil, err
		}
	}
	return out[0], nil
}

// misplacesVariable reports whether a variable among the inputs has a piece that is
// not on its host, and has the next check repair that. The caller holds meshOrder.
func (p *hosts) misplacesVariable(inputs []*Handle) (found bool) {
	for _, in := range inputs {
		if in.DType() == tensor.Resource && in.tracked() && p.misplaces(in, in.sharded.pieces) {
			found = true
		}
	}
	return found
}

func (p *hosts) misplaces(v *Handle, pieces []*Handle) bool {
	if slices.EqualFunc(pieces, v.device.members, func(piece *Handle, d *Device) bool { return piece.device == p.of(d) }) {
		return false
	}
	v.sharded.checked.Store(0)
	return true
}

// probeLocked returns owned reads of a variable's pieces. One succeeds only if its piece has had every
// write, since a worker remembers a failed one. The caller holds meshOrder too.
func (h *history) probeLocked(s *sharded) ([]*Handle, error) {
	caller := Caller{Site: QuietSite, group: &group{history: h, variables: []*sharded{s}}}
	values := make([]*Handle, len(s.pieces))
	for i, piece := range s.pieces {
		var err error
		if values[i], err = h.cluster.ctx.read(caller, piece); err != nil {
			releasePresent(values)
			return nil, err
		}
	}
	return values, nil
}

// awaitVariable waits until every piece of a variable on a mesh with a history has had its
// writes, in spite of losses. It returns the failure of a write, and why it gave up.
func (c *Context) awaitVariable(caller Caller, v *Handle) (failure, err error) {
	h := v.sharded.history
	for left := h.newPatience(); ; {
		if err := h.ready(caller.Wait, v); err != nil {
			return nil, err
		}
		var values []*Handle
		h.inOrder(func() { values, err = h.probeLocked(v.sharded) })
		for i := 0; err == nil && i < len(values); i++ {
			err = values[i].settle(caller.Wait)
		}
		failure, lost := firstError(values, (*Handle).failure), firstError(values, lossOf)
		if ReleaseAll(values); err != nil || lost == nil {
			return failure, err
		}
		if !left.more() {
			return nil, h.own(lost)
		}
		v.sharded.checked.Store(0)
	}
}

// inOrder runs work while no variable on a mesh is accessed, with the history's mutex.
func (h *history) inOrder(work func()) {
	h.cluster.ctx.meshOrder.Lock()
	defer h.cluster.ctx.meshOrder.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	work()
}

// renew gives new pieces, with no values, to a variable that is beyond repair and about to be assigned.
func (h *history) renew(s *sharded) (err error) {
	h.inOrder(func() {
		old, hosts := s.version, h.hosts.Load()
		caller := Caller{Site: QuietSite, group: &group{history: h, variables: []*sharded{s}}}
		pieces := make([]*Handle, len(s.pieces))
		for i, leaf := range s.layout.Load().Leaves() {
			if pieces[i], err = h.cluster.ctx.newVariable(caller, *leaf.Holds, hosts.of(old.mesh.members[i]), nil); err != nil {
				releasePresent(pieces)
				return
			}
		}
		ReleaseAll(s.pieces)
		s.pieces, s.redone = pieces, nil
		s.suspect.Store(false)
		h.becomeLocked(s, &version{mesh: old.mesh, layout: old.layout, gap: gapUnset})
	})
	return err
}
