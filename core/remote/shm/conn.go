package shm

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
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

// Conn has a ring of slots and a Unix socket for each direction. The writer fills a slot and sends
// its length; the reader empties it and sends a byte back. It supports one reader and one writer at a time.
type Conn struct {
	// SameLimits says that both processes are in the same cgroups. A page counts
	// against those of the process that first touched it, whoever holds it later.
	SameLimits bool

	mu      sync.RWMutex // held for reading while memory is in use
	memory  []byte
	in, out ring

	start, end int                     // what is left of the slot being read
	file       atomic.Pointer[os.File] // what came with that slot

	writing sync.Mutex // guards out and all below
	free    int        // slots that may be written
	written time.Time
	trimmer *time.Timer // nil while the ring has no pages
}

type ring struct {
	socket *net.UnixConn
	offset int
	next   int
}

func (r *ring) advance() int {
	at := r.offset + r.next*slotBytes
	r.next = (r.next + 1) % slots
	return at
}

// Offer makes a Conn that takes over conn. If no memory may be shared, the result is conn itself.
func Offer(conn *net.UnixConn) (io.ReadWriteCloser, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer closeAll(pair[1:])
	memory, err := offerMemory(conn, 2*ringBytes, pair[1])
	if memory == nil {
		closeAll(pair[:1])
		return conn, err
	}
	return open(conn, memory, pair[0], true)
}

// Accept is the other end of Offer.
func Accept(conn *net.UnixConn) (io.ReadWriteCloser, error) {
	memory, second, err := acceptMemory(conn, 2*ringBytes, 1)
	if memory == nil {
		return conn, err
	}
	return open(conn, memory, second[0], false)
}

// open takes over the memory and the descriptor of the second socket.
func open(first *net.UnixConn, memory []byte, second int, offered bool) (io.ReadWriteCloser, error) {
	file := os.NewFile(uintptr(second), "tensorwire")
	defer file.Close()
	conn, err := net.FileConn(file)
	other, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("no second socket was offered"), err, unix.Munmap(memory))
	}
	c := &Conn{
		SameLimits: sameCgroups(first), memory: memory, free: slots,
		in: ring{socket: first}, out: ring{socket: other, offset: ringBytes},
	}
	if offered {
		c.in, c.out = c.out, c.in
	}
	return c, nil
}

// Write implements io.Writer.
func (c *Conn) Write(data []byte) (int, error) { return c.write(data, nil) }

// WriteWith is Write, and sends a file along with the first of the bytes.
func (c *Conn) WriteWith(data []byte, file *os.File) (int, error) {
	return c.write(data, unix.UnixRights(int(file.Fd())))
}

// TakeFile returns the file that came with the bytes that were just read, or nil.
func (c *Conn) TakeFile() *os.File { return c.file.Swap(nil) }

func (c *Conn) write(data, rights []byte) (written int, err error) {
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
		if _, _, err := c.out.socket.WriteMsgUnix(binary.LittleEndian.AppendUint32(message[:0], uint32(n)), rights, nil); err != nil {
			return written, err
		}
		written, rights = written+n, nil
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
		got, fds, err := receive(c.in.socket, message[:], 1)
		if err != nil {
			return 0, err
		}
		for _, fd := range fds {
			_ = c.file.Swap(os.NewFile(uintptr(fd), "tensorwire")).Close()
		}
		length := int(binary.LittleEndian.Uint32(message[:]))
		if got != len(message) || length == 0 || length > slotBytes {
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
	_ = c.TakeFile().Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.memory != nil {
		err = errors.Join(err, unix.Munmap(c.memory))
		c.memory = nil
	}
	return err
}
