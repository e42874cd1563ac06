package cuda

import (
	"fmt"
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

func TestAUsersFlagsAreKept(t *testing.T) {
	for flags, want := range map[string]string{
		"":                           `--xla_gpu_cuda_data_dir="/a \"b\""`,
		"--xla_dump_to=x":            `--xla_dump_to=x --xla_gpu_cuda_data_dir="/a \"b\""`,
		"--xla_gpu_cuda_data_dir=/x": "--xla_gpu_cuda_data_dir=/x",
		"/etc/flags":                 "/etc/flags",
	} {
		if got := withToolkit(flags, `/a "b"`); got != want {
			t.Errorf("%q: got %q, want %q", flags, got, want)
		}
	}
}
