package shm

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
)

func piped(t *testing.T) (writer, reader *Pipe) {
	t.Helper()
	ends := socketPair()
	writer, reader = must(OfferPipe(ends[0])), must(AcceptPipe(ends[1]))
	t.Cleanup(func() { _, _ = writer.Close(), reader.Close() })
	return writer, reader
}

func TestAPipeGivesEveryByteBeforeItsEnd(t *testing.T) {
	writer, reader := piped(t)
	sent := make([]byte, 100*PipeBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	size := func(random *rand.Rand) int { return 1 + random.IntN([]int{30, 3000, 3 * PipeBytes}[random.IntN(3)]) }
	go func() {
		for rest, random := sent, rand.New(rand.NewPCG(1, 2)); len(rest) > 0; {
			rest = rest[must(writer.Write(rest[:min(size(random), len(rest))])):]
		}
		_ = writer.Close()
	}()
	var got []byte
	for buffer, random := make([]byte, 3*PipeBytes), rand.New(rand.NewPCG(3, 4)); ; {
		n, err := reader.Read(buffer[:size(random)])
		if got = append(got, buffer[:n]...); err != nil {
			if !errors.Is(err, io.EOF) || !bytes.Equal(got, sent) {
				t.Fatalf("%v after %d bytes of %d, or they differ", err, len(got), len(sent))
			}
			return
		}
		if n == 0 {
			reader.Await()
		}
	}
}

func TestArmingWakesAReaderForWhatCameMeanwhile(t *testing.T) {
	writer, reader := piped(t)
	woken := make(chan struct{})
	go func() {
		reader.Await()
		close(woken)
	}()
	for !takeFlag(&reader.in.armed) { // as a poller does
		continue
	}
	must(writer.Write([]byte{1}))
	reader.Arm(true)
	<-woken
	if n := must(reader.Read(make([]byte, 2))); n != 1 {
		t.Errorf("read %d bytes", n)
	}
}

func TestClosingEndsAWriteThatWaitsForRoom(t *testing.T) {
	writer, _ := piped(t)
	must(writer.Write(make([]byte, PipeBytes)))
	go writer.Close()
	if n, err := writer.Write([]byte{1}); n != 0 || !errors.Is(err, net.ErrClosed) {
		t.Errorf("wrote %d bytes: %v", n, err)
	}
}

func TestImpossiblePositionsAreErrors(t *testing.T) {
	writer, reader := piped(t)
	writer.out.written.Store(PipeBytes + 1)
	if _, err := reader.Read(make([]byte, 1)); !errors.Is(err, errPosition) {
		t.Errorf("reading gave %v", err)
	}
	reader.in.read.Store(5)
	if _, err := writer.Write(make([]byte, PipeBytes+1)); !errors.Is(err, errPosition) {
		t.Errorf("writing gave %v", err)
	}
}
