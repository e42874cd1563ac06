package device

import "slices"

// Input is what placement knows of an op's input. Device is the zero value for the client.
type Input[D comparable] struct {
	Device D
	Bytes  int
	// Bound marks what cannot be moved to the op, such as a variable.
	Bound bool
	// Mesh marks a device that is one.
	Mesh bool
}

// Anchor is the rule of placement, for eager ops, traces and graphs. It gives the
// position of the input that an op goes to: the first bound one, which outranks
// even a device that was asked for, or else the first on the worker's device with
// the most input bytes, where a mesh outranks any other. It gives -1 if no input is on a worker.
func Anchor[T any, D comparable](inputs []T, describe func(T) Input[D]) (position int, bound bool) {
	type total struct {
		device       D
		first, bytes int
		mesh         bool
	}
	var client D
	totals := make([]total, 0, 8)
	for i, x := range inputs {
		input := describe(x)
		if input.Bound {
			return i, true
		}
		if input.Device == client {
			continue
		}
		if at := slices.IndexFunc(totals, func(t total) bool { return t.device == input.Device }); at >= 0 {
			totals[at].bytes += input.Bytes
		} else {
			totals = append(totals, total{input.Device, i, input.Bytes, input.Mesh})
		}
	}
	if len(totals) == 0 {
		return -1, false
	}
	if slices.ContainsFunc(totals, func(t total) bool { return t.mesh }) {
		totals = slices.DeleteFunc(totals, func(t total) bool { return !t.mesh })
	}
	return slices.MaxFunc(totals, func(a, b total) int { return a.bytes - b.bytes }).first, false
}
