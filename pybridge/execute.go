package pybridge

import (
	"sync"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/status"
)

// deviceOrNil returns nil for a negative number, which leaves placement to the inputs.
func deviceOrNil(id int64) (*eager.Device, error) {
	if id < 0 {
		return nil, nil
	}
	return client.Device(int(id))
}

// scratch spares the hot path its allocations.
type scratch struct {
	request eager.Request
	inputs  [8]*eager.Handle // as many as _c/tensor.c passes
	outputs [1]*eager.Handle
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) execute(op int64, inputs []int64, device, site int64) ([]*eager.Handle, error) {
	where, err := deviceOrNil(device)
	if err != nil {
		return nil, err
	}
	handles, err := loadAll(s.inputs[:0], inputs)
	if err != nil {
		return nil, err
	}
	s.request = eager.Request{Caller: caller(site), Op: signature(op), Inputs: handles, Device: where}
	outputs, err := client.Execute(&s.request, s.outputs[:0])
	eager.ReleaseAll(handles)
	return outputs, err
}

// Execute issues an op of one output. The inputs' numbers are at an address.
func Execute(op, address, count, device, site int64) (result int64) {
	defer guard(&result)
	inputs := numbersAt(address, count)
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	outputs, err := s.execute(op, inputs, device, site)
	if err != nil {
		return failure(err)
	}
	if len(outputs) != 1 {
		eager.ReleaseAll(outputs)
		return failure(status.Errorf(status.Internal, "%s has %d outputs, not one", signature(op).Name, len(outputs)))
	}
	return store(outputs[0])
}

// ExecuteList issues any op. Inputs and outputs are separated by commas.
func ExecuteList(op int64, inputs string, device, site int64) string {
	return text(func() (string, error) {
		numbers, err := parseInts[int64](inputs)
		if err != nil {
			return "", err
		}
		outputs, err := new(scratch).execute(op, numbers, device, site)
		return storeAll(outputs), err
	})
}

// ExecuteInPlace is Execute on the first input's device, and makes that input
// hold the output, which has its dtype.
func ExecuteInPlace(op, address, count, site int64) (result int64) {
	defer guard(&result)
	inputs := numbersAt(address, count)
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	others, err := loadAll(s.inputs[1:1], inputs[1:])
	if err != nil {
		return failure(err)
	}
	defer eager.ReleaseAll(others)
	err = replace(inputs[0], func(h *eager.Handle) (*eager.Handle, error) {
		s.inputs[0] = h
		s.request = eager.Request{Caller: caller(site), Op: signature(op), Inputs: s.inputs[:count], Device: h.Device(), Consume: true}
		outputs, err := client.Execute(&s.request, s.outputs[:0])
		if err != nil {
			return nil, err
		}
		return outputs[0], nil
	})
	if err != nil {
		return failure(err)
	}
	return 0
}

// Copy starts a copy of a tensor to a device; a negative device is the tensor's own.
func Copy(tensor, device, site int64) int64 {
	return number(func() (int64, error) {
		return using(tensor, func(h *eager.Handle) (int64, error) {
			to, err := deviceOrNil(device)
			if err != nil {
				return 0, err
			}
			if to == nil {
				to = h.Device()
			}
			copied, err := client.Copy(caller(site), h, to)
			if err != nil {
				return 0, err
			}
			return store(copied), nil
		})
	})
}

// WaitForEffects waits for all issued work, and fails with an unseen error of the work issued from site.
func WaitForEffects(site int64) int64 {
	return outcome(func() error { return client.SyncSite(wait, site) })
}

// ResolveDevice returns the number of the device that a name means. A cluster of 0 stands for all open ones.
func ResolveDevice(name string, cluster int64) int64 {
	return number(func() (int64, error) {
		within, _ := clusters.get(cluster)
		d, err := client.Resolve(name, within)
		if err != nil {
			return 0, err
		}
		return int64(d.ID), nil
	})
}
