// Package files registers the ops that read and write .npy and safetensors
// files on a worker, beneath its data directory and nowhere else.
//
// Paths are inputs, as bytes in uint8 tensors. A client needs a result's dtype
// before it issues an op, so it reads in two steps: TwListFile, then TwReadFile.
package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	register := func(def ops.Def) {
		def.Stateful, def.Slow = true, true
		ops.Register(def)
	}
	register(ops.Def{
		Name: "TwListFile", Inputs: "path:uint8", Outputs: "listing:uint8", Kernel: withPath("read", listFile),
		Shape: func(c *ops.Call) error {
			c.Out[0].Shape = tensor.UnknownDims(1)
			return nil
		},
	})
	// It reads the tensors from number first on. rows has a start, a step and a count for each, or
	// is empty. A client that needs several reads compares the file's version among them.
	register(ops.Def{
		Name: "TwReadFile", Inputs: "path:uint8, listing:uint8, rows:int64", Outputs: "tensors:list(dtypes), version:int64",
		Defaults: ops.Attrs{"first": int64(0)}, Kernel: withPath("read", readFile),
	})
	// The file is the header and then each tensor's bytes.
	register(ops.Def{
		Name: "TwWriteFile", Inputs: "path:uint8, header:uint8, tensors:list(T)", Outputs: "size:int64",
		Kernel: withPath("write", writeFile),
		Shape: func(c *ops.Call) error {
			c.Out[0].Shape = tensor.Shape{}
			return nil
		},
	})
}

// Root is a data directory.
type Root struct {
	*os.Root

	mu      sync.Mutex
	partial map[*partial]bool // the files that are being written; nil once it is closed
}

// OpenRoot opens a data directory.
func OpenRoot(path string) (*Root, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	return &Root{Root: root, partial: map[*partial]bool{}}, nil
}

// Close removes the files that are half written, so the process need not wait for their kernels.
func (r *Root) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range r.partial {
		_ = p.folder.Remove(p.name) // it may just have been renamed
	}
	r.partial = nil
	return r.Root.Close()
}

type rootKey struct{}

// WithRoot gives the kernels that run under the returned context a data directory.
func WithRoot(ctx context.Context, root *Root) context.Context {
	return context.WithValue(ctx, rootKey{}, root)
}

// withPath makes a kernel whose errors name the file.
func withPath(verb string, kernel func(c *ops.Call, root *Root, path string) error) func(*ops.Call) error {
	return func(c *ops.Call) (err error) {
		path := string(c.Args[0].Bytes())
		if root, _ := c.Context.Value(rootKey{}).(*Root); root == nil {
			err = status.Errorf(status.FailedPrecondition, "this device has no data directory: start the worker with "+
				"--data-dir, or use tw.load and tw.save for the client's own files")
		} else if err = kernel(c, root, relativeTo(root, path)); err == nil {
			return nil
		}
		return status.Prefixf(describe(err), "cannot %s %.1000q", verb, path)
	}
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

func checkRegular(info fs.FileInfo) error {
	if info.IsDir() {
		return status.Invalidf("it is a directory")
	}
	if !info.Mode().IsRegular() {
		return status.Invalidf("it is not a regular file")
	}
	return nil
}
