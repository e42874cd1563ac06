package pybridge

import (
	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/lists"
)

// Mesh returns the number of the device that is a grid of others, which come in row-major order.
func Mesh(name string, devices []int, shape []int, minSplitBytes int64) (_ int64, err error) {
	defer guard(&err)
	members, err := lists.TryMap(devices, client.Device)
	if err != nil {
		return 0, err
	}
	mesh, err := client.Mesh(name, members, shape, int(minSplitBytes))
	if err != nil {
		return 0, err
	}
	return int64(mesh.ID), nil
}

// Assemble makes an array on a mesh of a piece on each device. axes is as SplitAxes gives it.
func Assemble(mesh int64, pieces []int64, axes []int) (_ int64, err error) {
	defer guard(&err)
	where, err := client.Device(int(mesh))
	if err != nil {
		return 0, err
	}
	handles, err := loadAll(nil, pieces)
	if err != nil {
		return 0, err
	}
	defer eager.ReleaseAll(handles)
	return stored(client.Assemble(caller(0), where, handles, axes))
}

// Shards returns a new tensor for what each device has of one.
func Shards(tensor int64) (_ []int64, err error) {
	defer guard(&err)
	return using(tensor, func(h *eager.Handle) ([]int64, error) { return storeAll(h.Pieces()), nil })
}

// SplitAxes gives for each axis of a tensor's mesh the tensor's axis that it splits, or -1.
func SplitAxes(tensor int64) (_ []int, err error) {
	defer guard(&err)
	return using(tensor, func(h *eager.Handle) ([]int, error) { return h.Axes(), nil })
}
