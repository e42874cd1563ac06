package device

import (
	"testing"

	"github.com/tensorwire/tensorwire/core/status"
)

func TestResolve(t *testing.T) {
	set := Set{{"w", 0, 1, "CPU", 0}, {"w", 0, 0, "GPU", 0}, {"w", 0, 0, "CPU", 1}, {"w", 0, 0, "CPU", 0}}
	for _, c := range []struct {
		text       string
		home, want Name
		code       status.Code
	}{
		{"/job:w/replica:0/task:1/device:CPU:0", Any, set[0], status.OK},
		{"/task:0", Any, set[3], status.OK},
		{"gpu", Any, set[1], status.OK},
		{"/job:*/cpu:1", Any, set[2], status.OK},
		{"/job:w", set[0], set[0], status.OK},
		{"/job:w", Any, Any, status.InvalidArgument},
		{"/job:ps", set[0], Any, status.NotFound},
	} {
		spec, err := Parse(c.text)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := set.Resolve(spec, c.home); got != c.want || status.CodeOf(err) != c.code {
			t.Errorf("%q gave %v, %v", c.text, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"/job:w/replica:0/task:1/device:CPU:0", "CPU:*", "/device:*:3", "/task:-1", "/job:", "//"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := Parse(text)
		if err != nil || len(name.String()) > maxNameLength {
			return
		}
		if again, err := Parse(name.String()); err != nil || again != name {
			t.Errorf("%q is %#v, but %q is %#v, %v", text, name, name, again, err)
		}
	})
}
