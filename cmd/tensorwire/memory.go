package main

import (
	"fmt"
	"math"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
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

// defaultMemoryLimit leaves a fifth of the machine's or cgroup's memory for all that is not tensors.
func defaultMemoryLimit() int64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 0
	}
	total := int64(info.Totalram) * int64(info.Unit)
	membership, _ := os.ReadFile("/proc/self/cgroup") // without it there is no other limit
	for _, file := range cgroupLimitFiles(string(membership)) {
		text, _ := os.ReadFile(file) // most of them do not exist
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit > 0 {
			total = min(total, limit)
		}
	}
	return total / 5 * 4
}

// cgroupLimitFiles lists where this process's cgroups and their ancestors may state a limit.
func cgroupLimitFiles(membership string) (files []string) {
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 || fields[1] != "" && !strings.Contains(fields[1], "memory") {
			continue
		}
		root, name := "/sys/fs/cgroup", "memory.max"
		if fields[1] != "" {
			root, name = "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			if files = append(files, path.Join(root, group, name)); group == "/" {
				break
			}
		}
	}
	return files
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
