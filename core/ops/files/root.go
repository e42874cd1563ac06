package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/spill"
	"github.com/tensorwire/tensorwire/core/status"
)

// Root is a data directory.
type Root struct {
	*os.Root

	jobs sync.Map // the running *Job of each ticket

	mu     sync.Mutex
	staged map[*stage]bool // what is being written; nil once it is closed
}

// OpenRoot opens a data directory.
func OpenRoot(path string) (*Root, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	return &Root{Root: root, staged: map[*stage]bool{}}, nil
}

// Close removes the files that are half written, so the process need not wait for their kernels.
func (r *Root) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range r.staged {
		_ = s.Folder.RemoveAll(s.Name) // what stays is safe to delete
	}
	r.staged = nil
	return r.Root.Close()
}

type rootKey struct{}

// WithRoot gives the kernels that run under the returned context a data directory.
func WithRoot(ctx context.Context, root *Root) context.Context {
	return context.WithValue(ctx, rootKey{}, root)
}

// withPath makes a kernel whose errors name the file. Its first inputs are a path and a ticket.
func withPath(verb string, kernel func(c *ops.Call, job *Job, path string) error) func(*ops.Call) error {
	return func(c *ops.Call) (err error) {
		path := string(c.Args[0].Bytes())
		if root, _ := c.Context.Value(rootKey{}).(*Root); root == nil {
			err = status.Errorf(status.FailedPrecondition, "this device has no data directory: start the worker with "+
				"--data-dir, or use tw.load and tw.save for the client's own files")
		} else {
			job, ticket := newJob(c.Context, root), string(c.Args[1].Bytes())
			root.jobs.Store(ticket, job)
			defer root.jobs.Delete(ticket)
			err = kernel(c, job, relativeTo(root, path))
		}
		return Explain(err, "cannot %s %.1000q", verb, path)
	}
}

// Explain puts context before the message of an error, if there is one.
func Explain(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return status.Prefixf(describe(err), format, args...)
}

// File is an open regular file.
type File struct {
	*io.SectionReader
	io.Closer
}

// OpenRegular opens a file for reading, and refuses directories, pipes and devices.
func (r *Root) OpenRegular(path string) (File, error) {
	file, err := r.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // opening a pipe must not wait
	if err != nil {
		return File{}, err
	}
	info, err := file.Stat()
	if err == nil {
		err = checkRegular(info)
	}
	if err != nil {
		file.Close()
		return File{}, err
	}
	return File{io.NewSectionReader(spill.ReaderAt{From: file}, 0, info.Size()), file}, nil
}

// Names lists a directory in natural order.
func (r *Root) Names(path string) ([]string, error) {
	folder, err := r.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	slices.SortFunc(names, compareNaturally)
	return names, err
}

// IsAbsent reports whether err says that a path names nothing.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// relativeTo lets an absolute path name a file in the root. os.Root judges what is left.
func relativeTo(root *Root, path string) string {
	if base, err := filepath.Abs(root.Name()); err == nil && filepath.IsAbs(path) {
		if rest, ok := strings.CutPrefix(path, strings.TrimSuffix(base, "/")+"/"); ok {
			return rest
		}
	}
	return path
}

// describe gives a failed system call its kind, and drops the paths in its message.
func describe(err error) error {
	var errno syscall.Errno
	var pathError *fs.PathError
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return status.Errorf(status.NotFound, "there is no such file in the worker's data directory")
	case errors.As(err, &errno):
		code := status.FailedPrecondition
		switch errno {
		case syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG:
			code = status.ResourceExhausted
		case syscall.EINVAL, syscall.ENAMETOOLONG:
			code = status.InvalidArgument
		}
		return status.Errorf(code, "%v", errno)
	case errors.As(err, &pathError) && strings.Contains(pathError.Err.Error(), "escapes"): // os exports no sentinel
		return status.Invalidf("the path leads outside the worker's data directory (--data-dir)")
	case pathError != nil:
		return status.Invalidf("%v", pathError.Err)
	}
	return err
}

var errIrregular = status.Invalidf("it is not a regular file")

func checkRegular(info fs.FileInfo) error {
	if info.IsDir() {
		return status.Invalidf("it is a directory")
	}
	if !info.Mode().IsRegular() {
		return errIrregular
	}
	return nil
}
