// Package spill gives memory that is a file on disk, of which only a set amount is resident.
//
// Code uses that memory like any other, from any thread, so no kernel knows of it. Only system
// calls cannot: pass them its bytes through Reader, ReaderAt or Writer.
package spill

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	alignment = 64
	// LeastRoom is what SetRoom always leaves resident.
	LeastRoom = 8 << 20
	// largestFile is what ext4 allows.
	largestFile = 16 << 40
	// Freed space is kept for one to two retentions, since its pages are still in the kernel's cache.
	retention = time.Second
)

// block is the unit of disk space: the kernel's largest run of cached pages, for all of which a
// write to one may claim space.
var block = os.Getpagesize() * min(os.Getpagesize()/8, 2048)

// current is the process's one Area, if it has any.
var current atomic.Pointer[Area]

// Area is the file, and its one mapping. Its methods may be called concurrently.
type Area struct {
	dir    string
	disk   disk
	memory []byte
	room   atomic.Int64

	// resizing is held while disk space is reserved or released, and guards holes, which have none.
	resizing sync.Mutex
	holes    spans

	mu sync.Mutex
	// spare is reserved and not in use, and rested the part that has been so since the last trim.
	spare, rested spans
	trimmer       *time.Timer
}

// Open makes the process's Area in a directory, which it creates if need be. It lasts until the process ends.
func Open(dir string) (*Area, error) {
	disk, err := openDisk(dir)
	if err != nil {
		return nil, err
	}
	// Twice the disk leaves room for gaps. Most of a limited address space is for others.
	all, _ := disk.space()
	size := 2 * min(all, largestFile/2)
	var addresses unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &addresses) == nil {
		size = int(min(uint64(size), addresses.Cur/2))
	}
	a := &Area{dir: dir, disk: disk}
	for ; ; size /= 2 {
		if a.memory, err = startPager(disk.fd, roundUp(size, block), LeastRoom); !errors.Is(err, syscall.ENOMEM) || size <= block {
			break
		}
	}
	if err != nil {
		disk.close()
		return nil, fmt.Errorf("cannot map a file in %s: %w", dir, err)
	}
	a.holes.add(span{0, len(a.memory)})
	a.room.Store(LeastRoom)
	current.Store(a)
	return a, nil
}

func roundUp(n, step int) int { return (n + step - 1) / step * step }

// InMemory reports whether the directory is on tmpfs, where files take memory themselves.
func (a *Area) InMemory() bool { return a.disk.isMemory() }

// SetRoom sets how many bytes may be resident beyond LeastRoom, and returns once no more are.
func (a *Area) SetRoom(bytes int64) {
	if room := LeastRoom + max(bytes, 0); a.room.Swap(room) != room {
		setPagerRoom(room)
	}
}

// Room returns how many bytes may be resident.
func (a *Area) Room() int64 { return a.room.Load() }

// ResidentDuring calls measure, and returns a bound on the bytes that were resident meanwhile.
func (a *Area) ResidentDuring(measure func()) int64 {
	closed := closedBytes()
	measure()
	return openedBytes() - closed
}

// Take returns aligned memory with any contents, whose disk space is reserved.
func (a *Area) Take(size int) ([]byte, error) {
	if size > len(a.memory) {
		return nil, a.full(syscall.ENOSPC)
	}
	rounded := roundUp(size, alignment)
	s, ok := a.takeSpare(rounded)
	if !ok {
		var err error
		if s, err = a.extend(rounded); err != nil {
			return nil, a.full(err)
		}
	}
	return a.memory[s.lo : s.lo+size : s.lo+size], nil
}

func (a *Area) full(reason error) error {
	return fmt.Errorf("the spill directory %s has no room: %w", a.dir, reason)
}

func (a *Area) takeSpare(size int) (span, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s, ok := a.spare.take(size)
	if ok {
		a.rested.remove(s)
	}
	return s, ok
}

// extend takes new space from the disk, if need be after giving it all that is spare.
func (a *Area) extend(size int) (span, error) {
	a.resizing.Lock()
	defer a.resizing.Unlock()
	s, err := a.reserveLocked(roundUp(size, block))
	if err != nil {
		a.releaseLocked(&a.spare)
		if s, err = a.reserveLocked(roundUp(size, block)); err != nil {
			return s, err
		}
	}
	if size < s.size() {
		a.addSpare(span{s.lo + size, s.hi})
	}
	return span{s.lo, s.lo + size}, nil
}

func (a *Area) reserveLocked(size int) (span, error) {
	s, ok := a.holes.take(size)
	if !ok {
		return s, syscall.ENOSPC
	}
	err := a.disk.reserve(s)
	if err != nil {
		a.holes.add(s)
	}
	return s, err
}

// Give takes back what Take returned. It does not wait for the disk.
func (a *Area) Give(memory []byte) {
	at := int(a.offset(memory))
	a.addSpare(span{at, at + roundUp(len(memory), alignment)})
}

func (a *Area) offset(memory []byte) uintptr {
	return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) - uintptr(unsafe.Pointer(unsafe.SliceData(a.memory)))
}

func (a *Area) addSpare(s span) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.spare.add(s); a.trimmer == nil {
		a.trimmer = time.AfterFunc(retention, a.trim)
	}
}

// trim gives the disk what has been spare since the last call.
func (a *Area) trim() {
	a.resizing.Lock()
	defer a.resizing.Unlock()
	a.releaseLocked(&a.rested)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.rested = wholeBlocks(a.spare); len(a.rested) > 0 {
		a.trimmer.Reset(retention)
	} else {
		a.trimmer = nil
	}
}

// releaseLocked makes holes of the whole blocks in spare or in rested.
func (a *Area) releaseLocked(set *spans) {
	a.mu.Lock()
	blocks := wholeBlocks(*set)
	for _, s := range blocks {
		a.spare.remove(s)
		a.rested.remove(s)
	}
	a.mu.Unlock()
	for _, s := range blocks {
		_ = a.disk.release(s) // at worst the blocks stay ours
		a.holes.add(s)
	}
}

func wholeBlocks(set spans) spans {
	blocks := make(spans, len(set))
	for i, s := range set {
		blocks[i] = span{roundUp(s.lo, block), s.hi / block * block}
	}
	return slices.DeleteFunc(blocks, func(s span) bool { return s.size() <= 0 })
}
