package tensor

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A buffer that may be lent to another process is a file in memory. Only its first mapping can
// write to it, and its size is fixed.
const (
	// minLent is the least size for which passing pages is worth a descriptor and a mapping.
	minLent = 2 * hugePage
	seals   = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_FUTURE_WRITE
	// A thread of its own is worth this many new pages.
	fillBytes = 4 * hugePage
)

var (
	loansAllowed, loansExpected atomic.Bool
	// openFiles counts the buffers' descriptors, which may take a quarter of what the process may have.
	openFiles, mostFiles atomic.Int64
	sharedBytes          atomic.Int64
)

// AllowLoans lets this process lend its large buffers. It must never fork, since a child would not get a copy of them.
func AllowLoans() {
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil {
		mostFiles.Store(int64(min(files.Cur, 1<<16)) / 4)
		loansAllowed.Store(true)
	}
}

// ExpectLoans says that there is a process to lend to. Until then buffers are private, whose new pages cost half as much.
func ExpectLoans() { loansExpected.Store(true) }

// SharedBytes returns how much of the pool's resident memory is files.
func SharedBytes() int64 { return sharedBytes.Load() }

func mayOpenFile() bool { return loansAllowed.Load() && openFiles.Load() < mostFiles.Load() }

// makeLendable puts a file in the place of new, aligned memory, of which used bytes will be touched.
// It leaves the memory private and returns nil unless the file gets huge pages, since a file's small
// ones take many times as long to touch.
func makeLendable(memory []byte, used int) *pages {
	if used < minLent || !loansExpected.Load() || !mayOpenFile() {
		return nil
	}
	fd, err := unix.MemfdCreate("tensorwire tensor", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(fd), "tensor")
	if unix.Ftruncate(fd, int64(len(memory))) != nil {
		_ = file.Close()
		return nil
	}
	huge := hugePart(memory, used) &^ (hugePage - 1)
	p := newPages(file, max(huge, used))
	if err = mapOver(memory, fd, unix.MAP_SHARED); err == nil {
		err = fillWithHugePages(memory[:huge])
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	}
	if err == nil {
		return p
	}
	if errors.Is(err, unix.EINVAL) { // the kernel is older than 6.1, or its settings forbid it
		loansAllowed.Store(false)
	}
	if err := mapOver(memory, -1, unix.MAP_ANON|unix.MAP_PRIVATE); err != nil {
		panic(err)
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // only a hint
	p.unmapped()
	return nil
}

// fillWithHugePages gives a file its pages. Most systems fault only small ones into a file, but
// all make a huge one around a small one when asked.
func fillWithHugePages(memory []byte) error {
	errs := make([]error, min(max(len(memory)/fillBytes, 1), runtime.GOMAXPROCS(0)))
	fill := func(i int) {
		count := len(memory) / hugePage
		part := memory[i*count/len(errs)*hugePage : (i+1)*count/len(errs)*hugePage]
		for at := 0; at < len(part); at += hugePage {
			part[at] = 0
		}
		errs[i] = unix.Madvise(part, unix.MADV_COLLAPSE)
	}
	var others sync.WaitGroup
	for i := 1; i < len(errs); i++ {
		others.Go(func() { fill(i) })
	}
	fill(0)
	others.Wait()
	return errors.Join(errs...)
}
