// Package workertest runs real workers inside a Go test, and lets it break their connections
// and hold their ops still.
package workertest

import (
	"io"
	"net"
	"runtime"
	"sync"
	"testing"
	"time"

	_ "github.com/tensorwire/tensorwire/core/ops/all" // a worker has every op
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/worker"
)

// Timeout bounds every wait, so that a fault fails its test rather than hanging it.
const Timeout = 20 * time.Second

// Wait is an exec.Waiter that gives up after Timeout.
func Wait(done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-time.After(Timeout):
		return status.Errorf(status.DeadlineExceeded, "the test gave up waiting")
	}
}

// Must returns value, or panics with err.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Eventually waits for a condition that no event announces.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		if time.Since(start) > Timeout {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

// CheckFreed fails the test unless the tensors made from now on are freed once later cleanups have run.
func CheckFreed(t testing.TB) {
	before := tensor.LiveBytes()
	t.Cleanup(func() {
		if !t.Failed() {
			Eventually(t, "every tensor is freed", func() bool {
				runtime.GC() // constants are collected
				return tensor.LiveBytes() <= before
			})
		}
	})
}

// Worker is a worker behind a relay on loopback, so it keeps its address when it restarts.
type Worker struct {
	listener net.Listener

	mu      sync.Mutex
	server  *worker.Server
	conns   []net.Conn
	offline bool
}

// Start returns a worker of two devices, which ends with the test.
func Start(t testing.TB) *Worker {
	w := &Worker{listener: Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")), server: startServer()}
	go func() {
		for conn, err := w.listener.Accept(); err == nil; conn, err = w.listener.Accept() {
			w.relay(conn)
		}
	}()
	t.Cleanup(func() {
		_ = w.listener.Close()
		w.SetOffline(true)
		_ = w.Server().Stop()
	})
	return w
}

func startServer() *worker.Server {
	return Must(worker.Start(worker.Config{Listen: "127.0.0.1:0", Devices: 2}))
}

func (w *Worker) relay(near net.Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.offline {
		_ = near.Close()
		return
	}
	far, err := net.Dial("tcp", w.server.Address())
	if err != nil {
		_ = near.Close()
		return
	}
	w.conns = append(w.conns, near, far)
	forward := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go forward(near, far)
	go forward(far, near)
}

// Address is the relay's. Server().Address() leads past it, and so to shared memory.
func (w *Worker) Address() string { return w.listener.Addr().String() }

// Server returns the present incarnation.
func (w *Worker) Server() *worker.Server {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.server
}

// SetOffline breaks every connection, and says whether new ones are refused.
func (w *Worker) SetOffline(offline bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, conn := range w.conns {
		_ = conn.Close()
	}
	w.conns, w.offline = nil, offline
}

// Cut breaks every connection.
func (w *Worker) Cut() { w.SetOffline(false) }

// Restart replaces the worker with one that knows nothing.
func (w *Worker) Restart() {
	w.SetOffline(true)
	_ = w.Server().Stop()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.server, w.offline = startServer(), false
}
