package link

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// maxRecord bounds a TLS record.
	maxRecord = 17 << 10
	// secureBatch is how much goes to or from the system at once, where TLS alone takes a record.
	secureBatch = 256 << 10
)

// Carrier returns the connection to run TLS over, so that a link can later take charge of its
// system calls. start is what was read from conn already.
func Carrier(conn net.Conn, start []byte) net.Conn {
	return &carrier{Conn: conn, input: slices.Clone(start)}
}

type carrier struct {
	net.Conn
	input []byte // read, and not yet given to TLS
	// Once detached, TLS reads only input and writes only output.
	detached atomic.Bool

	mu     sync.Mutex // reading may make TLS write
	output []byte
}

func (c *carrier) Read(data []byte) (int, error) {
	switch {
	case len(c.input) > 0:
		n := copy(data, c.input)
		c.input = c.input[n:]
		return n, nil
	case c.detached.Load():
		return 0, os.ErrDeadlineExceeded // the one error after which TLS can read on
	}
	return c.Conn.Read(data)
}

func (c *carrier) Write(data []byte) (int, error) {
	if !c.detached.Load() {
		return c.Conn.Write(data)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.output = append(c.output, data...)
	return len(data), nil
}

// exchange returns the output so far, and collects further output in spare.
func (c *carrier) exchange(spare []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	output := c.output
	c.output = spare[:0]
	return output
}

// secured is TLS that moves many records with one system call, and can be polled.
// It supports one reader and one writer at a time.
type secured struct {
	tls     *tls.Conn
	carrier *carrier
	socket  io.ReadWriteCloser
	polled  *polled // socket, if it is that

	received, sent []byte // reused
}

// secure takes over a connection that runs on a Carrier.
func secure(conn *tls.Conn, poll bool) *secured {
	s := &secured{tls: conn, carrier: conn.NetConn().(*carrier)}
	s.socket = s.carrier.Conn
	s.carrier.detached.Store(true)
	if poll {
		if s.polled = takeOver(s.carrier.Conn); s.polled != nil {
			s.socket = s.polled
		}
	} else {
		s.socket = inBatches(s.carrier.Conn)
	}
	return s
}

// Read may return 0 and no error. If the socket is polled, data must have room for two records:
// then nothing whole stays behind in TLS, where polling would not see it.
func (s *secured) Read(data []byte) (int, error) {
	n, err := s.decrypt(data)
	if err != nil || n == len(data) || n > 0 && s.polled == nil {
		return n, err
	}
	most := secureBatch
	if s.polled != nil {
		most = min(most, len(data)-n-maxRecord)
	}
	if most <= 0 {
		return n, nil
	}
	s.received = slices.Grow(s.received[:0], most)
	got, err := s.socket.Read(s.received[:most])
	if got == 0 {
		return n, err
	}
	s.carrier.input = s.received[:got]
	more, err := s.decrypt(data[n:])
	return n + more, err
}

// decrypt fills data from the whole records that have arrived.
func (s *secured) decrypt(data []byte) (n int, err error) {
	for n < len(data) && err == nil {
		var more int
		more, err = s.tls.Read(data[n:])
		n += more
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = nil
	}
	return n, err
}

func (s *secured) Write(data []byte) (written int, err error) {
	for batch := range slices.Chunk(data, secureBatch) {
		if _, err := s.tls.Write(batch); err != nil {
			return written, err
		}
		s.sent = s.carrier.exchange(s.sent)
		if _, err := s.socket.Write(s.sent); err != nil {
			return written, err
		}
		written += len(batch)
	}
	return written, nil
}

// expect implements batcher. A record is longer than its contents, but some have been read ahead.
func (s *secured) expect(bytes int) {
	if b, ok := s.socket.(batcher); ok {
		b.expect(bytes - secureBatch - 2*maxRecord)
	}
}

// Close sends no TLS goodbye, which could block; a link can tell a cut message by itself.
func (s *secured) Close() error { return s.socket.Close() }
