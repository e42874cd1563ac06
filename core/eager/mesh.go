package eager

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/shard"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Mesh returns the device that is a grid of one cluster's devices. text is what messages call it.
// Equal arguments give the same device.
func (c *Context) Mesh(text string, members []*Device, shape []int, minSplitBytes int) (*Device, error) {
	if len(members) == 0 || len(shape) == 0 || tensor.Shape(shape).Size() != len(members) {
		return nil, status.Invalidf("%d devices do not make a mesh of shape %v", len(members), tensor.Tuple(shape))
	}
	for i, d := range members {
		switch {
		case d.Cluster == nil || d.mesh != nil:
			return nil, status.Invalidf("a mesh is made of workers' devices, and %v is not one", d)
		case d.Cluster != members[0].Cluster:
			return nil, status.Invalidf("a mesh cannot mix devices of different clusters")
		case slices.Contains(members[:i], d):
			return nil, status.Invalidf("a mesh cannot have %v twice", d)
		}
	}
	mesh := &shard.Mesh{Devices: lists.Map(members, func(d *Device) int { return d.ID }), Shape: shape, MinSplitBytes: minSplitBytes}
	c.mu.Lock()
	defer c.mu.Unlock()
	devices := *c.devices.Load()
	for _, d := range devices {
		if m := d.mesh; m != nil && d.text == text && m.MinSplitBytes == minSplitBytes && slices.Equal(m.Devices, mesh.Devices) && slices.Equal(m.Shape, shape) {
			return d, nil
		}
	}
	d := &Device{
		ID: len(devices), Name: device.Name{Job: "mesh", Type: meshType, Index: len(devices)},
		Cluster: members[0].Cluster, text: text, mesh: mesh, members: members,
	}
	d.Cluster.history.addMesh(d)
	devices = append(devices, d)
	c.devices.Store(&devices)
	return d, nil
}

// meshType is that in a mesh's name, whose index is its ID.
const meshType = "MESH"

// IsMesh reports whether d is a mesh.
func (d *Device) IsMesh() bool { return d.mesh != nil }

// MeshNamed returns the mesh that has the name, or nil.
func (c *Context) MeshNamed(name device.Name) *Device {
	if d, err := c.Device(name.Index); err == nil && d.mesh != nil && d.Name == name {
		return d
	}
	return nil
}

// Hosts returns the devices that do the work of a mesh's now, in its order.
func (d *Device) Hosts(wait exec.Waiter) ([]*Device, error) {
	if d.history == nil {
		return d.members, nil
	}
	if err := d.history.awaitHosts(wait, d); err != nil {
		return nil, err
	}
	return lists.Map(d.members, d.history.hosts.Load().of), nil
}

// asMesh returns d as a plan knows it.
func (d *Device) asMesh() *shard.Mesh {
	if d.mesh != nil {
		return d.mesh
	}
	return &shard.Mesh{Devices: []int{d.ID}}
}

// Assemble returns the array that has a piece on each of a mesh's Hosts, in their order. axes gives for
// each axis of the mesh the array's that it splits, or shard.Whole. Without an origin it counts as a large upload.
func (c *Context) Assemble(caller Caller, mesh *Device, pieces []*Handle, axes []int, origin Origin) (*Handle, error) {
	if mesh.mesh == nil || len(pieces) != len(mesh.members) || len(axes) != len(mesh.mesh.Shape) {
		return nil, status.Invalidf("%d pieces and %d axes do not fit %v", len(pieces), len(axes), mesh)
	}
	layouts := make([]*shard.Layout, len(pieces))
	for i, h := range pieces {
		if err := h.awaitShape(caller.Wait); err != nil {
			return nil, err
		}
		spec := h.Spec()
		hosted := h.device == mesh.members[i] || mesh.history != nil && h.session != nil && h.device.Cluster == mesh.Cluster
		if !hosted || !tensor.Plain.Has(spec.DType) || slices.Max(axes) >= len(spec.Shape) {
			return nil, status.Invalidf("piece %d must be a tensor on %v that has the split axes", i, mesh.members[i])
		}
		layouts[i] = &shard.Layout{Spec: spec, Axis: shard.Whole}
	}
	for level, axis := range slices.Backward(axes) {
		var joined []*shard.Layout
		for line := range slices.Chunk(layouts, mesh.mesh.Shape[level]) {
			whole := shard.Joined(axis, line)
			for _, piece := range line {
				own := slices.Clone(piece.Shape)
				if axis != shard.Whole && len(own) == len(whole.Shape) {
					own[axis] = tensor.Unknown
				}
				if piece.DType != whole.DType || !own.Compatible(whole.Shape) {
					return nil, status.Invalidf("pieces of %v %v and %v %v do not fit together", line[0].DType, line[0].Shape, piece.DType, piece.Shape)
				}
			}
			joined = append(joined, whole)
		}
		layouts = joined
	}
	assembled := newSharded(mesh, layouts[0], lists.Map(pieces, (*Handle).Retain))
	if h := mesh.history; h != nil {
		r := h.newRecipe("", caller.Site, origin, nil)
		if h.begin(r, nil, nil); origin == nil {
			r.gap = gapUpload
		}
		h.finish(r, 0, []*Handle{assembled}, nil)
	}
	return assembled, nil
}
