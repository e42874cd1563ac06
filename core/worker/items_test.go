package worker

import (
	"net"
	"testing"

	_ "github.com/tensorwire/tensorwire/core/ops/all"
	"github.com/tensorwire/tensorwire/core/remote/wire"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/tfpb"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

func startServer(t testing.TB) *Server {
	server, err := Start(Config{Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Stop() })
	return server
}

// openSession returns a session with no connection, whose answers only gather.
func openSession(t testing.TB, server *Server) *session {
	open := &wirepb.OpenSession{Task: "/job:worker/replica:0/task:0", LeaseMillis: 1 << 30}
	s, err := newSession(server, &wirepb.Hello{Open: open}, &net.TCPAddr{})
	if err != nil {
		t.Fatal(err)
	}
	// The input must not make it dial anything.
	s.peers.close(status.Errorf(status.Unavailable, "no peers"))
	return s
}

func define(b []byte, op string) []byte {
	return wire.AppendMessage(append(b, byte(wire.Define)), &tfpb.NodeDef{Op: op})
}

// execute appends an item of one output, whose inputs the caller appends.
func execute(b []byte, signature, id, inputs byte) []byte {
	return append(b, byte(wire.Execute), signature, 0, id, 0, 1<<2, inputs)
}

func inline(b []byte, t *tensor.Tensor) []byte {
	defer t.Release()
	return wire.AppendTensor(append(b, wire.InputValue), t)
}

func TestASessionCannotNameAnothersHandle(t *testing.T) {
	server := startServer(t)
	owner, other := openSession(t, server), openSession(t, server)
	use := append(execute(define(nil, "Identity"), 0, 2, 1), 1<<2|wire.InputHandle)
	if err := owner.Items(inline(execute(define(nil, "Identity"), 0, 1, 1), tensor.Of[int32](nil, 7))); err != nil {
		t.Fatal(err)
	}
	for s, want := range map[*session]status.Code{owner: status.OK, other: status.FailedPrecondition} {
		if err := s.Items(use); err != nil {
			t.Fatal(err)
		}
		if _, err := s.handles[2].Result(); status.CodeOf(err) != want {
			t.Errorf("got %v, not code %d", err, want)
		}
		s.close(status.Invalidf("over"))
	}
}

// FuzzItems demands that no batch panics, hangs or leaks.
func FuzzItems(f *testing.F) {
	pair := func() *tensor.Tensor { return tensor.Of[int32](tensor.Shape{2}, 2, 3) }
	sum := inline(inline(execute(define(nil, "AddV2"), 0, 1, 2), pair()), pair())
	f.Add(sum)
	f.Add(append(execute(sum, 0, 2, 2), 1<<2|wire.InputHandle, 1<<2|wire.InputConsumed, byte(wire.Release), 2))
	f.Add(inline(inline(execute(define(nil, "Fill"), 0, 1, 2), pair()), tensor.Of[float32](nil, 1)))
	value := pair()
	pushed := wire.AppendTensor(append(wire.AppendAddress([]byte{byte(wire.Value)}, 1, rendezvous.Key{}), 1), value)
	value.Release()
	receive := []byte{byte(wire.Receive), 0, 0, 1, 0, 2, 0}
	f.Add(append(pushed, receive...))
	f.Add(wire.AppendError(append(receive, byte(wire.Abort), 1), status.Invalidf("stop")))
	f.Add(append(receive, receive...))
	f.Add([]byte{byte(wire.Call), 1, 'f', 1, 0, 0, 0, byte(wire.Send), 0, 0, 2, 0, 0, 1, 4})
	f.Add(wire.AppendMessage(append(sum, byte(wire.Request), 9),
		&wirepb.Request{Kind: &wirepb.Request_Publish_{Publish: &wirepb.Request_Publish{Name: "x", Handle: 1}}}))
	server := startServer(f)
	tensor.SetLimit(8 << 20)
	f.Cleanup(func() { tensor.SetLimit(0) })
	f.Fuzz(func(t *testing.T, batch []byte) {
		before := tensor.LiveBytes()
		s := openSession(t, server)
		_ = s.Items(batch) // refusing it is fine
		s.close(status.Invalidf("over"))
		<-s.executor.Unfinished().Drained()
		server.published.clear()
		if leaked := tensor.LiveBytes() - before; leaked > 0 {
			t.Errorf("%d bytes leaked", leaked)
		}
	})
}
