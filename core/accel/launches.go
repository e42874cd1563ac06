package accel

import (
	"context"
	"sync"

	"github.com/tensorwire/tensorwire/core/pjrt"
)

// maxUnfinished bounds how far launching gets ahead of a device.
const maxUnfinished = 1024

// Launches follows the programs that one piece of work has launched. The work's results can be used
// at once, since the device keeps its own order, but the work has not ended until these have.
// The zero value is ready.
type Launches struct {
	mu      sync.Mutex
	pending int
	err     error
	then    func(error)
}

type launchesKey struct{}

// WithLaunches returns a context whose runs l follows.
func WithLaunches(ctx context.Context, l *Launches) context.Context {
	return context.WithValue(ctx, launchesKey{}, l)
}

// Then calls ended with the first error, once all that was launched has ended. Nothing may be launched after it.
func (l *Launches) Then(ended func(error)) { l.update(func() { l.then = ended }) }

func (l *Launches) update(change func()) {
	l.mu.Lock()
	change()
	then, err := l.then, l.err
	if l.pending > 0 {
		then = nil
	}
	l.mu.Unlock()
	if then != nil {
		then(err)
	}
}

// launch is a program that may still be running.
type launch struct {
	end     pjrt.Event
	program *compiled
	of      *Launches
}

// follow takes over the caller's use of the program. With wait it returns when that has ended.
func (d *Device) follow(ctx context.Context, program *compiled, end pjrt.Event, wait bool) {
	of, followed := ctx.Value(launchesKey{}).(*Launches)
	if !followed {
		of = new(Launches)
	}
	d.launches.Add(1)
	of.update(func() { of.pending++ })
	if l := (launch{end, program, of}); wait || end.Ready() {
		l.await()
	} else {
		d.unfinished <- l
	}
}

// awaitLaunches takes one thread for all of a device's, since they end in order.
func (d *Device) awaitLaunches() {
	for l := range d.unfinished {
		l.await()
	}
}

func (l launch) await() {
	err := l.end.Await()
	l.program.release()
	l.of.update(func() {
		if l.of.pending--; l.of.err == nil {
			l.of.err = err
		}
	})
}
