package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tensorwire/tensorwire/core/ops/parallel"
)

const recountPeriod = time.Second

// shareCores keeps kernels to an equal share of the cores among this user's workers that run on the
// same ones, until ctx ends. Each holds an abstract socket, which vanishes however its owner ends,
// and counts them in the kernel's table. Where that cannot be done, the worker uses every core.
// Long kernels also borrow cores while those are idle.
func shareCores(ctx context.Context, log *slog.Logger) {
	var cores unix.CPUSet
	if unix.SchedGetaffinity(0, &cores) != nil || cores.Count() < 2 {
		return
	}
	prefix := fmt.Sprintf("@tensorwire-cores-%d-%08x-", os.Getuid(), crc32.ChecksumIEEE(fmt.Append(nil, cores)))
	claim, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: prefix + rand.Text()})
	if err != nil {
		return
	}
	defer claim.Close()
	if load, err := os.Open("/proc/loadavg"); err == nil {
		defer load.Close()
		parallel.BorrowFrom(func() int { return cores.Count() - runnable(load, cores.Count()) })
	}
	ticker := time.NewTicker(recountPeriod)
	defer ticker.Stop()
	buffer := make([]byte, 4096)
	for {
		table, err := os.Open("/proc/net/unix")
		if err != nil {
			return
		}
		workers := max(countLines(table, []byte(prefix), buffer), 1)
		_ = table.Close() // it was only read
		if threads := min(max(cores.Count()/workers, 1), runtime.GOMAXPROCS(0)); threads != parallel.Threads() {
			parallel.SetThreads(threads)
			log.Info("sharing the cores", "workers", workers, "threads", threads)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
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

// countLines counts the lines that hold text. The buffer keeps an idle worker from making garbage.
func countLines(r io.Reader, text, buffer []byte) (n int) {
	lines := bufio.NewScanner(r)
	for lines.Buffer(buffer, len(buffer)); lines.Scan(); {
		if bytes.Contains(lines.Bytes(), text) {
			n++
		}
	}
	return n
}
