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
	inputs  [3]*eager.Handle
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

// Execute issues an op of one output and up to three inputs; 0 stands for no input.
func Execute(op, first, second, third, device, site int64) (result int64) {
	defer guard(&result)
	inputs := []int64{first, second, third}
	for len(inputs) > 0 && inputs[len(inputs)-1] == 0 {
		inputs = inputs[:len(inputs)-1]
	}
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

// ExecuteInPlace issues an op on target's device, with target as its first
// input, and makes target hold its one output, which has target's dtype.
func ExecuteInPlace(op, target int64, others string, site int64) int64 {
	return outcome(func() error {
		numbers, err := parseInts[int64](others)
		if err != nil {
			return err
		}
		handles, err := loadAll(nil, numbers)
		if err != nil {
			return err
		}
		defer eager.ReleaseAll(handles)
		return replace(target, func(h *eager.Handle) (*eager.Handle, error) {
			outputs, err := client.Execute(&eager.Request{
				Caller: caller(site), Op: signature(op), Inputs: append([]*eager.Handle{h}, handles...),
				Device: h.Device(), Consume: true,
			}, nil)
			if err != nil {
				return nil, err
			}
			return outputs[0], nil
		})
	})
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
