package cuda

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGPUsAreSharedOut(t *testing.T) {
	for _, c := range []struct {
		visible       string
		gpus, workers int
		want          string
	}{
		{"", 4, 1, "0,1,2,3/1"},
		{"", 4, 2, "0,1/1 2,3/1"},
		{"", 5, 3, "0/1 1,2/1 3,4/1"},
		{"", 2, 5, "0/3 1/2 0/3 1/2 0/3"},
		{"", 1, 2, "0/2 0/2"},
		{"GPU-b,MIG-a,GPU-c", 3, 3, "GPU-b/1 MIG-a/1 GPU-c/1"},
		{"3,1,-1,2", 2, 3, "3/2 1/1 3/2"},
	} {
		var got []string
		for worker := range c.workers {
			own, sharers := Share(c.visible, c.gpus, worker, c.workers)
			got = append(got, fmt.Sprint(own, "/", sharers))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAUsersFlagsComeLast(t *testing.T) {
	file := filepath.Join(t.TempDir(), "flags")
	if err := os.WriteFile(file, []byte("--xla_dump_to=y\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const ours = exactRounding + ` --xla_gpu_cuda_data_dir="/a \"b\""`
	for flags, want := range map[string]string{"": ours, "--xla_dump_to=x": ours + " --xla_dump_to=x", file: ours + " --xla_dump_to=y"} {
		if got, err := withOurFlags(flags, `/a "b"`); got != want || err != nil {
			t.Errorf("%q: got %q, %v, want %q", flags, got, err, want)
		}
	}
	if _, err := withOurFlags(file+"x", ""); err == nil {
		t.Error("a missing file was accepted")
	}
}
