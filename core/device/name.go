// Package device parses and matches device names.
package device

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/tensorwire/tensorwire/core/status"
)

// Unset marks a numeric part that a partial name leaves open.
const Unset = -1

// ClientJob is the job that this process's own device belongs to.
const ClientJob = "localhost"

// Client is the device of the Python process, which users call "cpu".
var Client = Name{Job: ClientJob, Type: "CPU"}

// Any is the partial name that matches every device.
var Any = Name{Replica: Unset, Task: Unset, Index: Unset}

const maxNameLength = 512

// Name is a full or partial device name. Open parts are "" or Unset.
type Name struct {
	Job           string
	Replica, Task int
	Type          string
	Index         int
}

// Parse reads "/job:worker/replica:0/task:1/device:CPU:0", any subset of those
// parts, and the short forms "/cpu:0", "CPU:0" and "GPU". "*" leaves a part open.
func Parse(text string) (Name, error) {
	name := Any
	if len(text) > maxNameLength {
		return name, status.Invalidf("a device name of %d bytes is over the limit of %d", len(text), maxNameLength)
	}
	for part := range strings.SplitSeq(strings.TrimSpace(text), "/") {
		if part != "" && !name.setPart(part) {
			return Any, status.Invalidf(
				"%q is not a device name: cannot read %q; names look like /job:worker/task:0/device:CPU:0", text, part)
		}
	}
	return name, nil
}

func (n *Name) setPart(part string) (ok bool) {
	key, value, _ := strings.Cut(part, ":")
	switch key {
	case "job":
		if value != "*" {
			n.Job = value
			return ValidJob(value)
		}
		return true
	case "replica":
		n.Replica, ok = parseNumber(value)
		return ok
	case "task":
		n.Task, ok = parseNumber(value)
		return ok
	case "device":
		part = value
	default:
		if upper := strings.ToUpper(key); upper != "CPU" && upper != "GPU" && upper != "TPU" {
			return false
		}
	}
	kind, index, hasIndex := strings.Cut(part, ":")
	if kind != "*" {
		if !ValidJob(kind) {
			return false
		}
		n.Type = strings.ToUpper(kind)
	}
	if !hasIndex {
		return true
	}
	n.Index, ok = parseNumber(index)
	return ok
}

func parseNumber(text string) (int, bool) {
	if text == "*" {
		return Unset, true
	}
	n, err := strconv.ParseUint(text, 10, 31)
	return int(n), err == nil
}

// ValidJob reports whether text may name a job: a letter, then letters, digits, "_" or "-".
func ValidJob(text string) bool {
	for i, c := range text {
		letter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !letter && (i == 0 || (c < '0' || c > '9') && c != '_' && c != '-') {
			return false
		}
	}
	return text != ""
}

func (n Name) String() string {
	var b strings.Builder
	if n.Job != "" {
		b.WriteString("/job:" + n.Job)
	}
	if n.Replica != Unset {
		fmt.Fprintf(&b, "/replica:%d", n.Replica)
	}
	if n.Task != Unset {
		fmt.Fprintf(&b, "/task:%d", n.Task)
	}
	switch kind := cmp.Or(n.Type, "*"); {
	case n.Index != Unset:
		fmt.Fprintf(&b, "/device:%s:%d", kind, n.Index)
	case n.Type != "":
		fmt.Fprintf(&b, "/device:%s:*", kind)
	}
	return b.String()
}

// Full reports whether no part is open.
func (n Name) Full() bool {
	return n.Job != "" && n.Type != "" && n.Replica != Unset && n.Task != Unset && n.Index != Unset
}

// Accelerator reports whether n names a device with memory of its own.
func (n Name) Accelerator() bool { return n.Type != "CPU" && n.Type != "" }

// TaskName returns n without its device part: the name of a process.
func (n Name) TaskName() Name {
	n.Type, n.Index = "", Unset
	return n
}

// Matches reports whether full agrees with every part that n sets.
func (n Name) Matches(full Name) bool { return n.Over(full) == full }

// Over returns n with its open parts taken from base.
func (n Name) Over(base Name) Name {
	pick := func(own, other int) int {
		if own == Unset {
			return other
		}
		return own
	}
	return Name{
		Job: cmp.Or(n.Job, base.Job), Replica: pick(n.Replica, base.Replica), Task: pick(n.Task, base.Task),
		Type: cmp.Or(n.Type, base.Type), Index: pick(n.Index, base.Index),
	}
}

// Compare orders names by job, replica, task, type and index.
func Compare(a, b Name) int {
	return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Replica, b.Replica), cmp.Compare(a.Task, b.Task),
		cmp.Compare(a.Type, b.Type), cmp.Compare(a.Index, b.Index))
}
