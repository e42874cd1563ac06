package tensor

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// Fresh pages cost as much as the kernel that fills them, so buffers are
// reused. Small ones are cut from slabs, which are kept until memory is short;
// large ones are mappings of their own, kept for a short while. Those in use
// and those idle may together take maxIdleBytes more than was lately in use at once,
// so a loop such as a training step finds all of its buffers again.
const (
	alignment     = 64
	maxSmall      = 16 << 10
	smallClasses  = 9 // powers of two from alignment to maxSmall
	slabBytes     = 256 << 10
	maxIdleBytes  = 200 << 20
	maxIdleCount  = 1024
	idleRetention = 2 * time.Second
	// Shapes and scalars come inside ops and cannot wait for memory, so they may pass the ceiling a little.
	maxUrgent    = 256
	urgentLeeway = 4 << 20

	unpooled = -1
	large    = smallClasses
	spilled  = smallClasses + 1
)

type buffer struct {
	refs         atomic.Int32
	class        int8
	borrowed     bool
	overwritable bool   // see Tensor.Overwritable
	place        uint16 // of a small buffer in its slab
	charged      int    // bytes counted against the limit
	memory       []byte
	object       any
	release      func()
	// pages is set while other processes can map the memory.
	pages atomic.Pointer[pages]
}

var (
	// spareBytes is what live large buffers hold beyond their tensors' sizes.
	spareBytes atomic.Int64

	small [smallClasses]struct {
		sync.Mutex
		free []*buffer
	}
	idle struct {
		sync.Mutex
		buffers []*buffer // oldest first
		bytes   int
		used    bool // since the trimmer last ran
		trimmer *time.Timer
		// taken is the bytes of the large buffers in use, and peaks the most in each
		// of the trimmer's last periods, the present one first.
		taken int
		peaks [5]int
	}
)

func allocate(size int) (*buffer, error) {
	if o := overflow.Load(); o != nil {
		return allocateOrSpill(*o, size)
	}
	return allocateInMemory(size)
}

func allocateInMemory(size int) (*buffer, error) {
	if size <= maxSmall {
		return allocateBy(takeSmall, size)
	}
	buf, err := allocateBy(takeLarge, size)
	if err != nil {
		unshareNear(size)
	}
	return buf, err
}

func allocateBy(take func(size int) (*buffer, error), size int) (*buffer, error) {
	if !charge(size) {
		if err := chargeAfterCollecting(size); err != nil {
			return nil, err
		}
	}
	buf, err := take(size)
	if err != nil {
		liveBytes.Add(-int64(size))
		return nil, shortage(size, err)
	}
	buf.charged = size
	buf.refs.Store(1)
	return buf, nil
}

func takeSmall(size int) (*buffer, error) {
	class := bits.Len(uint(max(size, alignment)-1) / alignment)
	list := &small[class]
	list.Lock()
	if len(list.free) == 0 {
		list.Unlock() // making room may take slabs from any list
		leeway := 0
		if size <= maxUrgent {
			leeway = urgentLeeway
		}
		slab, err := grow(slabBytes, leeway, mapMemory)
		if err != nil {
			return nil, err
		}
		list.Lock()
		step := alignment << class
		buffers := make([]buffer, slabBytes/step)
		for i := range buffers {
			buffers[i].class, buffers[i].memory = int8(class), slab[i*step:(i+1)*step:(i+1)*step]
			buffers[i].place = uint16(i)
			list.free = append(list.free, &buffers[i])
		}
	}
	buf := list.free[len(list.free)-1]
	list.free = list.free[:len(list.free)-1]
	list.Unlock()
	return buf, nil
}

// dropFreeSlabs unmaps the slabs of which no buffer is in use.
func dropFreeSlabs() {
	for class := range small {
		list, step := &small[class], alignment<<class
		slabOf := func(b *buffer) *byte {
			return (*byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(b.memory)), -int(b.place)*step))
		}
		free := map[*byte]int{}
		list.Lock()
		for _, b := range list.free {
			free[slabOf(b)] += step
		}
		list.free = slices.Clone(slices.DeleteFunc(list.free, func(b *buffer) bool { return free[slabOf(b)] == slabBytes }))
		list.Unlock()
		for slab, bytes := range free {
			if bytes == slabBytes {
				shrink(unsafe.Slice(slab, slabBytes))
			}
		}
	}
}

// largeSize rounds up to an eighth of a power of two, so that near sizes share
// buffers, unless rounding has taken more than a little of the limit already.
func largeSize(size int) int {
	step := max(1<<(bits.Len(uint(size-1))-4), pageSize)
	if size >= hugePage {
		step = max(step, hugePage)
	}
	if most := Limit(); most > 0 && spareBytes.Load()+int64(-size&(step-1)) > 8<<20+most/64 {
		step = pageSize
	}
	return (size + step - 1) / step * step
}

func takeLarge(size int) (*buffer, error) {
	rounded := largeSize(size)
	idle.Lock()
	idle.used = true
	for i, buf := range slices.Backward(idle.buffers) {
		if size <= len(buf.memory) && len(buf.memory) <= rounded && buf.pages.Load().reuse(size) {
			idle.buffers = slices.Delete(idle.buffers, i, i+1)
			idle.bytes -= len(buf.memory)
			noteTakenLocked(len(buf.memory))
			idle.Unlock()
			spareBytes.Add(int64(len(buf.memory) - size))
			return buf, nil
		}
	}
	evictAndUnlock(rounded)
	memory, err := grow(rounded, 0, mapAligned)
	if err != nil {
		return nil, err
	}
	buf := newLarge(memory, size)
	if p := makeLendable(memory, size); p != nil {
		buf.pages.Store(p)
	} else {
		withSmallTail(memory, size)
	}
	return buf, nil
}

// newLarge returns a buffer that is in use, of memory that grow has given.
func newLarge(memory []byte, size int) *buffer {
	idle.Lock()
	noteTakenLocked(len(memory))
	idle.Unlock()
	spareBytes.Add(int64(len(memory) - size))
	return &buffer{class: large, memory: memory}
}

func (b *buffer) unmap() {
	shrink(b.memory)
	b.pages.Load().unmapped()
}

func noteTakenLocked(bytes int) {
	idle.taken += bytes
	idle.peaks[0] = max(idle.peaks[0], idle.taken)
}

// evictAndUnlock unmaps the oldest idle buffers that are too many once so many more bytes are taken.
func evictAndUnlock(more int) {
	var evicted []*buffer
	most := maxIdleBytes + max(slices.Max(idle.peaks[:])-idle.taken-more, 0)
	for idle.bytes > most || len(idle.buffers) > maxIdleCount {
		evicted = append(evicted, idle.buffers[0])
		idle.bytes -= len(idle.buffers[0].memory)
		idle.buffers = slices.Delete(idle.buffers, 0, 1)
	}
	idle.Unlock()
	for _, buf := range evicted {
		buf.unmap()
	}
}

// dropIdle unmaps the oldest idle buffers until so many bytes are gone, or all.
func dropIdle(bytes int64) {
	var dropped []*buffer
	idle.Lock()
	for bytes > 0 && len(idle.buffers) > 0 {
		buf := idle.buffers[0]
		dropped, idle.buffers = append(dropped, buf), slices.Delete(idle.buffers, 0, 1)
		idle.bytes -= len(buf.memory)
		bytes -= int64(len(buf.memory))
	}
	idle.Unlock()
	for _, buf := range dropped {
		buf.unmap()
	}
}

func (b *buffer) unref() {
	switch refs := b.refs.Add(-1); {
	case refs > 0:
		return
	case refs < 0:
		panic("tensor released more often than retained")
	}
	if b.class == unpooled {
		if b.release != nil {
			b.release()
		}
		return
	}
	if b.pages.Load().writable() {
		scribble(b.memory[:b.charged])
	}
	if b.class == spilled {
		putSpilled(b)
		return
	}
	// Whoever sees the count fall must find the memory free.
	defer liveBytes.Add(-int64(b.charged))
	if b.class == large {
		spareBytes.Add(int64(b.charged - len(b.memory)))
		putLarge(b)
		return
	}
	list := &small[b.class]
	list.Lock()
	list.free = append(list.free, b)
	list.Unlock()
}

func putLarge(b *buffer) {
	p := b.pages.Load()
	if p != nil {
		forgetShared(b)
	} else if len(b.memory) > maxIdleBytes {
		allowReclaiming(b.memory)
	}
	idle.Lock()
	if noteTakenLocked(-len(b.memory)); p != nil && p.foreign {
		idle.Unlock()
		b.unmap()
		return
	}
	if idle.trimmer == nil {
		idle.trimmer = time.AfterFunc(idleRetention, trim)
	}
	idle.buffers = append(idle.buffers, b)
	idle.bytes += len(b.memory)
	evictAndUnlock(0)
}

// trim forgets the oldest peak, or, after a period in which nothing was taken, unmaps all that is idle.
func trim() {
	idle.Lock()
	if idle.used {
		idle.used = false
		copy(idle.peaks[1:], idle.peaks[:])
		idle.peaks[0] = idle.taken
		idle.trimmer.Reset(idleRetention)
		evictAndUnlock(0)
		return
	}
	buffers := idle.buffers
	idle.buffers, idle.bytes, idle.trimmer = nil, 0, nil
	clear(idle.peaks[:])
	idle.peaks[0] = idle.taken
	idle.Unlock()
	for _, buf := range buffers {
		buf.unmap()
	}
	if SpilledBytes() > 0 {
		Trim() // so that spilled pages get the room
	}
}
