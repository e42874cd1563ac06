package tensor

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePage = 2 << 20

var pageSize = os.Getpagesize()

// mapMemory returns page-aligned memory, backed by huge pages where it can be:
// they take a fraction of the faults. size is a multiple of the page size.
func mapMemory(size int) ([]byte, error) {
	at, err := unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, err
	}
	memory := unsafe.Slice((*byte)(at), size)
	if size >= hugePage {
		_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // only a hint
	}
	return memory, nil
}

// mapAligned is mapMemory at an address where a file's huge pages can take its place.
func mapAligned(size int) ([]byte, error) {
	if size < minLent {
		return mapMemory(size)
	}
	memory, err := mapMemory(size + hugePage)
	if err != nil {
		return nil, err
	}
	skip := int(-uintptr(unsafe.Pointer(&memory[0])) & (hugePage - 1))
	unmapMemory(memory[:skip])
	unmapMemory(memory[skip+size:])
	return memory[skip : skip+size : skip+size], nil
}

// mapOver puts another mapping in the place of memory.
func mapOver(memory []byte, fd, flags int) error {
	_, err := unix.MmapPtr(fd, 0, unsafe.Pointer(&memory[0]), uintptr(len(memory)), unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_FIXED)
	return err
}

// hugePart returns how much of new memory, of which used bytes will be touched, is best in huge pages.
// A tail of small ones makes two mappings of one, and a process may have only so many.
func hugePart(memory []byte, used int) int {
	const mostMapped = 16 << 30
	if -used&(hugePage-1) > used/64 && mappedBytes.Load() < mostMapped {
		return used &^ (hugePage - 1)
	}
	return min((used+hugePage-1)&^(hugePage-1), len(memory))
}

// withSmallTail asks for small pages where the last huge one would waste much.
func withSmallTail(memory []byte, used int) {
	if huge := hugePart(memory, used); len(memory) >= hugePage && huge < used {
		_ = unix.Madvise(memory[huge:], unix.MADV_NOHUGEPAGE) // only a hint
	}
}

// allowReclaiming lets the kernel take these pages if it runs short before they are next written.
func allowReclaiming(memory []byte) {
	_ = unix.Madvise(memory, unix.MADV_FREE) // only a hint
}

func unmapMemory(memory []byte) {
	_ = unix.MunmapPtr(unsafe.Pointer(unsafe.SliceData(memory)), uintptr(len(memory))) // fails only on a bad or empty range
}
