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

// Assemble makes an array on a mesh of a piece on each of its hosts. axes is as SplitAxes gives it.
func Assemble(mesh int64, pieces []int64, axes []int) (_ int64, err error) {
	defer guard(&err)
	return stored(assemble(mesh, pieces, axes, 0, nil))
}

func assemble(mesh int64, pieces []int64, axes []int, site int64, origin eager.Origin) (*eager.Handle, error) {
	where, err := client.Device(int(mesh))
	if err != nil {
		return nil, err
	}
	handles, err := loadAll(nil, pieces)
	if err != nil {
		return nil, err
	}
	defer eager.ReleaseAll(handles)
	return client.Assemble(caller(site), where, handles, axes, origin)
}

// MeshHosts returns the numbers of the devices that do the work of a mesh's now: others stand in for those of lost workers.
func MeshHosts(mesh int64) (_ []int, err error) {
	defer guard(&err)
	where, err := client.Device(int(mesh))
	if err != nil {
		return nil, err
	}
	hosts, err := where.Hosts(wait)
	return lists.Map(hosts, func(d *eager.Device) int { return d.ID }), err
}

// Shards returns a new tensor for what each device has of one. With repair, lost ones are restored if they can be.
func Shards(tensor int64, repair bool) (_ []int64, err error) {
	defer guard(&err)
	return using(tensor, func(h *eager.Handle) ([]int64, error) {
		if repair {
			if err := h.Repair(wait); err != nil {
				return nil, err
			}
		}
		return storeAll(h.Pieces()), nil
	})
}

// Persist returns once so many workers have each shard of an array, or of the variable that a handle stands for.
func Persist(tensor, copies, site int64) (err error) {
	defer guard(&err)
	_, err = using(tensor, func(h *eager.Handle) (any, error) { return nil, client.Persist(caller(site), h, int(copies)) })
	return err
}

// ForgetLosses counts as seen what lost workers did to the work issued from site, which has been done again.
func ForgetLosses(site int64) { client.ForgetLosses(site) }

// SetHistorySpan is for tests and benchmarks, and as eager.Context describes it.
func SetHistorySpan(work int64) int64 { return client.SetHistorySpan(work) }

// SplitAxes gives for each axis of a tensor's mesh the tensor's axis that it splits, or -1.
func SplitAxes(tensor int64) (_ []int, err error) {
	defer guard(&err)
	return using(tensor, func(h *eager.Handle) ([]int, error) { return h.Axes(), nil })
}
