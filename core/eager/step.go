package eager

import (
	"slices"
	"sync"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// stepNode is a copy or a function call: parts in several processes that
// exchange values. The first failure aborts them all and fails every output.
type stepNode struct {
	node
	ctx *Context
	// sessions, local and parts are fixed once the step is issued.
	sessions []remote.Session
	local    *exec.Step
	parts    []*part

	mu      sync.Mutex
	issued  bool
	ended   bool
	waiting int // for parts that count
	err     error
}

// part is one process's share of a step.
type part struct {
	step    *stepNode
	outputs []*Handle
	// sender marks a copy's first half, whose success the second half implies.
	sender bool

	shapes  []tensor.Shape
	futures []*exec.Future // a local part's outputs, until the whole step has succeeded
}

// issueStep reserves ids for the step's outputs and runs start, which issues
// the parts. If the step has a part in this process, n.local is open for it.
func (c *Context) issueStep(n *stepNode, ids int, hasLocal, durable bool, start func()) {
	n.ctx = c
	c.issue.Lock()
	n.id = c.newIDs(ids)
	if hasLocal {
		routes := make(exec.Routes, len(n.sessions))
		for _, session := range n.sessions {
			routes[session.Task()] = session
		}
		n.local = c.steps.Declare(c.executor.Context(), n.id, routes)
	}
	if n.cluster != nil {
		n.begin(durable)
		n.cluster.addStep(n)
	}
	for _, session := range n.sessions {
		session.BeginStep(n.id, n.sessions)
	}
	start()
	c.issue.Unlock()
	n.update(func() { n.issued = true })
}

// remotePart adds a part in a session, whose outputs get the ids from the step's on.
func (n *stepNode) remotePart(session remote.Session, outputs ...*Handle) *part {
	for i, h := range outputs {
		h.session, h.id = session, n.id+uint64(i)
	}
	return n.addPart(&part{outputs: outputs})
}

func (n *stepNode) addPart(p *part) *part {
	p.step = n
	n.mu.Lock()
	defer n.mu.Unlock()
	n.parts = append(n.parts, p)
	if !p.sender {
		n.waiting++
	}
	return p
}

// localJob returns the job of a part in this process. The caller submits it
// after the step is issued, since it may run at once.
func (n *stepNode) localJob(p *part) *exec.Job {
	for range p.outputs {
		p.futures = append(p.futures, new(exec.Future))
	}
	n.addPart(p)
	return &exec.Job{ID: n.id, Site: n.site, Device: n.ctx.CPU.text, Outputs: slices.Clone(p.futures), Reporter: p}
}

// Complete implements remote.Completion.
func (p *part) Complete(shapes []tensor.Shape, err error) {
	switch {
	case err != nil:
		p.step.fail(err)
	case !p.sender:
		p.step.update(func() {
			p.shapes = shapes
			p.step.waiting--
		})
	}
}

// Report implements exec.Reporter.
func (p *part) Report(_ *exec.Job, _ []*tensor.Tensor, err error) { p.Complete(nil, err) }

func (n *stepNode) fail(err error) {
	n.update(func() {
		if n.err == nil {
			n.err = err
		}
	})
}

// update applies a change, and ends the step if that was all that it lacked.
// Nothing ends before all parts are issued, or an abort could overtake one.
func (n *stepNode) update(change func()) {
	n.mu.Lock()
	if n.ended {
		n.mu.Unlock()
		return
	}
	change()
	ended := n.issued && (n.err != nil || n.waiting == 0)
	n.ended = ended
	n.mu.Unlock()
	if ended {
		n.finish(n.err)
	}
}

func (n *stepNode) finish(err error) {
	if err != nil {
		err = n.blame(n.ctx, err)
		for _, session := range n.sessions {
			session.Abort(n.id, err)
		}
	}
	if n.local != nil {
		if err != nil {
			n.local.Abort(err)
		}
		n.local.End()
	}
	for _, session := range n.sessions {
		session.EndStep(n.id, n.sessions)
	}
	for _, p := range n.parts {
		p.deliver(err)
	}
	if n.cluster != nil {
		n.cluster.removeStep(n)
		n.end()
	}
}

func (p *part) deliver(err error) {
	if p.futures == nil {
		complete(p.outputs, p.shapes, err)
		return
	}
	for i, future := range p.futures {
		var value *tensor.Tensor
		if err == nil {
			value, _ = future.Result()
			value.Retain()
		}
		future.Release()
		p.outputs[i].future.Complete(value, err)
	}
}
