package pjrt

import (
	"runtime"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// Buffer is an array on a device, which may not have been computed yet.
type Buffer struct {
	plugin *Plugin
	handle uintptr
}

var elementTypes = map[tensor.DType]int32{
	tensor.Bool: 1, tensor.Int8: 2, tensor.Int16: 3, tensor.Int32: 4, tensor.Int64: 5,
	tensor.Uint8: 6, tensor.Uint16: 7, tensor.Uint32: 8, tensor.Uint64: 9,
	tensor.Float16: 10, tensor.Float32: 11, tensor.Float64: 12, tensor.BFloat16: 13,
	tensor.Complex64: 14, tensor.Complex128: 15,
}

// StagedBytes is the size up to which Upload lets the plugin copy the elements, and does not wait for the device.
const StagedBytes = 64 << 10

// Upload copies a tensor of the host, and has finished with it when it returns.
func (d *Device) Upload(t *tensor.Tensor) (Buffer, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	args := struct {
		client, data uintptr
		element      int32
		sizes        uintptr
		rank         int
		_, _         uintptr // strides
		outlivesCall int32
		device       uintptr
		_, _         uintptr // a memory and a layout
		read, buffer uintptr
	}{
		client: d.client.handle, data: pinned(&pins, addressable(t)), element: elementTypes[t.DType()],
		sizes: pinned(&pins, t.Shape()), rank: len(t.Shape()), device: d.handle,
	}
	if len(t.Bytes()) > StagedBytes {
		args.outlivesCall = 1
	}
	p := d.client.plugin
	if err := call(p, clientBufferFromHost, &args); err != nil {
		return Buffer{}, err
	}
	buffer := Buffer{p, args.buffer}
	if err := (Event{p, args.read}).Await(); err != nil {
		buffer.Free()
		return Buffer{}, err
	}
	return buffer, nil
}

// addressable returns t's bytes, or one byte if it has none, since a null address means something else.
func addressable(t *tensor.Tensor) []byte {
	if len(t.Bytes()) == 0 {
		return []byte{0}
	}
	return t.Bytes()
}

// Download blocks its thread until it has filled a tensor of the buffer's dtype and shape.
func (b Buffer) Download(into *tensor.Tensor) error {
	var pins runtime.Pinner
	defer pins.Unpin()
	args := struct {
		buffer, _, data uintptr
		size            int
		done            uintptr
	}{buffer: b.handle, data: pinned(&pins, addressable(into)), size: len(into.Bytes())}
	if err := call(b.plugin, bufferToHost, &args); err != nil {
		return err
	}
	return Event{b.plugin, args.done}.Await()
}

// CopyTo starts a copy to another device of the same client.
func (b Buffer) CopyTo(d *Device) (Buffer, error) {
	args := struct{ buffer, device, copied uintptr }{buffer: b.handle, device: d.handle}
	err := call(b.plugin, bufferCopyToDevice, &args)
	return Buffer{b.plugin, args.copied}, err
}

// Donated reports whether an execution has taken the buffer's memory.
func (b Buffer) Donated() bool {
	args := struct {
		buffer  uintptr
		deleted bool
	}{buffer: b.handle}
	return call(b.plugin, bufferIsDeleted, &args) != nil || args.deleted
}

// Free gives up the buffer. Its memory lasts until the work that uses it has ended.
func (b Buffer) Free() { _ = call(b.plugin, bufferDestroy, &b.handle) }
