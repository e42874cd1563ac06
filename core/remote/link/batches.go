package link

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A reader that is quicker than the network would be woken for every packet, which can take longer than
	// the packet's copy. So within a long message it sleeps until a batch has come, or for batchWait.
	batchBytes = 512 << 10
	batchWait  = 20 * time.Millisecond
)

// batcher is a connection that can use the knowledge that so many bytes are sure to follow.
type batcher interface{ expect(bytes int) }

type batched struct {
	*net.TCPConn
	raw syscall.RawConn
	on  bool
}

// inBatches returns a TCP connection as a batcher, and any other as it is.
func inBatches(conn net.Conn) io.ReadWriteCloser {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return &batched{TCPConn: tcp, raw: raw}
		}
	}
	return conn
}

func (b *batched) expect(bytes int) {
	if on := bytes >= batchBytes; on != b.on {
		least := batchBytes
		if b.on = on; !on {
			least, _ = 1, b.SetReadDeadline(time.Time{})
		}
		_ = b.raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, least) })
	}
}

func (b *batched) Read(data []byte) (int, error) {
	for {
		if b.on {
			_ = b.SetReadDeadline(time.Now().Add(batchWait))
		}
		if n, err := b.TCPConn.Read(data); !b.on || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
}
