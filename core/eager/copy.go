package eager

import (
	"sync"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

var identity = sync.OnceValue(func() *ops.Op {
	op, _ := ops.Bind("Identity", nil) // package ops registers it
	return op
})

// Copy returns an owned handle to h's value on another device. It has
// finished with borrowed memory when it returns.
func (c *Context) Copy(caller Caller, h *Handle, to *Device) (*Handle, error) {
	copied, err := c.copy(caller, h, to)
	if err != nil {
		return nil, status.At(err, remote.CopyName, to.text, caller.Site)
	}
	return copied, nil
}

func (c *Context) copy(caller Caller, h *Handle, to *Device) (*Handle, error) {
	from := h.device
	switch {
	case h.spec.DType == tensor.Resource:
		return nil, status.Invalidf("a variable cannot be moved; copy its value")
	case from == to && !h.borrowed():
		if from.Cluster != nil && from.Cluster.Err() != nil {
			return nil, from.Cluster.Err()
		}
		return h.Retain(), nil
	case from.Cluster != nil && to.Cluster != nil && from.Cluster != to.Cluster:
		relayed, err := c.copy(caller, h, c.CPU)
		if err != nil {
			return nil, err
		}
		defer relayed.Release()
		return c.copy(caller, relayed, to)
	case h.tracked() && to.Cluster == nil && !caller.persistent:
		return c.downloadPersistently(caller, h)
	case from.mesh != nil || to.mesh != nil:
		out, err := c.executePlanned(&Request{Caller: caller, Op: identity(), Inputs: []*Handle{h}}, to, nil)
		if err != nil {
			return nil, err
		}
		return out[0], nil
	case from.Cluster != nil && to.Cluster == nil:
		return c.download(caller, h)
	case to.Cluster != nil:
		session, err := to.session(caller.Wait)
		if err != nil {
			return nil, err
		}
		if mirror := h.mirrorIn(session, to); mirror != nil {
			defer mirror.Release()
			if h.Err() == nil && !h.isIn(session, to) {
				h = mirror
			}
		}
		if h.session != session {
			return c.copyInto(caller, h, to, session)
		}
	}
	return c.move(caller, h, to)
}

// move starts a copy within one process.
func (c *Context) move(caller Caller, h *Handle, to *Device) (*Handle, error) {
	out, err := c.Execute(&Request{Caller: caller, Op: identity(), Inputs: []*Handle{h}, Device: to}, nil)
	if err != nil {
		return nil, err
	}
	return out[0], nil
}

// Fetch waits for h and returns its value, owned, in this process.
func (c *Context) Fetch(caller Caller, h *Handle) (*tensor.Tensor, error) {
	if h.tracked() {
		return c.fetchPersistently(caller, h)
	}
	return c.fetch(caller, h)
}

func (c *Context) fetch(caller Caller, h *Handle) (*tensor.Tensor, error) {
	if h.sharded != nil && !h.sharded.layout.Load().SplitAnywhere() {
		h = h.sharded.retain(0) // the other replicas need not be waited for
		defer h.Release()
	}
	local := h
	if h.device.Cluster != nil {
		var err error
		if local, err = c.copy(caller, h, c.CPU); err != nil {
			return nil, err
		}
		defer local.Release()
	}
	err := local.Wait(caller.Wait)
	if local.IsDone() && h != local {
		// A call's result may arrive before another part of the call fails.
		if !h.IsDone() && err == nil {
			err = h.settle(caller.Wait)
		}
		if own := h.failure(); own != nil {
			if err != nil {
				c.Seen(err)
			}
			err = own
		}
	}
	if err != nil {
		return nil, err
	}
	return local.value().Retain(), nil
}

func newCopy(caller Caller, cluster *Cluster, h *Handle, to *Device) (*stepNode, *Handle, remote.Transfer) {
	if caller.group == nil || !caller.group.aside {
		h.used()
	}
	n := &stepNode{node: node{cluster: cluster, site: caller.Site, name: remote.CopyName, device: to, group: caller.group}}
	transfer := remote.Transfer{Site: caller.Site, Edge: rendezvous.Edge{From: h.device.text, To: to.text}}
	copied := newHandle(to, h.Spec())
	transfer.Spec = copied.spec
	return n, copied, transfer
}

// sendFrom issues the first half of a copy of a remote value.
func (n *stepNode) sendFrom(h *Handle, transfer remote.Transfer, peer remote.Session) {
	transfer.Step, transfer.Peer, transfer.Done = n.id, peer, n.addPart(&part{sender: true})
	input := remote.Input{ID: h.id}
	if err := h.Err(); err != nil {
		input = remote.Input{Err: err}
	}
	h.session.Send(&transfer, input)
}

// download starts a copy from a worker to this process.
func (c *Context) download(caller Caller, h *Handle) (*Handle, error) {
	if _, err := h.device.session(caller.Wait); err != nil {
		return nil, err
	}
	n, copied, transfer := newCopy(caller, h.device.Cluster, h, c.CPU)
	n.device, n.sessions = h.device, []remote.Session{h.session}
	var job *exec.Job
	c.issueStep(n, 1, true, false, func() {
		job = n.localJob(&part{outputs: []*Handle{copied}})
		n.sendFrom(h, transfer, nil)
	})
	job.Start = n.local.Receiving(transfer.Edge)
	c.executor.Submit(job)
	return copied, nil
}

// copyInto starts a copy from this process or another worker into a session.
func (c *Context) copyInto(caller Caller, h *Handle, to *Device, session remote.Session) (*Handle, error) {
	n, copied, transfer := newCopy(caller, to.Cluster, h, to)
	n.sessions = []remote.Session{session}
	receive := func() {
		half := transfer
		half.Step, half.Peer, half.WantShapes = n.id, h.session, !copied.spec.Shape.Known()
		half.Done = n.remotePart(session, copied)
		session.Receive(&half)
	}
	if h.session != nil {
		if _, err := h.device.session(caller.Wait); err != nil {
			return nil, err
		}
		n.sessions = append(n.sessions, h.session)
		c.issueStep(n, 1, false, false, func() {
			n.sendFrom(h, transfer, session)
			receive()
		})
		return copied, nil
	}

	waits := h.borrowed() && len(h.value().Bytes()) > maxCopied
	input, err := c.localInput(caller, h, !waits)
	if err != nil {
		return nil, err
	}
	var job *exec.Job
	c.issueStep(n, 1, true, false, func() {
		job = n.localJob(&part{sender: true})
		receive()
	})
	job.Inputs, job.Start = []*exec.Future{input}, n.local.Sending(transfer.Edge)
	c.executor.Submit(job)
	if waits {
		if err := caller.Wait(copied.Done()); err != nil {
			copied.Release()
			return nil, err
		}
	}
	return copied, nil
}
