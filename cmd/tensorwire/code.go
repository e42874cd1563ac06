package main

import (
	"os"
	"regexp"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// codeRanges lists the read-only mappings of files that the process starts with, and has not changed.
var codeRanges = sync.OnceValue(func() (ranges [][2]uint64) {
	text, _ := os.ReadFile("/proc/self/smaps")
	mapping := regexp.MustCompile(`(?m)^([0-9a-f]+)-([0-9a-f]+) r-.p .* /.*\n(?:[A-Z].*\n)*?Anonymous: +(\d+) kB`)
	for _, match := range mapping.FindAllSubmatch(text, -1) {
		start, _ := strconv.ParseUint(string(match[1]), 16, 64)
		end, _ := strconv.ParseUint(string(match[2]), 16, 64)
		if string(match[3]) == "0" {
			ranges = append(ranges, [2]uint64{start, end})
		}
	}
	return ranges
})

// unmapCode gives up the pages of code that the process has touched, which count against
// its memory limit. The kernel maps back in those that are used again. Small ops are
// slower afterwards, so this is only for when memory runs out.
func unmapCode() {
	for _, r := range codeRanges() {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(r[0]), uintptr(r[1]-r[0]), unix.MADV_DONTNEED)
	}
}
