package tensor

import (
	"fmt"
	"sync/atomic"
)

// Overflow gives memory that lies on a disk, for the tensors that the limit has no room for.
// Its methods may be called concurrently.
type Overflow interface {
	// Take returns aligned memory with any contents, or why there is none.
	Take(size int) ([]byte, error)
	// Give takes back what Take returned.
	Give(memory []byte)
	// SetRoom says how much of the limit its resident pages may take.
	SetRoom(bytes int64)
}

// roomMargin is kept between the overflow's pages and the ceiling, since nothing consults that as they come in.
const roomMargin = 16 << 20

var (
	overflow     atomic.Pointer[Overflow]
	spilledBytes atomic.Int64
)

// SetOverflow lets tensors spill from now on. A process has at most one Overflow.
func SetOverflow(o Overflow) { overflow.Store(&o) }

// SpilledBytes returns the bytes of the tensors in the overflow, which LiveBytes leaves out.
func SpilledBytes() int64 { return spilledBytes.Load() }

// HeldBytes returns LiveBytes and SpilledBytes together.
func HeldBytes() int64 { return LiveBytes() + SpilledBytes() }

// NeverFits reports whether no freeing could make room for so many bytes.
func NeverFits(size int64) bool { return size > Limit() && overflow.Load() == nil }

// Unwieldy reports whether so many bytes, if they spill, may not all be resident at once. A kernel
// that would jump about in them had better work in blocks. The answer does not depend on what has
// spilled so far, so neither does a result's rounding.
func Unwieldy(bytes int) bool { return overflow.Load() != nil && int64(bytes) > Limit()-memoryShare() }

// memoryShare is what tensors take of the limit before they spill. The rest is for the spilled pages in use.
func memoryShare() int64 { return Limit() / 4 * 3 }

func allocateOrSpill(o Overflow, size int) (*buffer, error) {
	fits := size <= maxUrgent || LiveBytes()+int64(size) <= memoryShare()
	if fits {
		if buf, err := allocateInMemory(size); err == nil {
			return buf, nil
		}
	}
	memory, refusal := o.Take(max(size, 1))
	if refusal != nil {
		if buf, err := allocateInMemory(size); err == nil {
			return buf, nil
		}
		return nil, shortage(size, fmt.Errorf("%d of the memory limit of %d are in use, %d are spilled, and %v",
			LiveBytes(), Limit(), SpilledBytes(), refusal))
	}
	spilledBytes.Add(int64(size))
	if size > maxSmall {
		dropIdle(mappedBytes.Load() - memoryShare())
		Trim()
	}
	buf := &buffer{class: spilled, charged: size, memory: memory}
	buf.refs.Store(1)
	return buf, nil
}

func putSpilled(b *buffer) {
	(*overflow.Load()).Give(b.memory)
	spilledBytes.Add(-int64(b.charged))
}

// leaveRoomLocked gives the overflow what a pool of so many bytes leaves of the limit and the ceiling.
func leaveRoomLocked(mapped, ceiling int64) {
	if o := overflow.Load(); o != nil {
		(*o).SetRoom(min(Limit(), ceiling-roomMargin) - mapped)
	}
}
