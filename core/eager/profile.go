package eager

import (
	"sync"
	"time"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

const (
	// clockTrips is how many round trips compare a worker's clock with ours, at each end of a profile.
	clockTrips = 4
	// A profile waits this long for a worker's clock, and for its recording.
	clockWait, recordingWait = 2 * time.Second, 30 * time.Second
)

// Profile records in this process and on every worker. A context has one at a time.
type Profile struct {
	ctx      *Context
	recorder *profile.Recorder
	limit    int64
	began    int64

	mu      sync.Mutex
	workers []*profiledWorker
}

// Process is one process's part of a profile, on the client's clock.
type Process struct {
	// Task and Address are empty for the client.
	Task, Address string
	Recording     *wirepb.Recording
	// Fault says why there is no recording.
	Fault string
}

// Report is a finished profile. Times are Unix nanoseconds.
type Report struct {
	Began, Ended int64
	Processes    []Process
}

type profiledWorker struct {
	member  *Member
	session remote.Session
	first   profile.Offset // readable once started is closed
	started chan struct{}

	finishing sync.Once
	process   Process // readable once finished is closed
	finished  chan struct{}
}

// within returns a Waiter that gives up once timeout has passed from now. It may run on any goroutine.
func within(timeout time.Duration) exec.Waiter {
	deadline := time.Now().Add(timeout)
	return func(done <-chan struct{}) error {
		select {
		case <-done:
			return nil
		case <-time.After(time.Until(deadline)):
			return status.Errorf(status.DeadlineExceeded, "it does not answer")
		}
	}
}

// liveSession returns the member's session without waiting for room in it.
func (m *Member) liveSession(wait exec.Waiter) (remote.Session, error) {
	if session := m.Current(); session.Err() == nil {
		return session, nil
	}
	return m.Session(wait)
}

// Recorder returns this process's recorder, or nil if no profile is active.
func (c *Context) Recorder() *profile.Recorder { return c.executor.Profile.Load() }

// StartProfile starts recording, at most limit events in each process.
func (c *Context) StartProfile(limit int64, wait exec.Waiter) (*Profile, error) {
	c.IssueDeferred()
	p := &Profile{ctx: c, recorder: profile.NewRecorder(limit), limit: limit}
	if !c.profile.CompareAndSwap(nil, p) {
		return nil, status.Errorf(status.FailedPrecondition, "a profile is active already, and profiles do not nest")
	}
	var workers []*profiledWorker
	for _, cluster := range c.openClusters() {
		for _, member := range cluster.Members() {
			workers = append(workers, p.join(member))
		}
	}
	for _, w := range workers {
		if err := wait(w.started); err != nil {
			p.stop()
			return nil, err
		}
	}
	p.began = p.recorder.Clock(time.Now())
	c.executor.Profile.Store(p.recorder)
	c.steps.Profile.Store(p.recorder)
	return p, nil
}

// joinProfile lets the active profile, if any, record on a new worker.
func (c *Context) joinProfile(member *Member) {
	if p := c.profile.Load(); p != nil {
		<-p.join(member).started
	}
}

// leaveProfile saves for the active profile, if any, what a worker that is about to go has recorded.
func (c *Context) leaveProfile(member *Member) {
	if p := c.profile.Load(); p != nil {
		for _, w := range p.listed() {
			if w.member == member {
				p.collect(w)
			}
		}
	}
}

func (p *Profile) listed() []*profiledWorker {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.workers
}

func (p *Profile) join(member *Member) *profiledWorker {
	w := &profiledWorker{member: member, started: make(chan struct{}), finished: make(chan struct{})}
	w.process.Task, w.process.Address = member.Task.String(), member.Address()
	p.mu.Lock()
	p.workers = append(p.workers, w)
	p.mu.Unlock()
	go func() {
		defer close(w.started)
		wait := within(clockWait)
		if w.session, _ = member.liveSession(wait); w.session == nil {
			w.session = member.Current()
		}
		if _, err := w.ask(&wirepb.Request_Profile{Start: p.limit}, wait); err == nil {
			w.first, _ = p.compareClocks(w, wait)
		}
	}()
	return w
}

func (w *profiledWorker) ask(request *wirepb.Request_Profile, wait exec.Waiter) (*wirepb.Response, error) {
	return ask(w.session, &wirepb.Request{Kind: &wirepb.Request_Profile_{Profile: request}}).get(wait)
}

func (p *Profile) compareClocks(w *profiledWorker, wait exec.Waiter) (offset profile.Offset, err error) {
	for range clockTrips {
		asked := p.recorder.Clock(time.Now())
		response, err := w.ask(&wirepb.Request_Profile{}, wait)
		if err != nil {
			return offset, err
		}
		offset.Observe(asked, response.GetClock(), p.recorder.Clock(time.Now()))
	}
	return offset, nil
}

// collect ends a worker's recording, and returns once that is here or given up.
func (p *Profile) collect(w *profiledWorker) {
	w.finishing.Do(func() {
		defer close(w.finished)
		<-w.started
		last, _ := p.compareClocks(w, within(clockWait))
		timeout := recordingWait
		if last.At == 0 {
			timeout = clockWait / 4 // it is told to stop all the same
		}
		response, err := w.ask(&wirepb.Request_Profile{Finish: true}, within(timeout))
		recording := response.GetRecording()
		switch {
		case err != nil:
			w.process.Fault = status.Convert(err).Msg
		case recording == nil:
			w.process.Fault = "it sent no recording"
		default:
			profile.Align(recording.GetStarts(), w.first, last)
			w.process.Recording = recording
		}
	})
}

// stop ends the recording here, and starts to collect the workers'.
func (p *Profile) stop() {
	p.ctx.executor.Profile.Store(nil)
	p.ctx.steps.Profile.Store(nil)
	go func() {
		var collecting sync.WaitGroup
		for _, w := range p.listed() {
			collecting.Go(func() { p.collect(w) })
		}
		collecting.Wait()
		p.ctx.profile.CompareAndSwap(p, nil)
	}()
}

// Finish ends the profile, once, without waiting for unfinished work.
func (p *Profile) Finish(wait exec.Waiter) (*Report, error) {
	report := &Report{Began: p.began, Ended: p.recorder.Clock(time.Now())}
	workers := p.listed()
	p.stop()
	report.Processes = append(report.Processes, Process{Recording: p.recorder.Finish()})
	for _, w := range workers {
		if err := wait(w.finished); err != nil {
			return nil, err
		}
		report.Processes = append(report.Processes, w.process)
	}
	p.ctx.profile.CompareAndSwap(p, nil)
	return report, nil
}
