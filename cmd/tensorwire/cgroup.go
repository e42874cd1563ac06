package main

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// cgroup is a group that holds this process, with what it allows: bytes of memory, or cores.
type cgroup struct {
	dir    string
	amount float64
}

// id is the same for every process that sees the group, under whatever path.
func (g cgroup) id() string {
	var about unix.Stat_t
	_ = unix.Stat(g.dir, &about) // its files have just been read
	return fmt.Sprintf("%x-%x", about.Dev, about.Ino)
}

func membership() string {
	text, _ := os.ReadFile("/proc/self/cgroup") // without it there is no group
	return string(text)
}

// cgroupDirs lists where a controller may keep this process's groups and their ancestors.
func cgroupDirs(membership, controller string) (dirs []string) {
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), controller) {
			continue
		}
		root := "/sys/fs/cgroup"
		if fields[1] != "" { // version 1
			root = path.Join(root, controller)
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			if dirs = append(dirs, path.Join(root, group)); group == "/" {
				break
			}
		}
	}
	return dirs
}

// numbers returns the words of those of the files that exist. A word such as "max" counts as 0.
func numbers(dir string, files ...string) (values []float64) {
	for _, file := range files {
		text, _ := os.ReadFile(path.Join(dir, file))
		for word := range strings.FieldsSeq(string(text)) {
			value, _ := strconv.ParseFloat(word, 64)
			values = append(values, value)
		}
	}
	return values
}

func memoryGroups(membership string) (groups []cgroup) {
	for _, dir := range cgroupDirs(membership, "memory") {
		if limit := numbers(dir, "memory.max", "memory.limit_in_bytes"); len(limit) == 1 && limit[0] > 0 {
			groups = append(groups, cgroup{dir, limit[0]})
		}
	}
	return groups
}

func cpuGroups(membership string) (groups []cgroup) {
	for _, dir := range cgroupDirs(membership, "cpu") {
		if quota := numbers(dir, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"); len(quota) == 2 && min(quota[0], quota[1]) > 0 {
			groups = append(groups, cgroup{dir, quota[0] / quota[1]})
		}
	}
	return groups
}

// held returns the bytes of all the group's processes, less cached files, which the kernel can drop.
func (g cgroup) held() (bytes int64) {
	text, _ := os.ReadFile(path.Join(g.dir, "memory.stat")) // without it nothing is known to be held
	names := []string{"anon", "shmem"}
	if strings.Contains(string(text), "total_rss ") { // version 1
		names = []string{"total_rss", "total_shmem"}
	}
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); slices.Contains(names, name) {
			n, _ := strconv.ParseInt(value, 10, 64)
			bytes += n
		}
	}
	return bytes
}
