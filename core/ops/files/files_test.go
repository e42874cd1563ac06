package files

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func bytesTensor(data []byte) *tensor.Tensor { return tensor.Of(tensor.Shape{len(data)}, data...) }

// dataDir returns a context whose root is the folder "data" in a temporary one.
func dataDir(t *testing.T) (ctx context.Context, folder string) {
	folder = filepath.Join(t.TempDir(), "data")
	os.Mkdir(folder, 0o777)
	root, err := OpenRoot(folder)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { root.Close() })
	return WithRoot(t.Context(), root), folder
}

func write(ctx context.Context, path string, value float32) error {
	header := npyFile(1, npyDict("'<f4'", "False", "()"), 0)
	size, err := ops.Apply(ctx, "TwWriteFile", nil, bytesTensor([]byte(path)), bytesTensor(header), tensor.Of(nil, value))
	size.Release()
	return err
}

func read(ctx context.Context, path string) (float32, error) {
	listing, err := ops.Apply(ctx, "TwListFile", nil, bytesTensor([]byte(path)))
	if err != nil {
		return 0, err
	}
	attrs := ops.Attrs{"dtypes": []tensor.DType{tensor.Float32}}
	out, err := ops.Apply(ctx, "TwReadFile", attrs, bytesTensor([]byte(path)), listing, tensor.Of[int64](tensor.Shape{0}))
	if err != nil {
		return 0, err
	}
	defer out.Release()
	return tensor.Data[float32](out)[0], nil
}

func expectError(t *testing.T, err error, code status.Code, text string) {
	t.Helper()
	if status.CodeOf(err) != code || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %v (code %d), want an error with %q", err, status.CodeOf(err), text)
	}
}

func TestCancelledWriteLeavesTheOldFileAndNoOther(t *testing.T) {
	ctx, folder := dataDir(t)
	if err := write(ctx, "new/folder/x.npy", 1); err != nil {
		t.Fatal(err)
	}
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	expectError(t, write(cancelled, "new/folder/x.npy", 2), status.Cancelled, "x.npy")
	if value, err := read(ctx, filepath.Join(folder, "new/folder/x.npy")); value != 1 {
		t.Errorf("read %v, %v", value, err)
	}
	if entries, _ := os.ReadDir(filepath.Join(folder, "new/folder")); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestClosingRemovesAHalfWrittenFile(t *testing.T) {
	ctx, folder := dataDir(t)
	root := ctx.Value(rootKey{}).(*Root)
	err := replace(root, "new/x.npy", func(*os.File) error {
		root.Close()
		// The process may end here.
		if entries, _ := os.ReadDir(filepath.Join(folder, "new")); len(entries) != 0 {
			t.Errorf("the folder holds %v", entries)
		}
		return nil
	})
	if err == nil {
		t.Error("the write succeeded")
	}
}

func TestPathsStayBeneathTheRoot(t *testing.T) {
	ctx, folder := dataDir(t)
	outside := filepath.Join(folder, "..", "outside.npy")
	os.WriteFile(outside, npyFile(1, npyDict("'<f4'", "False", "()"), 4), 0o666)
	os.Symlink("../outside.npy", filepath.Join(folder, "link.npy"))
	os.Symlink("../absent.npy", filepath.Join(folder, "dangling.npy"))
	os.Symlink(filepath.Dir(folder), filepath.Join(folder, "up"))
	for _, path := range []string{"../outside.npy", outside, folder + "/../outside.npy", "link.npy", "dangling.npy", "up/outside.npy"} {
		_, err := read(ctx, path)
		expectError(t, err, status.InvalidArgument, "outside the worker's data directory")
		expectError(t, write(ctx, path, 7), status.InvalidArgument, "outside the worker's data directory")
	}
	expectError(t, write(ctx, "absent/../../outside.npy", 7), status.InvalidArgument, "outside the worker's data directory")
	if data, _ := os.ReadFile(outside); data[len(data)-1] != 0 {
		t.Error("the file outside was written")
	}
}

func TestWhatIsNoFileIsRefused(t *testing.T) {
	ctx, folder := dataDir(t)
	syscall.Mkfifo(filepath.Join(folder, "pipe"), 0o666)
	for path, text := range map[string]string{"pipe": "not a regular file", ".": "directory", "": `""`, "a\x00b": "invalid argument"} {
		_, err := read(ctx, path)
		expectError(t, err, status.InvalidArgument, text)
		expectError(t, write(ctx, path, 1), status.InvalidArgument, text)
	}
	_, err := read(ctx, "absent.npy")
	expectError(t, err, status.NotFound, `"absent.npy"`)
	expectError(t, write(t.Context(), "x.npy", 1), status.FailedPrecondition, "--data-dir")
}

func TestHeaderMustDescribeTheTensors(t *testing.T) {
	ctx, _ := dataDir(t)
	header := npyFile(1, npyDict("'<i4'", "False", "()"), 0)
	_, err := ops.Apply(ctx, "TwWriteFile", nil, bytesTensor([]byte("x.npy")), bytesTensor(header), tensor.Of(nil, float32(1)))
	expectError(t, err, status.InvalidArgument, "does not describe")
}

type countingReader struct {
	io.ReaderAt
	bytes int
}

func (r *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	r.bytes += len(p)
	return r.ReaderAt.ReadAt(p, offset)
}

func TestOnlyTheChosenRowsAreRead(t *testing.T) {
	for _, c := range []struct {
		fortran, shape string
		rows           selection
	}{
		{"False", "(4000, 100)", selection{1000, 1, 30}},
		{"True", "(4000, 100)", selection{1000, 1, 30}},
		{"False", "(100, 4000)", selection{90, -7, 10}},
	} {
		file := sourceOf(npyFile(1, npyDict("'<f4'", c.fortran, c.shape), 1600000))
		found, _ := parseHeader(file)
		counter := &countingReader{ReaderAt: file}
		out, err := readEntry(t.Context(), source{ReaderAt: counter, size: file.size}, found.Entries[0], &c.rows)
		if err != nil {
			t.Fatal(err)
		}
		if counter.bytes != len(out.Bytes()) {
			t.Errorf("%v: read %d bytes for a result of %d", c, counter.bytes, len(out.Bytes()))
		}
		out.Release()
	}
}
