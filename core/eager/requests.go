package eager

import (
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// reply is a worker's answer, readable once done is closed.
type reply struct {
	done     chan struct{}
	response *wirepb.Response
	err      error
}

func ask(session remote.Session, request *wirepb.Request) *reply {
	r := &reply{done: make(chan struct{})}
	session.Request(request, func(response *wirepb.Response, err error) {
		r.response, r.err = response, err
		close(r.done)
	})
	return r
}

func (r *reply) get(wait exec.Waiter) (*wirepb.Response, error) {
	if err := wait(r.done); err != nil {
		return nil, err
	}
	return r.response, r.err
}

// Ask sends a request to a worker and waits for the answer.
func (m *Member) Ask(request *wirepb.Request, wait exec.Waiter) (*wirepb.Response, error) {
	session, err := m.Devices[0].session(wait)
	if err != nil {
		return nil, err
	}
	return ask(session, request).get(wait)
}

// WorkerStats holds a worker's counts for this client, or why there are none.
type WorkerStats struct {
	Member *Member
	Counts map[string]int64
	// Accelerators describes the last of the member's devices.
	Accelerators []*wirepb.DescribeResponse_Accelerator
	Err          error
}

// Stats waits for this client's work and releases, and asks every worker for its counts.
func (cl *Cluster) Stats(wait exec.Waiter) ([]WorkerStats, error) {
	if err := cl.Err(); err != nil {
		return nil, err
	}
	cl.ctx.IssueDeferred()
	if err := wait(cl.unfinished.Drained()); err != nil {
		return nil, err
	}
	if err := cl.history.finishWork(wait); err != nil {
		return nil, err
	}
	members := cl.Members()
	replies := make([]*reply, len(members))
	for i, member := range members {
		session, err := member.Session(wait)
		if err != nil {
			return nil, err
		}
		replies[i] = ask(session, &wirepb.Request{Kind: &wirepb.Request_Stats_{Stats: &wirepb.Request_Stats{Drain: true}}})
	}
	stats := make([]WorkerStats, len(members))
	for i, r := range replies {
		if err := wait(r.done); err != nil {
			return nil, err
		}
		stats[i] = WorkerStats{members[i], r.response.GetStats(), r.response.GetAccelerators(), r.err}
	}
	return stats, nil
}

// Publish stores a remote tensor or variable on its worker, for all clients.
func (c *Context) Publish(h *Handle, name, note string, replace bool, wait exec.Waiter) error {
	if h.session == nil {
		return status.Invalidf("only a value on a worker can be published")
	}
	if err := h.Wait(wait); err != nil {
		return err
	}
	h.published.Store(true)
	request := &wirepb.Request_Publish{Name: name, Handle: h.id, Note: note, Replace: replace}
	_, err := ask(h.session, &wirepb.Request{Kind: &wirepb.Request_Publish_{Publish: request}}).get(wait)
	return err
}

// Lookup returns an owned handle to what a worker has under a name, and its
// note. choose turns the note into the index of the worker's device.
func (m *Member) Lookup(name string, choose func(note string) int, wait exec.Waiter) (*Handle, string, error) {
	first := m.Devices[0]
	session, err := first.session(wait)
	if err != nil {
		return nil, "", err
	}
	id := first.Cluster.ctx.newIDs(1)
	request := &wirepb.Request_Lookup{Name: name, Handle: id}
	response, err := ask(session, &wirepb.Request{Kind: &wirepb.Request_Lookup_{Lookup: request}}).get(wait)
	if err != nil {
		session.Release(id)
		return nil, "", err
	}
	found := response.GetFound()
	spec := ops.Spec{DType: tensor.DType(found.GetDtype()), Shape: ops.ShapeOfInts(found.GetShape())}
	if found.GetVariable() {
		held := spec
		spec = ops.Spec{DType: tensor.Resource, Holds: &held}
	}
	h := newHandle(m.Devices[min(max(choose(found.GetNote()), 0), len(m.Devices)-1)], spec)
	h.session, h.id = session, id
	h.published.Store(true)
	h.future.Complete(nil, nil)
	return h, found.GetNote(), nil
}
