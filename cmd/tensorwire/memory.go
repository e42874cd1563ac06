package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"github.com/tensorwire/tensorwire/core/spill"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// parseSize reads a number of bytes, perhaps with a unit such as GiB or MB. A bare K, M, G or T is binary.
func parseSize(text string) (int64, error) {
	spelled, parse := strings.ToLower(strings.TrimSpace(text)), units.RAMInBytes
	if strings.HasSuffix(spelled, "i") { // as Kubernetes writes it
		spelled += "b"
	} else if strings.HasSuffix(spelled, "b") && !strings.HasSuffix(spelled, "ib") {
		parse = units.FromHumanSize
	}
	if size, err := parse(spelled); err == nil && size >= 1 && size < units.PiB {
		return size, nil
	}
	return 0, fmt.Errorf("%q is not a size such as 512MiB or 2GB", text)
}

// startSpilling lets tensors spill to a directory. Without one it returns nil.
func startSpilling(dir string) (*spill.Area, error) {
	if dir == "" {
		return nil, nil
	}
	area, err := spill.Open(dir)
	if err == nil {
		tensor.SetOverflow(area)
	}
	return area, err
}

// limitMemory sets the memory limit, and holds the process to it. Without a given one, that is the
// machine's memory, or an equal share of a cgroup's among the workers in it, less a fifth.
func limitMemory(given int64, area *spill.Area, hasPlugin bool, changed func(workers int)) {
	var info unix.Sysinfo_t
	machine := int64(math.MaxInt64)
	if unix.Sysinfo(&info) == nil {
		machine = int64(info.Totalram) * int64(info.Unit)
	}
	groups := slices.DeleteFunc(memoryGroups(), func(g cgroup) bool { return g.amount >= float64(machine) })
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
	watchFootprint(groups, area, hasPlugin)
	paceCollections()
}

func formatSize(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	const roundUp = 1.00005 // so that no size shows as 1024.0 of a unit
	return units.CustomSize("%.1f %s", float64(bytes)*roundUp, 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"})
}
