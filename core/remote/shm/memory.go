// Package shm has byte streams between two processes of one user, through shared memory: a Conn for
// large transfers, and a Pipe for small messages. The memory has no name, and reaches the other
// process as a descriptor.
package shm

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

func peerOf(conn *net.UnixConn) (peer *unix.Ucred) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if found, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				peer = found
			}
		})
	}
	return peer
}

// SameUser reports whether the process at the other end has our user id.
func SameUser(conn *net.UnixConn) bool {
	peer := peerOf(conn)
	return peer != nil && int(peer.Uid) == os.Geteuid()
}

// sameCgroups reports whether the process at the other end is under the same limits as we are.
func sameCgroups(conn *net.UnixConn) bool {
	peer := peerOf(conn)
	if peer == nil {
		return false
	}
	ours, _ := os.ReadFile("/proc/self/cgroup") // a kernel without cgroups has neither file
	theirs, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", peer.Pid))
	return bytes.Equal(ours, theirs)
}

// The byte that begins a stream says how it goes on.
const (
	byMemory = iota
	bySocket
)

func newMemory(size int) (int, error) {
	memory, err := unix.MemfdCreate("tensorwire", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return 0, err
	}
	if err = unix.Ftruncate(memory, int64(size)); err == nil {
		// A mapping that shrinks would end us with SIGBUS.
		_, err = unix.FcntlInt(uintptr(memory), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	if err != nil {
		return 0, errors.Join(err, unix.Close(memory))
	}
	return memory, nil
}

func mapShared(memory, size int) ([]byte, error) {
	return unix.Mmap(memory, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

// offerMemory maps new memory, and sends it over conn with other descriptors. The memory counts as
// a file, so `ulimit -f` or a sandbox may deny it. The result is then nil, and both ends keep to the socket.
func offerMemory(conn *net.UnixConn, size int, others ...int) ([]byte, error) {
	memory, err := newMemory(size)
	if err != nil {
		_, err = conn.Write([]byte{bySocket})
		return nil, err
	}
	defer unix.Close(memory)
	if _, _, err := conn.WriteMsgUnix([]byte{byMemory}, unix.UnixRights(append(others, memory)...), nil); err != nil {
		return nil, err
	}
	return mapShared(memory, size)
}

// acceptMemory is the other end of offerMemory, which sends so many other descriptors.
func acceptMemory(conn *net.UnixConn, size, others int) ([]byte, []int, error) {
	way := make([]byte, 1)
	_, fds, err := receive(conn, way, others+1)
	if err != nil || way[0] == bySocket {
		return nil, nil, err
	}
	var mapped []byte
	if err = errors.New("no shared memory was offered"); len(fds) == others+1 {
		mapped, err = mapShared(fds[others], size)
	}
	if err != nil {
		closeAll(fds)
		return nil, nil, err
	}
	closeAll(fds[others:])
	return mapped, fds[:others], nil
}

// receive reads bytes, and the descriptors that came with them, as far as this process may open more.
func receive(conn *net.UnixConn, data []byte, most int) (n int, fds []int, err error) {
	control := make([]byte, unix.CmsgSpace(4*most))
	n, length, _, _, err := conn.ReadMsgUnix(data, control)
	if err != nil {
		return 0, nil, err
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:length]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	return n, fds, nil
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
