package tensor

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/status"
)

// Fresh pages cost as much as the kernel that fills them, so buffers are
// reused. Small ones are cut from slabs, which are kept for good; large ones
// are mappings of their own, kept up to a bound and for a short while.
const (
	alignment     = 64
	maxSmall      = 16 << 10
	smallClasses  = 9 // powers of two from alignment to maxSmall
	slabBytes     = 256 << 10
	maxIdleBytes  = 200 << 20
	maxIdleCount  = 256
	idleRetention = 2 * time.Second

	unpooled = -1
	large    = smallClasses
)

type buffer struct {
	refs     atomic.Int32
	class    int8
	borrowed bool
	charged  int // bytes counted against the limit
	memory   []byte
	object   any
	release  func()
}

var (
	liveBytes atomic.Int64
	limit     atomic.Int64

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
	}
)

// SetLimit bounds the bytes of this process's live tensors; 0 lifts the bound.
func SetLimit(bytes int64) { limit.Store(bytes) }

// Limit returns the bound that SetLimit set.
func Limit() int64 { return limit.Load() }

// LiveBytes returns the bytes that this process's tensors hold, borrowed ones aside.
func LiveBytes() int64 { return liveBytes.Load() }

func allocate(size int) (*buffer, error) {
	live := liveBytes.Add(int64(size))
	if most := limit.Load(); most > 0 && live > most && size > 0 {
		liveBytes.Add(-int64(size))
		return nil, status.Errorf(status.ResourceExhausted,
			"cannot allocate %d bytes: %d of the memory limit of %d are in use", size, live-int64(size), most)
	}
	take := takeLarge
	if size <= maxSmall {
		take = takeSmall
	}
	buf, err := take(size)
	if err != nil {
		liveBytes.Add(-int64(size))
		return nil, status.Errorf(status.ResourceExhausted, "cannot allocate %d bytes: %v", size, err)
	}
	buf.charged = size
	buf.refs.Store(1)
	return buf, nil
}

func takeSmall(size int) (*buffer, error) {
	class := bits.Len(uint(max(size, alignment)-1) / alignment)
	list := &small[class]
	list.Lock()
	defer list.Unlock()
	if len(list.free) == 0 {
		slab, err := mapMemory(slabBytes)
		if err != nil {
			return nil, err
		}
		step := alignment << class
		buffers := make([]buffer, slabBytes/step)
		for i := range buffers {
			buffers[i].class, buffers[i].memory = int8(class), slab[i*step:(i+1)*step:(i+1)*step]
			list.free = append(list.free, &buffers[i])
		}
	}
	buf := list.free[len(list.free)-1]
	list.free = list.free[:len(list.free)-1]
	return buf, nil
}

// largeSize rounds up to an eighth of a power of two, so that near sizes share buffers.
func largeSize(size int) int {
	step := max(1<<(bits.Len(uint(size-1))-4), pageSize)
	if size >= hugePage {
		step = max(step, hugePage)
	}
	return (size + step - 1) / step * step
}

func takeLarge(size int) (*buffer, error) {
	size = largeSize(size)
	idle.Lock()
	idle.used = true
	for i, buf := range slices.Backward(idle.buffers) {
		if len(buf.memory) == size {
			idle.buffers = slices.Delete(idle.buffers, i, i+1)
			idle.bytes -= size
			idle.Unlock()
			return buf, nil
		}
	}
	idle.Unlock()
	memory, err := mapMemory(size)
	if err != nil {
		return nil, err
	}
	return &buffer{class: large, memory: memory}, nil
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
	scribble(b.memory[:b.charged])
	liveBytes.Add(-int64(b.charged))
	if b.class == large {
		putLarge(b)
		return
	}
	list := &small[b.class]
	list.Lock()
	list.free = append(list.free, b)
	list.Unlock()
}

func putLarge(b *buffer) {
	if len(b.memory) > maxIdleBytes {
		unmapMemory(b.memory)
		return
	}
	idle.Lock()
	idle.buffers = append(idle.buffers, b)
	idle.bytes += len(b.memory)
	var evicted []*buffer
	for idle.bytes > maxIdleBytes || len(idle.buffers) > maxIdleCount {
		evicted = append(evicted, idle.buffers[0])
		idle.bytes -= len(idle.buffers[0].memory)
		idle.buffers = slices.Delete(idle.buffers, 0, 1)
	}
	if idle.trimmer == nil {
		idle.trimmer = time.AfterFunc(idleRetention, trimIfUnused)
	}
	idle.Unlock()
	for _, buf := range evicted {
		unmapMemory(buf.memory)
	}
}

func trimIfUnused() {
	idle.Lock()
	if idle.used {
		idle.used = false
		idle.trimmer.Reset(idleRetention)
		idle.Unlock()
		return
	}
	buffers := idle.buffers
	idle.buffers, idle.bytes, idle.trimmer = nil, 0, nil
	idle.Unlock()
	for _, buf := range buffers {
		unmapMemory(buf.memory)
	}
}
