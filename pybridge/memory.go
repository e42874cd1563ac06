package pybridge

import (
	"runtime"
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/arrowio"
	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func bytesAt(address, length int64) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), length)
}

func numbersAt(address, count int64) []int64 {
	return unsafe.Slice((*int64)(unsafe.Add(nil, address)), count)
}

func intsAt(address, count int64) []int {
	return unsafe.Slice((*int)(unsafe.Add(nil, address)), count)
}

func storeLocal(t *tensor.Tensor, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return store(client.Local(t)), nil
}

// CopyIn makes a local tensor from copies of the sizes and the bytes at two addresses.
func CopyIn(dtype, sizes, rank, address, length int64) int64 {
	return number(func() (int64, error) {
		return storeLocal(tensor.FromBytes(tensor.DType(dtype), slices.Clone(intsAt(sizes, rank)), bytesAt(address, length)))
	})
}

// Borrow makes a local tensor that shares the memory of the uint8 ArrowArray at an address.
// If writable is not 0, ops in place write to that memory.
func Borrow(dtype int64, shape string, array, writable int64) int64 {
	return number(func() (int64, error) {
		sizes, err := parseInts[int](shape)
		if err != nil {
			return 0, err
		}
		t, err := arrowio.Import(uintptr(array), tensor.DType(dtype), sizes)
		if err == nil && writable != 0 {
			return store(client.Shared(t)), nil
		}
		return storeLocal(t, err)
	})
}

// fetch waits for a tensor, hands its owned value to take, and returns its shape.
func fetch(number, site int64, take func(*tensor.Tensor) error) string {
	return text(func() (string, error) {
		return using(number, func(h *eager.Handle) (string, error) {
			if !tensor.Plain.Has(h.DType()) {
				return "", status.Errorf(status.DType, "a %v tensor has no NumPy form", h.DType())
			}
			t, err := client.Fetch(caller(site), h)
			if err != nil {
				return "", err
			}
			return joinInts(t.Shape()), take(t)
		})
	})
}

// Export waits for a tensor, shares its bytes through the ArrowArray at an address, and returns its shape.
func Export(source, array, site int64) string {
	return fetch(source, site, func(t *tensor.Tensor) error {
		arrowio.Export(t, uintptr(array))
		return nil
	})
}

// Unshare gives a ready local tensor memory that is its alone.
func Unshare(tensor int64) int64 {
	return outcome(func() error { return replace(tensor, client.Unshare) })
}

// CopyOut is Export by a copy to an address, which is quicker for a few bytes.
func CopyOut(source, address, length, site int64) string {
	return fetch(source, site, func(t *tensor.Tensor) error {
		defer t.Release()
		if len(t.Bytes()) != int(length) {
			return errStale
		}
		copy(bytesAt(address, length), t.Bytes())
		return nil
	})
}

// LocalBytes returns the bytes that this process's tensors hold.
func LocalBytes() int64 { return tensor.LiveBytes() }

// Goroutines counts this process's goroutines, for tests of leaks.
func Goroutines() int64 { return int64(runtime.NumGoroutine()) }
