package pjrt

import (
	"runtime"
	"unsafe"
)

// Client is a plugin's connection to its devices. It stays open for the life of the process.
type Client struct {
	// Platform is a name such as "cuda" or "cpu".
	Platform string
	Devices  []*Device

	plugin *Plugin
	handle uintptr
}

// Device is one of a client's.
type Device struct {
	// Model is a name such as "NVIDIA H100".
	Model string

	client *Client
	handle uintptr
}

// NewClient finds the devices that this process may use.
func (p *Plugin) NewClient(options Options) (*Client, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	create := struct {
		options uintptr
		count   int
		_       [4]uintptr // for clients in several processes
		client  uintptr
	}{options: pinned(&pins, options.encode(&pins)), count: len(options)}
	if err := call(p, clientCreate, &create); err != nil {
		return nil, err
	}
	platform := text{owner: create.client}
	if err := call(p, clientPlatformName, &platform); err != nil {
		return nil, err
	}
	list := struct {
		client  uintptr
		devices *uintptr
		count   int
	}{client: create.client}
	if err := call(p, clientDevices, &list); err != nil {
		return nil, err
	}
	c := &Client{Platform: platform.String(), plugin: p, handle: create.client}
	for _, handle := range unsafe.Slice(list.devices, list.count) {
		described := struct{ device, description uintptr }{device: handle}
		if err := call(p, deviceDescription, &described); err != nil {
			return nil, err
		}
		model := text{owner: described.description}
		if err := call(p, descriptionKind, &model); err != nil {
			return nil, err
		}
		c.Devices = append(c.Devices, &Device{Model: model.String(), client: c, handle: handle})
	}
	return c, nil
}

// MemoryLimit returns the most that the plugin will allocate on the device, or 0 if it does not say.
func (d *Device) MemoryLimit() int64 {
	type optional struct {
		value int64
		set   bool
	}
	stats := struct {
		device uintptr
		_      int64
		_      [3]optional
		limit  optional
		_      [6]optional
	}{device: d.handle}
	if call(d.client.plugin, deviceMemoryStats, &stats) != nil || !stats.limit.set {
		return 0
	}
	return stats.limit.value
}
