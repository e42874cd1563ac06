package files

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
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

func apply(ctx context.Context, name string, attrs ops.Attrs, path string, args ...*tensor.Tensor) ([]*tensor.Tensor, error) {
	return ops.ApplyAll(ctx, name, attrs, append([]*tensor.Tensor{bytesTensor([]byte(path)), bytesTensor([]byte("ticket"))}, args...)...)
}

// scalarPlan is that of a float32 in a .npy file whose header has a descr.
func scalarPlan(descr string) *tensor.Tensor {
	text, _ := json.Marshal(Plan{Arrays: []Array{{DType: tensor.Float32}}, Header: npyFile(1, npyDict(descr, "False", "()"), 0)})
	return bytesTensor(text)
}

func write(ctx context.Context, path string, value float32) error {
	done, err := apply(ctx, "TwWriteFile", nil, path, scalarPlan("'<f4'"), tensor.Of(nil, value))
	tensor.ReleaseAll(done)
	return err
}

func read(ctx context.Context, path string) (float32, error) {
	listing, err := apply(ctx, "TwListFile", nil, path, bytesTensor([]byte("null")))
	if err != nil {
		return 0, err
	}
	attrs := ops.Attrs{"dtypes": []tensor.DType{tensor.Float32}}
	out, err := apply(ctx, "TwReadFile", attrs, path, listing[0], tensor.Of[int64](tensor.Shape{3}, 0, 1, 1))
	if err != nil {
		return 0, err
	}
	defer tensor.ReleaseAll(out)
	return tensor.Data[float32](out[0])[0], nil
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
	staged, err := apply(ctx, "TwStageFile", nil, "new/x.npy", scalarPlan("'<f4'"))
	if entries, _ := os.ReadDir(filepath.Join(folder, "new")); err != nil || len(entries) != 1 {
		t.Fatalf("the folder holds %v: %v", entries, err)
	}
	staged[1].Release()
	root.Close()
	// The process may end here.
	if entries, _ := os.ReadDir(filepath.Join(folder, "new")); len(entries) != 0 {
		t.Errorf("the folder holds %v", entries)
	}
	if _, err := apply(ctx, "TwCommitFile", nil, "new/x.npy", staged[0]); err == nil {
		t.Error("the write succeeded")
	}
}

func TestDirectoriesAreSwappedWhereNamesCannotBeExchanged(t *testing.T) {
	ctx, folder := dataDir(t)
	os.MkdirAll(filepath.Join(folder, "final/old"), 0o777)
	s := &stage{Target: Target{Folder: ctx.Value(rootKey{}).(*Root).Root, Name: "staged"}}
	holds := func(want ...string) {
		t.Helper()
		if got, _ := fs.Glob(os.DirFS(folder), "*/*"); !slices.Equal(got, want) {
			t.Errorf("the folder holds %v, not %v", got, want)
		}
	}
	if s.swapInSteps("final") == nil {
		t.Error("nothing was staged, but it succeeded")
	}
	holds("final/old")
	os.MkdirAll(filepath.Join(folder, "staged/new"), 0o777)
	if err := s.swapInSteps("final"); err != nil {
		t.Error(err)
	}
	holds("final/new", "staged/old")
}

func TestProgressIsFoundByTicket(t *testing.T) {
	ctx, _ := dataDir(t)
	progress := func(ticket string) int64 {
		out, err := ops.Apply(ctx, "TwFileProgress", nil, bytesTensor([]byte(ticket)))
		if err != nil {
			t.Fatal(err)
		}
		defer out.Release()
		return tensor.Data[int64](out)[0]
	}
	var seen []int64
	watched := plain
	watched.Write = func(job *Job, target Target, plan *Plan, shares []Share) error {
		err := plain.Write(job, target, plan, shares)
		seen = append(seen, progress("ticket"), progress("another"))
		return err
	}
	RegisterFormat("", watched)
	defer RegisterFormat("", plain)
	if err := write(ctx, "x.npy", 1); err != nil || !slices.Equal(append(seen, progress("ticket")), []int64{4, 0, 0}) {
		t.Errorf("saw %v: %v", seen, err)
	}
}

func TestNaturalOrder(t *testing.T) {
	names := []string{"", "1", "a", "a-1", "a.1", "a01", "a1", "a1b2", "a1b10", "a2", "a010", "a99999999999999999999", "a100000000000000000000", "ab"}
	for i, a := range names {
		for j, b := range names {
			if got := compareNaturally(a, b); got != cmp.Compare(i, j) {
				t.Errorf("%q and %q compare as %d", a, b, got)
			}
		}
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
	_, err := apply(ctx, "TwWriteFile", nil, "x.npy", scalarPlan("'<i4'"), tensor.Of(nil, float32(1)))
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
		rows           Rows
	}{
		{"False", "(4000, 100)", Rows{1000, 1, 30}},
		{"True", "(4000, 100)", Rows{1000, 1, 30}},
		{"False", "(100, 4000)", Rows{90, -7, 10}},
	} {
		file := sourceOf(npyFile(1, npyDict("'<f4'", c.fortran, c.shape), 1600000))
		found, _ := parseHeader(file)
		counter := &countingReader{ReaderAt: file}
		out := make([]byte, c.rows.Count*found.Entries[0].Shape[1]*4)
		if err := readEntry(newJob(t.Context(), nil), counter, found.Entries[0], c.rows, out); err != nil {
			t.Fatal(err)
		}
		if counter.bytes != len(out) {
			t.Errorf("%v: read %d bytes for a result of %d", c, counter.bytes, len(out))
		}
	}
}
