package shm

import (
	"bytes"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func socketPair() (ends []*net.UnixConn) {
	for _, fd := range must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)) {
		file := os.NewFile(uintptr(fd), "")
		ends = append(ends, must(net.FileConn(file)).(*net.UnixConn))
		_ = file.Close()
	}
	return ends
}

func connected(t *testing.T) (writer, reader *Conn) {
	t.Helper()
	ends := socketPair()
	writer, reader = must(Offer(ends[0])).(*Conn), must(Accept(ends[1])).(*Conn)
	t.Cleanup(func() { _, _ = writer.Close(), reader.Close() })
	return writer, reader
}

// trimNow does what the timer would, and reports whether the ring's pages are gone.
func trimNow(c *Conn) bool {
	c.trimmer.Stop()
	c.written = time.Time{}
	c.trim()
	return c.trimmer == nil && c.memory[c.out.offset] == 0
}

func TestAnIdleRingIsFreedOnlyOnceItHasBeenRead(t *testing.T) {
	writer, reader := connected(t)
	for round := range byte(2) {
		sent := bytes.Repeat([]byte{1 + round}, ringBytes)
		must(writer.Write(sent))
		got := make([]byte, len(sent))
		must(io.ReadFull(reader, got[:len(got)-1]))
		if trimNow(writer) {
			t.Fatal("freed a ring that holds a byte")
		}
		if must(io.ReadFull(reader, got[len(got)-1:])); !bytes.Equal(got, sent) {
			t.Fatal("the bytes differ")
		}
		for !trimNow(writer) { // on a busy machine its wait may end before it has looked
			if writer.trimmer == nil {
				t.Fatal("the pages are still there")
			}
		}
	}
}
