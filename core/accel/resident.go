package accel

import (
	"fmt"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/pjrt"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// maxRecentBytes and maxRecent bound Device.recent, whose values do not count as live.
	maxRecentBytes, maxRecent = 256, 1024
	maxBlocked                = 8
)

// resident implements tensor.Resident.
type resident struct {
	hlo.Type
	device *Device
	buffer pjrt.Buffer
	// charged is what it adds to the device's live bytes.
	charged int64
	// copied holds the elements of a small one, once the host has had them.
	copied atomic.Pointer[string]
}

func typeOfTensor(t *tensor.Tensor) hlo.Type { return hlo.Type{DType: t.DType(), Shape: t.Shape()} }

func (d *Device) adopt(t hlo.Type, buffer pjrt.Buffer, charged int64) *tensor.Tensor {
	return tensor.NewResident(t.DType, t.Shape, &resident{Type: t, device: d, buffer: buffer, charged: charged})
}

func residentOf(t *tensor.Tensor) *resident {
	r, _ := t.Resident().(*resident)
	return r
}

func (r *resident) Free() {
	r.buffer.Free()
	r.device.live.Add(-r.charged)
}

func (r *resident) Download() (*tensor.Tensor, error) {
	if copied := r.copied.Load(); copied != nil {
		return tensor.FromBytes(r.DType, r.Shape, []byte(*copied))
	}
	t, err := tensor.New(r.DType, r.Shape)
	if err != nil {
		return nil, err
	}
	r.device.blocked <- struct{}{}
	err = r.buffer.Download(t)
	<-r.device.blocked
	if err != nil {
		t.Release()
		return nil, err
	}
	r.remember(t)
	return t, nil
}

func (r *resident) remember(t *tensor.Tensor) {
	if r.Bytes() <= maxRecentBytes {
		elements := string(t.Bytes())
		r.copied.Store(&elements)
	}
}

// waits reports whether t's OnHost may have to wait for a device.
func waits(t *tensor.Tensor) bool {
	r := residentOf(t)
	return r != nil && r.copied.Load() == nil
}

// holds reports whether t needs no moving to the device. Objects stay on the host.
func (d *Device) holds(t *tensor.Tensor) bool {
	r := residentOf(t)
	return r != nil && r.device == d || !tensor.Plain.Has(t.DType())
}

// move replaces an owned tensor by one in the device's memory.
func (d *Device) move(place **tensor.Tensor) error {
	t := *place
	if d.holds(t) {
		return nil
	}
	copyHere := d.copyHere
	if residentOf(t) == nil && len(t.Bytes()) <= maxRecentBytes {
		copyHere = d.recall
	}
	moved, err := copyHere(t)
	if err == nil {
		t.Release()
		*place = moved
	}
	return err
}

func (d *Device) copyHere(t *tensor.Tensor) (_ *tensor.Tensor, err error) {
	bytes := int64(typeOfTensor(t).Bytes())
	if err := d.reserve(bytes, 0); err != nil {
		return nil, err
	}
	var buffer pjrt.Buffer
	d.blocked <- struct{}{}
	if from := residentOf(t); from != nil {
		buffer, err = from.buffer.CopyTo(d.handle)
	} else {
		buffer, err = d.handle.Upload(t)
	}
	if <-d.blocked; err != nil {
		d.live.Add(-bytes)
		return nil, err
	}
	return d.adopt(typeOfTensor(t), buffer, bytes), nil
}

func (d *Device) recall(t *tensor.Tensor) (*tensor.Tensor, error) {
	key := string(append(appendType(make([]byte, 0, 64), t), t.Bytes()...))
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.recent[key] == nil {
		buffer, err := d.handle.Upload(t)
		if err != nil {
			return nil, fmt.Errorf("cannot copy to the accelerator: %w", err)
		}
		if d.recent == nil || len(d.recent) == maxRecent {
			for _, old := range d.recent {
				old.Release()
			}
			d.recent = map[string]*tensor.Tensor{}
		}
		d.recent[key] = d.adopt(typeOfTensor(t), buffer, 0)
		residentOf(d.recent[key]).remember(t)
	}
	return d.recent[key].Retain(), nil
}
