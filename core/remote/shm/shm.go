// Package shm is a byte stream between two processes of one user, through shared memory.
//
// Each direction is a ring of slots and a Unix socket. The writer fills a slot
// and sends its length; the reader empties it and sends a byte back. The memory
// has no name, and reaches the other process as a descriptor.
package shm

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A ring stays in the shared cache, so the two copies run side by side at its speed.
const (
	slotBytes = 512 << 10
	slots     = 6
	ringBytes = slots * slotBytes
	// A ring's pages are given back once nothing has been written for this long.
	retention = time.Second
)

// Conn supports one reader and one writer at a time.
type Conn struct {
	mu      sync.RWMutex // held for reading while memory is in use
	memory  []byte
	in, out ring

	start, end int // what is left of the slot being read

	writing sync.Mutex // guards out and all below
	free    int        // slots that may be written
	written time.Time
	trimmer *time.Timer // nil while the ring has no pages
}

type ring struct {
	socket net.Conn
	offset int
	next   int
}

func (r *ring) advance() int {
	at := r.offset + r.next*slotBytes
	r.next = (r.next + 1) % slots
	return at
}

// SameUser reports whether the process at the other end has our user id.
func SameUser(conn *net.UnixConn) bool {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	same := false
	err = raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		same = err == nil && int(peer.Uid) == os.Geteuid()
	})
	return err == nil && same
}

// The byte that begins a stream says how it goes on.
const (
	byMemory = iota
	bySocket
)

// newMemory returns the descriptor of both rings.
func newMemory() (int, error) {
	memory, err := unix.MemfdCreate("tensorwire", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return 0, err
	}
	if err = unix.Ftruncate(memory, 2*ringBytes); err == nil {
		// A mapping that shrinks would end us with SIGBUS.
		_, err = unix.FcntlInt(uintptr(memory), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	if err != nil {
		return 0, errors.Join(err, unix.Close(memory))
	}
	return memory, nil
}

// Offer makes the memory and sends it over conn, which the result takes over. The memory counts
// as a file, so `ulimit -f` or a sandbox may deny it. The result is then conn itself.
func Offer(conn *net.UnixConn) (io.ReadWriteCloser, error) {
	memory, err := newMemory()
	if err != nil {
		_, err = conn.Write([]byte{bySocket})
		return conn, err
	}
	defer unix.Close(memory)
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[1])
	if _, _, err := conn.WriteMsgUnix([]byte{byMemory}, unix.UnixRights(memory, pair[1]), nil); err != nil {
		return nil, errors.Join(err, unix.Close(pair[0]))
	}
	return open(conn, memory, pair[0], true)
}

// Accept is the other end of Offer.
func Accept(conn *net.UnixConn) (io.ReadWriteCloser, error) {
	way, control := make([]byte, 1), make([]byte, unix.CmsgSpace(8))
	_, length, _, _, err := conn.ReadMsgUnix(way, control)
	if err != nil || way[0] == bySocket {
		return conn, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:length])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("no shared memory was offered")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 2 {
		for _, fd := range fds {
			_ = unix.Close(fd)
		}
		return nil, errors.New("no shared memory was offered")
	}
	defer unix.Close(fds[0])
	return open(conn, fds[0], fds[1], false)
}

// open takes over the descriptor of the second socket.
func open(first net.Conn, memory, second int, offered bool) (io.ReadWriteCloser, error) {
	file := os.NewFile(uintptr(second), "tensorwire")
	defer file.Close()
	other, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	mapped, err := unix.Mmap(memory, 0, 2*ringBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(err, other.Close())
	}
	c := &Conn{memory: mapped, in: ring{socket: first}, out: ring{socket: other, offset: ringBytes}, free: slots}
	if offered {
		c.in, c.out = c.out, c.in
	}
	return c, nil
}

// Write implements io.Writer.
func (c *Conn) Write(data []byte) (written int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.written = time.Now(); c.trimmer == nil {
		c.trimmer = time.AfterFunc(retention, c.trim)
	}
	var message [max(slots, 4)]byte
	for written < len(data) {
		if c.free == 0 {
			if c.free, err = c.out.socket.Read(message[:slots]); err != nil {
				return written, err
			}
		}
		at, n := c.out.advance(), min(len(data)-written, slotBytes)
		if !c.withMemory(func() { copy(c.memory[at:at+n], data[written:]) }) {
			return written, net.ErrClosed
		}
		c.free--
		if _, err := c.out.socket.Write(binary.LittleEndian.AppendUint32(message[:0], uint32(n))); err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

// trim frees the pages of a ring that has been idle, in both processes.
func (c *Conn) trim() {
	c.writing.Lock()
	defer c.writing.Unlock()
	if left := retention - time.Since(c.written); left > 0 {
		c.trimmer.Reset(left)
		return
	}
	switch err := c.awaitFreeLocked(); {
	case err == nil:
		c.trimmer = nil
		c.withMemory(func() { _ = unix.Madvise(c.memory[c.out.offset:][:ringBytes], unix.MADV_REMOVE) }) // only a saving
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.trimmer.Reset(retention)
	}
}

// awaitFreeLocked waits briefly until the reader has emptied every slot.
func (c *Conn) awaitFreeLocked() error {
	err := c.out.socket.SetReadDeadline(time.Now().Add(5 * time.Millisecond))
	for err == nil && c.free < slots {
		var emptied int
		emptied, err = c.out.socket.Read(make([]byte, slots-c.free))
		c.free += emptied
	}
	return errors.Join(err, c.out.socket.SetReadDeadline(time.Time{}))
}

// Read implements io.Reader.
func (c *Conn) Read(data []byte) (n int, err error) {
	var message [4]byte
	if c.start == c.end {
		if _, err := io.ReadFull(c.in.socket, message[:]); err != nil {
			return 0, err
		}
		length := int(binary.LittleEndian.Uint32(message[:]))
		if length == 0 || length > slotBytes {
			return 0, errors.New("bad slot length")
		}
		c.start = c.in.advance()
		c.end = c.start + length
	}
	if !c.withMemory(func() { n = copyOut(data, c.memory[c.start:c.end]) }) {
		return 0, net.ErrClosed
	}
	if c.start += n; c.start == c.end {
		_, err = c.in.socket.Write(message[:1])
	}
	return n, err
}

func (c *Conn) withMemory(use func()) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.memory != nil {
		use()
	}
	return c.memory != nil
}

// Close ends pending reads and writes, and unmaps the memory.
func (c *Conn) Close() error {
	err := errors.Join(c.in.socket.Close(), c.out.socket.Close())
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.memory != nil {
		err = errors.Join(err, unix.Munmap(c.memory))
		c.memory = nil
	}
	return err
}
