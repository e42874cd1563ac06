package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tensorwire/tensorwire/proto/wirepb"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{
		"1": 1, "512MiB": 512 << 20, " 2 gb ": 2e9, "1.5G": 3 << 29, "4Gi": 4 << 30, "1e6": 1e6, "1e+06": 1e6, "7B": 7, "1T": 1 << 40,
		"": 0, "0": 0, "-1": 0, "lots": 0, "1,5G": 0, "2PB": 0, "1e99": 0, "0.1": 0, "1GiB2": 0,
	} {
		if got, err := parseSize(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("parseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for bytes, want := range map[int64]string{0: "0 B", 1023: "1023 B", 1536: "1.5 KiB", 1<<20 - 1: "1.0 MiB", 1<<63 - 1: "8.0 EiB"} {
		if got := formatSize(bytes); got != want {
			t.Errorf("formatSize(%d) = %q, want %q", bytes, got, want)
		}
	}
}

func TestCgroupDirs(t *testing.T) {
	for membership, want := range map[string][]string{
		"":            nil,
		"0::/\n":      {"/sys/fs/cgroup"},
		"0::/../..\n": {"/sys/fs/cgroup"},
		"0::/a/b:c\n": {"/sys/fs/cgroup/a/b:c", "/sys/fs/cgroup/a", "/sys/fs/cgroup"},
		"6:cpuset:/y\n5:cpu,cpuacct:/job\n4:memory:/x\n": {"/sys/fs/cgroup/cpu/job", "/sys/fs/cgroup/cpu"},
	} {
		file := t.TempDir() + "/cgroup"
		if err := os.WriteFile(file, []byte(membership), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := cgroupDirs(file, "cpu"); !slices.Equal(got, want) {
			t.Errorf("cgroupDirs(%q) = %q, want %q", membership, got, want)
		}
	}
}

func parseWith(args, tfConfig string) (workerOptions, error) {
	return parseWorker(strings.Fields(args), func(name string) string {
		return map[string]string{"TF_CONFIG": tfConfig, credentialsVariable: "secrets"}[name]
	})
}

func TestWorkerFindsItsPlace(t *testing.T) {
	const jobs = `"cluster": {"worker": ["a:1", " grpc://b:2 "], "ps": {"3": "[::1]:4"}, "extra": "c:5, d:6"}`
	type place struct {
		listen, advertise, job string
		task                   int
		credentials            string
	}
	for _, c := range []struct {
		args, tfConfig string
		want           place
	}{
		{"", "", place{"127.0.0.1:0", "", "worker", 0, "secrets"}},
		{"--credentials mine --advertise ::1", "{}", place{"127.0.0.1:0", "[::1]:0", "worker", 0, "mine"}},
		{"", "\ufeff{" + jobs + `, "task": {"type": "worker", "index": 1}}`, place{":2", "b:2", "worker", 1, "secrets"}},
		{"", "{" + jobs + `, "task": {"type": "ps", "index": "3"}}`, place{"[::1]:4", "[::1]:4", "ps", 3, "secrets"}},
		{"--job extra --task 1 --advertise e", "{" + jobs + "}", place{":6", "e:0", "extra", 1, "secrets"}},
		{"--listen x:9", "{" + jobs + `, "task": {"type": "ps", "index": 7}}`, place{"x:9", "", "ps", 7, "secrets"}},
		{"--launched", "not even JSON", place{"127.0.0.1:0", "", "worker", 0, ""}},
	} {
		o, err := parseWith(c.args, c.tfConfig)
		if got := (place{o.Listen, o.Advertise, o.Job, o.Task, o.credentials}); err != nil || got != c.want {
			t.Errorf("%q with %s gives %+v, %v; want %+v", c.args, c.tfConfig, got, err, c.want)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for _, c := range [][3]string{
		{"--advertise a:0", "", "--advertise"},
		{"--advertise a:65536", "", "65535"},
		{"--advertise :5", "", "HOST:PORT"},
		{"--advertise a/b:5", "", "HOST:PORT"},
		{"--advertise 0.0.0.0:5", "", "cannot dial"},
		{"--job a/b", "", "--job"},
		{"--task -1", "", "--task"},
		{"--devices 0", "", "--devices"},
		{"--threads -2", "", "--threads"},
		{"--log-format xml", "", "--log-format"},
		{"extra", "", "only options"},
		{"", "{", "TF_CONFIG: it is not JSON"},
		{"", `{"cluster": {"worker": ["a:1"]}}`, "which task"},
		{"--task 1", `{"cluster": {"worker": ["a:1"]}}`, "has no task 1"},
		{"--task 0", `{"cluster": {"ps": ["a:1"]}}`, "not in the cluster"},
		{"--task 0", `{"cluster": {"worker": [5]}}`, "list of addresses"},
		{"--task 0", `{"cluster": {"worker": ["a"]}}`, "not an address"},
		{"", `{"task": {"index": 1.5}}`, "not a task number"},
	} {
		if _, err := parseWith(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q with %q gives %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func TestStatusShowsTextAsText(t *testing.T) {
	var shown strings.Builder
	writeStatus(&shown, "a:1", &wirepb.StatusResponse{
		Worker: &wirepb.DescribeResponse{Version: "1\x1b[2J", Devices: 2}, LiveBytes: 2048, MemoryLimit: 1 << 30, UptimeSeconds: 61,
		Published: []string{`["größe", 0, 2]`, `["größe", 1, 2]`, "two\nlines\u202e"},
		Clients:   []*wirepb.ClientStatus{{Address: "b\r", LiveTensors: 1, LiveBytes: 8, OpsRun: 3}},
	})
	const want = `a:1  tensorwire 1\x1b[2J, up 1m1s
  devices    2
  memory     2.0 KiB of 1.0 GiB
  published  größe, two\nlines\u202e
  clients    1
    b\r: disconnected, 1 tensor, 8 B, 3 ops run
`
	if shown.String() != want {
		t.Errorf("got\n%swant\n%s", &shown, want)
	}
}
