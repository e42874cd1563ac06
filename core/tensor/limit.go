package tensor

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/status"
)

// Two bounds hold. The limit is on the sizes of live tensors. The ceiling is on
// all that the pool has mapped, which includes idle buffers and rounding, and
// falls as the rest of the process grows.
var (
	liveBytes   atomic.Int64
	mappedBytes atomic.Int64
	limit       atomic.Int64
	// withheld is how far the ceiling was below the limit when it was last consulted.
	withheld atomic.Int64

	// growing is held while the ceiling is consulted, and guards host.
	growing sync.Mutex
	host    Host
)

// Host knows the memory that is not the pool's. Its methods are never called concurrently.
type Host interface {
	// Ceiling returns the most that the pool may map, which has mapped bytes and wants more.
	Ceiling(mapped, more int64) int64
	// Reclaim tries to raise the ceiling, before an allocation is refused.
	Reclaim()
}

// SetHost gives the pool a ceiling.
func SetHost(h Host) {
	growing.Lock()
	defer growing.Unlock()
	host = h
}

// SetLimit bounds the bytes of this process's live tensors; 0 lifts the bound.
func SetLimit(bytes int64) { limit.Store(bytes) }

// Limit returns the bound that SetLimit set.
func Limit() int64 { return limit.Load() }

// Capacity estimates what tensors can hold in all: the limit, or less under a low ceiling.
func Capacity() int64 { return Limit() - withheld.Load() }

// LiveBytes returns the bytes that this process's tensors hold, borrowed and spilled ones aside.
func LiveBytes() int64 { return liveBytes.Load() }

func charge(size int) bool {
	live := liveBytes.Add(int64(size))
	if most := Limit(); most > 0 && live > most && size > 0 {
		liveBytes.Add(-int64(size))
		return false
	}
	return true
}

func chargeAfterCollecting(size int) error {
	if int64(size) > Limit() {
		return status.Errorf(status.ResourceExhausted, "a tensor of %d bytes is over the memory limit of %d", size, Limit())
	}
	if missing := LiveBytes() + int64(size) - Limit(); missing > 0 && missing <= collected.bytes.Load() {
		collect()
	}
	if charge(size) {
		return nil
	}
	return shortage(size, fmt.Errorf("%d of the memory limit of %d are in use", LiveBytes(), Limit()))
}

// ShortagePrefix starts the message of the errors for which IsShortage holds.
const ShortagePrefix = "cannot allocate "

func shortage(size int, reason error) error {
	return status.Errorf(status.ResourceExhausted, ShortagePrefix+"%d bytes: %v", size, reason)
}

// IsShortage reports whether err is that of an allocation which may succeed once other memory is freed.
func IsShortage(err error) bool {
	return status.CodeOf(err) == status.ResourceExhausted && strings.Contains(status.Convert(err).Msg, ShortagePrefix)
}

var errCeiling = errors.New("with all else that the process and its cgroup hold, that is over the memory limit")

// grow maps memory for the pool, and first gives back what is unused if the ceiling asks for that.
// It may pass the ceiling by leeway.
func grow(size, leeway int, mapping func(size int) ([]byte, error)) ([]byte, error) {
	growing.Lock()
	defer growing.Unlock()
	if !fitLocked(size, leeway) {
		if host.Reclaim(); !fitLocked(size, leeway) {
			return nil, errCeiling
		}
	}
	memory, err := mapping(size)
	if err == nil {
		mappedBytes.Add(int64(size))
	}
	return memory, err
}

func shrink(memory []byte) {
	unmapMemory(memory)
	mappedBytes.Add(-int64(len(memory)))
}

// Trim gives back the unused memory that is over the ceiling.
func Trim() {
	growing.Lock()
	defer growing.Unlock()
	fitLocked(0, 0)
}

func fitLocked(more, leeway int) bool {
	most := int64(math.MaxInt64)
	if host != nil {
		most = host.Ceiling(mappedBytes.Load(), int64(more))
		withheld.Store(max(Limit()-max(most, 1), 0))
	}
	excess := func() int64 { return mappedBytes.Load() + int64(more) - most }
	if excess() > 0 {
		dropIdle(excess())
	}
	if excess() > 0 {
		dropFreeSlabs()
	}
	fits := excess() <= int64(leeway)
	if fits || more == 0 {
		leaveRoomLocked(mappedBytes.Load()+int64(more), most)
	}
	return fits
}

// collected counts the tensors that only Go's collector frees. Their memory is
// not on its heap, so it must be told when they matter.
var collected struct{ bytes, sinceCollection atomic.Int64 }

const collectEvery = 64 << 20

func holdUntilCollected(t *Tensor) {
	collected.bytes.Add(int64(t.buf.charged))
	if collected.sinceCollection.Add(int64(t.buf.charged)) > collectEvery {
		collected.sinceCollection.Store(0)
		go runtime.GC()
	}
	runtime.AddCleanup(t, func(b *buffer) {
		collected.bytes.Add(-int64(b.charged))
		b.unref()
	}, t.buf)
}

// collect frees the unreachable ones. Cleanups run in the background, so it waits until they pause.
func collect() {
	runtime.GC()
	for before := int64(-1); before != collected.bytes.Load(); {
		before = collected.bytes.Load()
		time.Sleep(2 * time.Millisecond)
	}
}
