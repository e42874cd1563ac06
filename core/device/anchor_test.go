package device_test

import (
	"testing"

	"github.com/tensorwire/tensorwire/core/device"
)

func TestAnchor(t *testing.T) {
	type inputs = []device.Input[string]
	on := func(name string, bytes int) device.Input[string] {
		return device.Input[string]{Device: name, Bytes: bytes}
	}
	for name, c := range map[string]struct {
		inputs   inputs
		position int
		bound    bool
	}{
		"no inputs":                  {nil, -1, false},
		"only the client":            {inputs{on("", 8)}, -1, false},
		"a worker before the client": {inputs{on("", 800), on("a", 0)}, 1, false},
		"bytes add up by device":     {inputs{on("a", 12), on("b", 8), on("b", 8)}, 1, false},
		"the first of equals":        {inputs{on("b", 8), on("a", 8)}, 0, false},
		"a variable of the client":   {inputs{on("a", 800), {Bound: true}}, 1, true},
	} {
		var position int
		var bound bool
		allocations := testing.AllocsPerRun(1, func() {
			position, bound = device.Anchor(c.inputs, func(x device.Input[string]) device.Input[string] { return x })
		})
		if position != c.position || bound != c.bound || allocations != 0 {
			t.Errorf("%s: got %d, %v with %v allocations, want %d, %v with none", name, position, bound, allocations, c.position, c.bound)
		}
	}
}
