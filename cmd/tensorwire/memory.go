package main

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// parseSize reads a number of bytes, perhaps with a unit such as GiB or MB. A bare K, M, G or T is binary.
func parseSize(text string) (int64, error) {
	parts := regexp.MustCompile(`^(\d+\.?\d*(?:e\+?\d+)?) *([kmgt]?)(i?b?)$`).FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts != nil {
		size, _ := strconv.ParseFloat(parts[1], 64) // too large a number fails below
		base := 1024.0
		if parts[3] == "b" {
			base = 1000
		}
		if parts[2] != "" {
			size *= math.Pow(base, float64(strings.Index("kmgt", parts[2])+1))
		}
		if size >= 1 && size < 1<<62 {
			return int64(size), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size such as 512MiB or 2GB", text)
}

// limitMemory sets the memory limit, and holds the process to it. Without a given one, that is the
// machine's memory, or an equal share of a cgroup's among the workers in it, less a fifth.
func limitMemory(given int64, changed func(workers int)) {
	var info unix.Sysinfo_t
	machine := int64(math.MaxInt64)
	if unix.Sysinfo(&info) == nil {
		machine = int64(info.Totalram) * int64(info.Unit)
	}
	groups := slices.DeleteFunc(memoryGroups(membership()), func(g cgroup) bool { return g.amount >= float64(machine) })
	least := newSmallestShare(float64(machine), func(bytes float64, workers int) {
		if limit := cmp.Or(given, int64(bytes)/5*4); limit != tensor.Limit() {
			tensor.SetLimit(limit)
			tensor.Trim()
			changed(workers)
		}
	})
	for _, group := range groups {
		least.divide("memory-"+group.id(), group.amount)
	}
	watchFootprint(groups)
}

func formatSize(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, unit := float64(bytes)/1024, 0
	for ; size >= 1023.95; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}
