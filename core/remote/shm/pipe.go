package shm

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// PipeBytes is how much a Pipe takes before a write waits.
const PipeBytes = 64 << 10

// direction lies in the shared memory. What different sides write is in different cache lines.
type direction struct {
	written atomic.Uint64
	_       [120]byte
	// armed is set by a reader that wants a byte on the socket with the next write.
	armed atomic.Uint32
	_     [124]byte
	read  atomic.Uint64
	// starved is set by a writer that waits on it for room.
	starved atomic.Uint32
	_       [116]byte
	data    [PipeBytes]byte
}

const pipeMemory = int(unsafe.Sizeof([2]direction{}))

// Pipe passes bytes with no system call while its reader polls. Its socket only wakes a reader
// that sleeps, and tells when the other process is gone. It supports one reader and one writer at a time.
type Pipe struct {
	socket *net.UnixConn
	raw    syscall.RawConn
	ended  atomic.Bool

	mu      sync.RWMutex // held for reading while memory is in use
	memory  []byte
	in, out *direction

	read            uint64 // the reader's
	written, passed uint64 // the writer's; passed is what the other side had read when we last looked
}

// OfferPipe makes a pipe that takes over conn. It returns nil if no memory may be shared.
func OfferPipe(conn *net.UnixConn) (*Pipe, error) {
	memory, err := offerMemory(conn, pipeMemory)
	return newPipe(conn, memory, 0), err
}

// AcceptPipe is the other end of OfferPipe.
func AcceptPipe(conn *net.UnixConn) (*Pipe, error) {
	memory, _, err := acceptMemory(conn, pipeMemory, 0)
	return newPipe(conn, memory, 1), err
}

func newPipe(conn *net.UnixConn, memory []byte, side int) *Pipe {
	if memory == nil {
		return nil
	}
	both := (*[2]direction)(unsafe.Pointer(&memory[0]))
	raw, _ := conn.SyscallConn() // it fails only for a nil conn
	return &Pipe{socket: conn, raw: raw, memory: memory, in: &both[side], out: &both[1-side]}
}

var errPosition = errors.New("the other side's position in the pipe is impossible")

// Read returns 0 and no error if nothing has arrived.
func (p *Pipe) Read(data []byte) (int, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.memory == nil {
		return 0, net.ErrClosed
	}
	ended := p.ended.Load()
	waiting := p.in.written.Load() - p.read
	switch {
	case waiting > PipeBytes:
		return 0, errPosition
	case waiting == 0 && ended:
		return 0, io.EOF
	case waiting == 0:
		return 0, nil
	}
	data = data[:min(len(data), int(waiting))]
	copy(data[copy(data, p.in.data[p.read%PipeBytes:]):], p.in.data[:])
	p.read += uint64(len(data))
	if p.in.read.Store(p.read); takeFlag(&p.in.starved) {
		futex(&p.in.starved, futexWake, nil)
	}
	return len(data), nil
}

// Write implements io.Writer.
func (p *Pipe) Write(data []byte) (written int, err error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for written < len(data) {
		room, err := p.awaitRoom(len(data) - written)
		if err != nil {
			return written, err
		}
		piece := data[written:][:room]
		copy(p.out.data[:], piece[copy(p.out.data[p.written%PipeBytes:], piece):])
		p.written, written = p.written+uint64(room), written+room
		if p.out.written.Store(p.written); takeFlag(&p.out.armed) {
			// If the socket is full, the reader has bytes enough to wake it.
			_ = p.raw.Control(func(fd uintptr) { _ = unix.Send(int(fd), []byte{0}, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) })
		}
	}
	return written, nil
}

// awaitRoom returns how many of the wanted bytes fit, once any do.
func (p *Pipe) awaitRoom(wanted int) (int, error) {
	for !p.ended.Load() {
		if p.written-p.passed+uint64(wanted) > PipeBytes {
			p.passed = p.out.read.Load()
		}
		switch unread := p.written - p.passed; {
		case unread > PipeBytes:
			return 0, errPosition
		case unread < PipeBytes:
			return min(wanted, PipeBytes-int(unread)), nil
		}
		if p.out.starved.Store(1); p.out.read.Load() == p.passed {
			futex(&p.out.starved, futexWait, &unix.Timespec{Nsec: int64(20 * time.Millisecond)}) // to see if the pipe has ended
		}
	}
	return 0, net.ErrClosed
}

// Arm says whether data, also any that has arrived, should end Await.
func (p *Pipe) Arm(on bool) {
	if p.arm(on) {
		_ = p.socket.SetReadDeadline(time.Unix(1, 0))
	}
}

// arm reports whether Await should end now.
func (p *Pipe) arm(on bool) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.memory == nil {
		return false
	}
	if !on {
		takeFlag(&p.in.armed)
		return false
	}
	p.in.armed.Store(1)
	return p.in.written.Load() != p.in.read.Load()
}

// Await arms the pipe and waits until it may be readable, or is closed.
func (p *Pipe) Await() {
	if p.arm(true) {
		return
	}
	var calls [64]byte
	if _, err := p.socket.Read(calls[:]); errors.Is(err, os.ErrDeadlineExceeded) {
		_ = p.socket.SetReadDeadline(time.Time{})
	} else if err != nil {
		p.ended.Store(true)
	}
}

// Close ends a pending Await or Write, and unmaps the memory.
func (p *Pipe) Close() error {
	p.ended.Store(true)
	err := p.socket.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.memory != nil {
		err = errors.Join(err, unix.Munmap(p.memory))
		p.memory, p.in, p.out = nil, nil, nil
	}
	return err
}

// takeFlag clears a flag and reports whether it was set. It leaves the cache line shared if it was not.
func takeFlag(flag *atomic.Uint32) bool { return flag.Load() != 0 && flag.Swap(0) != 0 }

const futexWait, futexWake = 0, 1

// futex waits while the flag is 1, or wakes the one who does.
func futex(flag *atomic.Uint32, operation uintptr, timeout *unix.Timespec) {
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(flag)), operation, 1, uintptr(unsafe.Pointer(timeout)), 0, 0)
}
