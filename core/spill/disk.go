package spill

import (
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// disk is a file without a name, so no one else can open it and it ends with the process.
type disk struct{ fd int }

func openDisk(dir string) (d disk, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return d, err
	}
	if d.fd, err = unix.Open(dir, unix.O_TMPFILE|unix.O_EXCL|unix.O_RDWR|unix.O_CLOEXEC, 0o600); err != nil {
		if d.fd, err = createAndUnlink(dir); err != nil {
			return d, err
		}
	}
	// Btrfs would otherwise need new blocks for each write, which nothing has reserved.
	const noCopyOnWrite = 0x800000
	if flags, err := unix.IoctlGetUint32(d.fd, unix.FS_IOC_GETFLAGS); err == nil {
		_ = unix.IoctlSetPointerInt(d.fd, unix.FS_IOC_SETFLAGS, int(flags|noCopyOnWrite)) // others lack the flag
	}
	probe := span{0, os.Getpagesize()}
	if err := errors.Join(d.reserve(probe), d.release(probe)); errors.Is(err, errors.ErrUnsupported) {
		d.close()
		return d, fmt.Errorf("the file system of %s cannot reserve and free parts of a file: use a local disk", dir)
	}
	return d, nil
}

// createAndUnlink is for file systems without O_TMPFILE.
func createAndUnlink(dir string) (fd int, err error) {
	file, err := os.CreateTemp(dir, ".tensorwire-spill-")
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return 0, err
	}
	return unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
}

func (d disk) close() { _ = unix.Close(d.fd) }

// space returns the file system's bytes, and how many are free.
func (d disk) space() (all, free int) {
	var about unix.Statfs_t
	if unix.Fstatfs(d.fd, &about) != nil || about.Blocks == 0 {
		return math.MaxInt, math.MaxInt
	}
	return int(about.Blocks) * int(about.Frsize), int(about.Bavail) * int(about.Frsize)
}

func (d disk) isMemory() bool {
	var about unix.Statfs_t
	return unix.Fstatfs(d.fd, &about) == nil && about.Type == unix.TMPFS_MAGIC
}

// reserve gives a span its blocks. Without them, a write to a full disk would be a SIGBUS.
func (d disk) reserve(s span) error {
	if _, free := d.space(); s.size() > free {
		return unix.ENOSPC // trying would fill the disk for a moment
	}
	const step = 64 << 20 // a signal undoes a call's work on tmpfs
	for at := s.lo; at < s.hi; at += step {
		if err := d.fallocate(0, span{at, min(at+step, s.hi)}); err != nil {
			_ = d.release(s) // at worst the blocks stay ours
			return err
		}
	}
	return nil
}

func (d disk) release(s span) error {
	return d.fallocate(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, s)
}

func (d disk) fallocate(mode uint32, s span) error {
	for {
		if err := unix.Fallocate(d.fd, mode, int64(s.lo), int64(s.size())); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
