package main

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// settledHeap is about what a worker keeps on Go's heap for good once it has loaded a model's functions.
const settledHeap = 3 << 20

// garbagePercent returns how much garbage may gather between collections, as a share of the live
// heap. Go's default doubles all of it. This leaves out the settled part, but always allows that
// much, so that collections stay as rare as in a worker that has just started.
func garbagePercent(live int) int {
	room := max(live-settledHeap, settledHeap)
	return min((100*room/max(live, 1)+9)/10*10, 100) // in steps, since each change stops the world
}

// paceCollections applies that, unless GOGC is set.
func paceCollections() {
	if os.Getenv("GOGC") != "" {
		return
	}
	var percent atomic.Int64
	percent.Store(100)
	afterEachCollection(func() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		if wanted := garbagePercent(int(live[0].Value.Uint64())); percent.Swap(int64(wanted)) != int64(wanted) {
			debug.SetGCPercent(wanted)
		}
	})
}
