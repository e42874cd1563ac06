package stock

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/remote/link"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

var errSilent = errors.New("silent")

func (w *Worker) heartbeat() time.Duration {
	return link.HeartbeatFor(w.options.FailureTimeout, w.options.Lease)
}

func (w *Worker) healthy() bool { return w.conn.Load().Ready() && w.current.Load().up() }

// recheck asks for a check, and returns a channel that is closed once its outcome is reported.
func (w *Worker) recheck() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case w.kick <- struct{}{}:
	default:
	}
	return w.checked
}

// watch notices that the worker is lost, back or restarted, and renews the lease.
func (w *Worker) watch() {
	ticker := time.NewTicker(w.heartbeat())
	defer ticker.Stop()
	var renewing atomic.Bool
	for {
		kicked := false
		select {
		case <-w.ctx.Done():
			w.mu.Lock()
			close(w.checked)
			w.mu.Unlock()
			return
		case <-w.kick:
			kicked = true
		case <-ticker.C:
		}
		if kicked || !w.healthy() {
			w.mu.Lock()
			checked := w.checked
			w.checked = make(chan struct{})
			w.mu.Unlock()
			w.check(ticker.C)
			close(checked)
			continue
		}
		// A renewal queues behind the worker's ops, so it says nothing of whether the worker lives.
		conn, s := w.conn.Load(), w.current.Load()
		if !renewing.Swap(true) {
			go func() {
				defer renewing.Store(false)
				if contextIsGone(s.renew(w.ctx, conn)) {
					w.recheck()
				}
			}()
		}
		if err := w.untilSilent(ticker.C, conn.Ping); err != nil {
			_ = w.lose(conn, err)
		}
	}
}

// untilSilent gives up on a call before the failure timeout has passed since the last
// heartbeat. It counts ticks, so that time which this process spent stopped does not count.
func (w *Worker) untilSilent(ticks <-chan time.Time, call func(context.Context) error) error {
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	answer := make(chan error, 1)
	go func() { answer <- call(ctx) }()
	for range max(w.options.FailureTimeout/w.heartbeat()-1, 2) {
		select {
		case err := <-answer:
			return err
		case <-ticks:
		}
	}
	cancel()
	<-answer
	return errSilent
}

// check finds out what became of the worker and of the session's context.
func (w *Worker) check(ticks <-chan time.Time) {
	s, conn := w.current.Load(), w.conn.Load()
	if !conn.Ready() {
		// A new connection is not held back by the pauses between an old one's attempts.
		fresh, err := tfrpc.Dial(w.address, w.options.Credentials)
		if err != nil {
			return // the same arguments passed before
		}
		if !w.unlessClosed(func() { w.conn.Store(fresh) }) {
			fresh.Close()
			return
		}
		conn.Close()
		conn = fresh
	}
	var listed []*tfpb.DeviceAttributes
	err := w.untilSilent(ticks, func(ctx context.Context) (err error) {
		if listed, err = w.listDevices(ctx, conn); err != nil {
			return err
		}
		return s.renew(ctx, conn)
	})
	switch {
	case err != nil && !contextIsGone(err):
		_ = w.lose(conn, err)
		return
	case listed[0].GetIncarnation() != s.listed[0].GetIncarnation():
		err = w.errorf(status.Unavailable, "has restarted, and has none of its old tensors")
		s.end(err, err)
	case err != nil:
		err = w.errorf(status.FailedPrecondition, "freed this client's tensors when its lease of %v ended", w.options.Lease)
		s.end(err, err)
	}
	if !s.back() {
		w.unlessClosed(func() { w.current.Store(newSession(w, listed)) })
	}
}

func (w *Worker) unlessClosed(change func()) (open bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if open = w.ctx.Err() == nil; open {
		change()
	}
	return open
}

// lose fails all unfinished work, unless conn has been replaced, and returns the error for it.
func (w *Worker) lose(conn *tfrpc.Conn, cause error) error {
	const advice = "work on a stock TensorFlow worker cannot be resumed, and may or may not have had its effects"
	err := w.errorf(status.Unavailable, "is out of reach (%v); %s", cause, advice)
	silent := errors.Is(cause, errSilent)
	if silent {
		err = w.errorf(status.Unavailable, "has not answered for %v; %s", w.options.FailureTimeout, advice)
	}
	if w.ctx.Err() == nil && w.conn.Load() == conn {
		if w.current.Load().failAll(err, err); silent {
			conn.Close() // which ends the calls that wait on it
		}
	}
	return err
}

// contextIsGone tells TensorFlow's answer to an unknown context from its other ABORTED errors.
func contextIsGone(err error) bool {
	return status.CodeOf(err) == status.Aborted && strings.Contains(err.Error(), "Unable to find a context_id")
}
