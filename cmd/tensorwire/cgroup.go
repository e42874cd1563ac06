package main

import (
	"fmt"
	"io"
	"path"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

const membership = "/proc/self/cgroup"

// The library would write a warning, outside our log, on a host that has no /sys/fs/cgroup.
func init() { logrus.SetOutput(io.Discard) }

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

// cgroupDirs lists where a controller may keep a process's groups and their ancestors.
func cgroupDirs(membership, controller string) (dirs []string) {
	groups, _ := cgroups.ParseCgroupFile(membership)     // without it there is no group
	for _, hierarchy := range []string{controller, ""} { // versions 1 and 2
		group, member := groups[hierarchy]
		for group = path.Join("/", group); member; group = path.Dir(group) {
			dirs, member = append(dirs, path.Join("/sys/fs/cgroup", hierarchy, group)), group != "/"
		}
	}
	return dirs
}

// Below, a file that is missing gives 0, which is no limit.

func memoryGroups() (groups []cgroup) {
	for _, dir := range cgroupDirs(membership, "memory") {
		limit, err := fscommon.GetCgroupParamUint(dir, "memory.max")
		if err != nil {
			limit, _ = fscommon.GetCgroupParamUint(dir, "memory.limit_in_bytes")
		}
		if limit > 0 {
			groups = append(groups, cgroup{dir, float64(limit)})
		}
	}
	return groups
}

func cpuGroups() (groups []cgroup) {
	for _, dir := range cgroupDirs(membership, "cpu") {
		quota, _ := fscommon.GetCgroupParamInt(dir, "cpu.cfs_quota_us")
		period, _ := fscommon.GetCgroupParamInt(dir, "cpu.cfs_period_us")
		if both, err := fscommon.GetCgroupParamString(dir, "cpu.max"); err == nil {
			_, _ = fmt.Sscan(both, &quota, &period) // "max" leaves them at 0
		}
		if min(quota, period) > 0 {
			groups = append(groups, cgroup{dir, float64(quota) / float64(period)})
		}
	}
	return groups
}

// held returns the bytes of all the group's processes, less cached files, which the kernel can drop.
func (g cgroup) held() int64 {
	stat := func(key string) int64 {
		bytes, _ := fscommon.GetValueByKey(g.dir, "memory.stat", key)
		return int64(bytes)
	}
	if anonymous := stat("anon"); anonymous > 0 {
		return anonymous + stat("shmem")
	}
	return stat("total_rss") + stat("total_shmem") // version 1
}
