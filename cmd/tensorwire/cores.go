package main

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"math"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/tensorwire/tensorwire/core/ops/parallel"
)

// shareCores keeps kernels to an equal share of the cores among this user's workers that run on the
// same ones, and of a cgroup's quota among those in it. Long kernels also borrow cores while those
// are idle.
//
// It reads the host's settings now, and returns the part that logs and joins the other workers.
// So a worker that serves has no files left to read, however slow those others are to answer.
func shareCores(log *slog.Logger) (join func()) {
	var cores unix.CPUSet
	if unix.SchedGetaffinity(0, &cores) != nil || cores.Count() < 2 {
		return func() {}
	}
	usable := cores.Count()
	amounts := map[string]float64{fmt.Sprintf("cores-%08x", crc32.ChecksumIEEE(fmt.Append(nil, cores))): float64(usable)}
	for _, group := range cpuGroups() {
		usable = min(usable, max(int(group.amount), 1))
		amounts["quota-"+group.id()] = group.amount
	}
	if load, err := os.Open("/proc/loadavg"); err == nil {
		parallel.BorrowFrom(func() int { return usable - runnable(load, usable) })
	}
	return func() { divideCores(amounts, log) }
}

func divideCores(amounts map[string]float64, log *slog.Logger) {
	least := newSmallestShare(math.Inf(1), func(share float64, workers int) {
		if threads := int(max(min(share, float64(runtime.GOMAXPROCS(0))), 1)); threads != parallel.Threads() {
			parallel.SetThreads(threads)
			log.Info("sharing the cores", "workers", workers, "threads", threads)
		}
	})
	for name, amount := range amounts {
		go least.divide(name, amount)
	}
}

// runnable returns how many of the host's threads are on a core or wait for one, or else unknown.
func runnable(load io.ReaderAt, unknown int) int {
	var text [96]byte
	n, _ := load.ReadAt(text[:], 0) // "0.20 0.18 0.12 1/80 11206"
	before, _, _ := bytes.Cut(text[:n], []byte("/"))
	count, err := strconv.Atoi(string(before[bytes.LastIndexByte(before, ' ')+1:]))
	if err != nil || count < 1 { // sandboxes that make the file up say 0
		return unknown
	}
	return count
}
