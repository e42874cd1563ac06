package main

import (
	"bytes"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"time"

	"github.com/tensorwire/tensorwire/core/spill"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// allowance is what the process may hold beyond the memory limit. The promise is 64 MiB: the
	// rest is for what grows between two looks, such as OpenBLAS's buffers.
	allowance = 48 << 20
	// leastHeap is the least room that Go's heap is asked to keep to.
	leastHeap = 24 << 20
	// A look at the process is used again for this long, while the ceiling is far off.
	lookLifetime = 20 * time.Millisecond
	reclaimPause = 250 * time.Millisecond
)

// footprint implements tensor.Host: tensors get what the rest of the process leaves of the memory
// limit, and what other processes leave of the cgroups.
type footprint struct {
	groups  []cgroup
	area    *spill.Area // nil unless tensors may spill
	statm   *os.File
	samples []metrics.Sample

	looked, reclaimed time.Time
	// rest is the process's memory outside the pool, and granted the most that the cgroups have room for.
	rest, granted int64
	// heap is all that Go holds, and reclaimedHeap what it held after the latest Reclaim.
	heap, reclaimedHeap, heapLimit int64
	// shared is the most that was seen of files and shared memory beside the area's pages.
	shared int64
	// An accelerator's plugin takes memory that we can neither bound nor tell from other native code's. So with
	// one, all of that is excused from the limit. The cgroups still count it.
	hasPlugin bool
	excused   int64
}

func watchFootprint(groups []cgroup, area *spill.Area, hasPlugin bool) {
	f := &footprint{groups: groups, area: area, hasPlugin: hasPlugin, heapLimit: math.MaxInt64, samples: []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/gc/heap/live:bytes"},
	}}
	f.statm, _ = os.Open("/proc/self/statm") // without it, only Go's own memory is known
	if os.Getenv("GOMEMLIMIT") != "" {
		f.heapLimit = 0
	}
	tensor.SetHost(f)
	afterEachCollection(tensor.Trim) // the heap cannot grow far without one
}

func afterEachCollection(do func()) {
	runtime.AddCleanup(new(*byte), func(struct{}) {
		afterEachCollection(do)
		go do()
	}, struct{}{})
}

func (f *footprint) Ceiling(mapped, more int64) int64 {
	ceiling := func() int64 { return f.most() - f.rest }
	if more == 0 || mapped+more > ceiling()/2 || time.Since(f.looked) > lookLifetime {
		f.look(mapped, more)
	}
	return ceiling()
}

// most is what the whole process may hold.
func (f *footprint) most() int64 { return min(tensor.Limit()+allowance+f.excused, f.granted) }

func (f *footprint) measureHeap() (live int64) {
	metrics.Read(f.samples)
	f.heap = int64(f.samples[0].Value.Uint64() - f.samples[1].Value.Uint64())
	return int64(f.samples[2].Value.Uint64())
}

func (f *footprint) look(mapped, more int64) {
	liveHeap := f.measureHeap()
	heap := f.heap
	resident, shared := f.residentBesideSpilled()
	// Pages of the pool that are not touched yet hide as much from the kernel's figure.
	f.rest = max(resident-mapped, heap+shared)
	if f.hasPlugin {
		f.excused = f.rest - heap
	}
	if f.area != nil {
		f.rest += spill.LeastRoom
		more += f.area.Room() - spill.LeastRoom
	}
	f.granted, f.looked = math.MaxInt64, time.Now()
	for _, group := range f.groups {
		others := max(group.held()-(resident-shared), 0)
		f.granted = min(f.granted, int64(group.amount*0.95)-others+shared)
	}

	// Garbage would otherwise double the heap, whatever room there is.
	room := f.most() - (f.rest - heap) - mapped - more
	room = max(room, liveHeap+liveHeap/8+leastHeap)
	if room > 4*max(heap, leastHeap) {
		room = math.MaxInt64
	}
	if f.heapLimit != 0 && max(room-f.heapLimit, f.heapLimit-room) > 4<<20 { // each change stops the world
		f.heapLimit = room
		debug.SetMemoryLimit(room)
	}
}

// residentBesideSpilled is resident without the pages of spilled tensors. Those are known only by a
// bound, which may hide some of the rest from one look.
func (f *footprint) residentBesideSpilled() (all, shared int64) {
	if f.area == nil {
		return f.resident()
	}
	spilled := f.area.ResidentDuring(func() { all, shared = f.resident() })
	if f.shared = max(f.shared, shared-spilled); spilled == 0 {
		f.shared = shared
	}
	return all - shared + f.shared, f.shared
}

// resident returns the process's bytes in memory, and how many of them are files or shared, the pool's aside.
func (f *footprint) resident() (all, shared int64) {
	var text [128]byte
	n, _ := f.statm.ReadAt(text[:], 0)
	fields := bytes.Fields(text[:n])
	if len(fields) < 3 {
		return 0, 0
	}
	all, _ = strconv.ParseInt(string(fields[1]), 10, 64)
	shared, _ = strconv.ParseInt(string(fields[2]), 10, 64)
	return all * int64(os.Getpagesize()), max(shared*int64(os.Getpagesize())-tensor.SharedBytes(), 0)
}

func (f *footprint) Reclaim() {
	// A line of allocations that fail does not collect for each, unless there is new garbage.
	if time.Since(f.reclaimed) > reclaimPause || f.heap > f.reclaimedHeap+1<<20 {
		runtime.GC() // pools keep their buffers through one collection
		debug.FreeOSMemory()
		unmapCode()
		f.shared = 0
		f.measureHeap()
		f.reclaimed, f.reclaimedHeap = time.Now(), f.heap
	}
}
