//go:build cgo

package spill

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const mib = 1 << 20

var area *Area

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "spill")
	if err == nil {
		area, err = Open(dir)
	}
	// Removing the directory fails unless it is empty.
	if err = errors.Join(err, os.Remove(dir)); err != nil {
		panic(err)
	}
	m.Run()
}

func take(t *testing.T, size int) []byte {
	t.Helper()
	memory, err := area.Take(size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { area.Give(memory) })
	return memory
}

// resident returns the kernel's count for the area's mappings.
func resident(t *testing.T) (total int) {
	t.Helper()
	text, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`/spill\d+/.*\n(?:.*\n)*?Rss: +(\d+) kB`).FindAllSubmatch(text, -1) {
		kilobytes, _ := strconv.Atoi(string(match[1]))
		total += kilobytes << 10
	}
	return total
}

func TestThreadsKeepTheirDataInLittleRoom(t *testing.T) {
	const n = 12 * mib / 8
	orders := []func(i int) int{
		func(i int) int { return i * 512 },
		func(i int) int { return n - 1 - i*512 },
		func(i int) int { return i * 7 * 512 % n },
		func(i int) int { return i * 1009 * 512 % n },
	}
	var running sync.WaitGroup
	for thread, order := range orders {
		words := unsafe.Slice((*int)(unsafe.Pointer(&take(t, 8*n)[0])), n)
		running.Go(func() {
			for i := range n / 512 {
				words[order(i)] = i<<8 | thread
			}
			for i := range n / 512 {
				if got := words[order(i)]; got != i<<8|thread {
					t.Errorf("thread %d finds %#x at step %d", thread, got, i)
					return
				}
			}
		})
	}
	running.Wait()
	if got := resident(t); got > LeastRoom {
		t.Errorf("%d bytes are resident", got)
	}
}

func TestRoomGrowsAndShrinks(t *testing.T) {
	memory := take(t, 3*LeastRoom)
	area.SetRoom(8 * LeastRoom)
	clear(memory)
	if got, bound := resident(t), area.ResidentDuring(func() {}); got < len(memory) || int64(got) > bound {
		t.Errorf("%d of %d bytes are resident, and the bound is %d", got, len(memory), bound)
	}
	if area.SetRoom(0); resident(t) > LeastRoom {
		t.Errorf("%d bytes stay resident", resident(t))
	}
}

func TestOtherFaultsStillPanic(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("there was no panic")
		}
	}()
	var nowhere *int
	t.Log(*nowhere)
}

func TestSystemCallsGoThroughABuffer(t *testing.T) {
	source, target := take(t, LeastRoom+12345), take(t, LeastRoom+12345)
	rand.NewChaCha8([32]byte{}).Read(source)
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if n, err := (Writer{file}).Write(source); n != len(source) || err != nil {
		t.Fatal(n, err)
	}
	if n, err := (ReaderAt{file}).ReadAt(target, 5); n != len(source)-5 || !errors.Is(err, io.EOF) || !bytes.Equal(target[:n], source[5:]) {
		t.Fatal(n, err)
	}
	file.Seek(0, io.SeekStart)
	if _, err := io.ReadFull(Reader{file}, target); err != nil || !bytes.Equal(target, source) {
		t.Fatal(err)
	}
}

func diskBytes() int {
	var about unix.Stat_t
	unix.Fstat(area.disk.fd, &about)
	return int(about.Blocks) * 512
}

func TestFreedSpaceGoesBackAndNeighboursStay(t *testing.T) {
	var kept [][]byte
	for i := range 8 {
		small := take(t, 1000)
		copy(small, bytes.Repeat([]byte{byte(i + 1)}, len(small)))
		large, err := area.Take(3*block + i)
		if err != nil {
			t.Fatal(err)
		}
		kept = append(kept, small, large)
	}
	for i := 1; i < len(kept); i += 2 {
		area.Give(kept[i])
	}
	for deadline := time.Now().Add(time.Minute); diskBytes() > 10*block; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the file keeps %d bytes", diskBytes())
		}
	}
	for i := range 8 {
		if bytes.Count(kept[2*i], []byte{byte(i + 1)}) != 1000 {
			t.Errorf("neighbour %d has changed", i)
		}
	}
}

func TestWhatNoDiskHoldsIsRefused(t *testing.T) {
	all, _ := area.disk.space()
	for _, size := range []int{min(all, largestFile) + 1, 1<<63 - 1} {
		if _, err := area.Take(size); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("taking %d bytes gives %v", size, err)
		}
	}
	take(t, mib)[0] = 1
}

func TestSpansAgreeWithABitmap(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var set spans
	var want [64]bool
	for range 5000 {
		lo := rng.IntN(len(want))
		s, adds := span{lo, min(lo+1+rng.IntN(9), len(want))}, rng.IntN(2) == 0
		if adds {
			set.add(s)
		} else {
			set.remove(s)
		}
		for i := s.lo; i < s.hi; i++ {
			want[i] = adds
		}
		var got [64]bool
		for i, s := range set {
			if s.size() <= 0 || i > 0 && set[i-1].hi >= s.lo {
				t.Fatalf("%v is malformed", set)
			}
			for j := s.lo; j < s.hi; j++ {
				got[j] = true
			}
		}
		if got != want {
			t.Fatalf("%v should be %v", set, want)
		}
	}
}
