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

// withSmallTail returns new memory, of which used bytes will be touched, after asking for small pages
// where the last huge one would waste much. That makes two mappings of one, and a process may have only so many.
func withSmallTail(memory []byte, used int) []byte {
	const mostMapped = 16 << 30
	if len(memory) >= hugePage && -used&(hugePage-1) > used/64 && mappedBytes.Load() < mostMapped {
		_ = unix.Madvise(memory[used&^(hugePage-1):], unix.MADV_NOHUGEPAGE) // only a hint
	}
	return memory
}

// allowReclaiming lets the kernel take these pages if it runs short before they are next written.
func allowReclaiming(memory []byte) {
	_ = unix.Madvise(memory, unix.MADV_FREE) // only a hint
}

func unmapMemory(memory []byte) {
	_ = unix.MunmapPtr(unsafe.Pointer(unsafe.SliceData(memory)), uintptr(len(memory))) // fails only on a bad range
}
