package files

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func writeFile(c *ops.Call, root *Root, path string) error {
	parts := c.Args[1:]
	size, err := checkHeader(parts[0].Bytes(), parts[1:])
	if err != nil {
		return err
	}
	result, err := c.Alloc(0)
	if err != nil {
		return err
	}
	tensor.Data[int64](result)[0] = size
	return replace(root, path, func(file *os.File) error { return writeParts(c.Context, file, parts) })
}

// checkHeader sees to it that we write only what we would read back, and returns the file's size.
func checkHeader(header []byte, tensors []*tensor.Tensor) (int64, error) {
	size := int64(len(header))
	for _, t := range tensors {
		if !tensor.Plain.Has(t.DType()) {
			return 0, status.Errorf(status.DType, "a file cannot hold a %v tensor", t.DType())
		}
		size += int64(len(t.Bytes()))
	}
	found, err := parseHeader(source{ReaderAt: bytes.NewReader(header), size: size})
	if err != nil {
		return 0, err
	}
	describes := func(e Entry, t *tensor.Tensor) bool { return e.DType == t.DType() && e.Shape.Equal(t.Shape()) }
	if !slices.EqualFunc(found.Entries, tensors, describes) || (len(tensors) > 0 && found.Entries[0].Offset != int64(len(header))) {
		return 0, status.Invalidf("the header does not describe the tensors")
	}
	return size, nil
}

func writeParts(ctx context.Context, file *os.File, parts []*tensor.Tensor) error {
	for _, part := range parts {
		for chunk := range slices.Chunk(part.Bytes(), chunkBytes) {
			if err := ctx.Err(); err != nil {
				return err
			}
			if _, err := file.Write(chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

// partial is a file that has not got its final name yet.
type partial struct {
	folder *os.Root
	name   string
}

// create makes a file that Close removes, until it is forgotten.
func (r *Root) create(p *partial) (*os.File, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.partial == nil {
		return nil, status.Errorf(status.Unavailable, "the worker is stopping")
	}
	file, err := p.folder.OpenFile(p.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil {
		r.partial[p] = true
	}
	return file, err
}

func (r *Root) forget(p *partial) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.partial, p)
}

// replace writes a new file beside path and renames it, so path is always whole.
func replace(root *Root, path string, write func(*os.File) error) error {
	// Stat follows a final link, which renaming would not, so one that leads outside is refused.
	old, err := root.Stat(path)
	if err == nil {
		err = checkRegular(old)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	folderPath, name := filepath.Split(path)
	if name == "" || name == "." || name == ".." {
		return status.Invalidf("it names a directory")
	}
	if err := root.MkdirAll(folderPath+".", 0o777); err != nil {
		return err
	}
	folder, err := root.OpenRoot(folderPath + ".")
	if err != nil {
		return err
	}
	defer folder.Close()
	p := &partial{folder, ".tensorwire-" + rand.Text() + ".partial"}
	file, err := root.create(p)
	if err != nil {
		return err
	}
	defer root.forget(p)
	if old != nil {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = folder.Rename(p.name, name)
	}
	if err != nil {
		_ = folder.Remove(p.name)
		return err
	}
	if listing, err := folder.Open("."); err == nil {
		_ = listing.Sync() // not every file system can
		listing.Close()
	}
	return nil
}
