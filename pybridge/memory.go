package pybridge

import "C"

import (
	"runtime"
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/arrowio"
	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/ops"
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

// goCopyIn makes a local tensor from copies of the sizes and the bytes at two addresses.
//
//export goCopyIn
func goCopyIn(dtype, sizes, rank, address, length int64) (result int64) {
	defer guardNumber(&result)
	if length > ops.ShortcutBytes { // deferred ops may hold tensors that the program has dropped
		client.IssueDeferred()
	}
	t, err := tensor.FromBytes(tensor.DType(dtype), slices.Clone(intsAt(sizes, rank)), bytesAt(address, length))
	if err != nil {
		return fail(err)
	}
	return store(client.Local(t))
}

// Borrow makes a local tensor that shares the memory of the uint8 ArrowArray at an address.
// If it is writable, ops in place write to that memory.
func Borrow(dtype int64, shape []int, array int64, writable bool) (_ int64, err error) {
	defer guard(&err)
	t, err := arrowio.Import(uintptr(array), tensor.DType(dtype), shape)
	if err != nil {
		return 0, err
	}
	if writable {
		return store(client.Shared(t)), nil
	}
	return store(client.Local(t)), nil
}

// fetch waits for a tensor, and returns its owned value.
func fetch(number, site int64) (*tensor.Tensor, error) {
	return using(number, func(h *eager.Handle) (*tensor.Tensor, error) {
		if !tensor.Plain.Has(h.DType()) {
			return nil, status.Errorf(status.DType, "a %v tensor has no NumPy form", h.DType())
		}
		return client.Fetch(caller(site), h)
	})
}

// Export waits for a tensor, shares its bytes through the ArrowArray at an address, and returns its shape.
func Export(source, array, site int64) (_ []int, err error) {
	defer guard(&err)
	t, err := fetch(source, site)
	if err != nil {
		return nil, err
	}
	shape := t.Shape()
	arrowio.Export(t, uintptr(array))
	return shape, nil
}

// Unshare gives a ready local tensor memory that is its alone.
func Unshare(tensor int64) (err error) {
	defer guard(&err)
	return replace(tensor, client.Unshare)
}

// CopyOut is Export by a copy to an address, which is quicker for a few bytes.
func CopyOut(source, address, length, site int64) (err error) {
	defer guard(&err)
	t, err := fetch(source, site)
	if err != nil {
		return err
	}
	defer t.Release()
	if len(t.Bytes()) != int(length) {
		return errStale
	}
	copy(bytesAt(address, length), t.Bytes())
	return nil
}

// LocalBytes returns the bytes that this process's tensors hold.
func LocalBytes() int64 {
	client.IssueDeferred()
	return tensor.LiveBytes()
}

// Goroutines counts this process's goroutines, for tests of leaks.
func Goroutines() int64 { return int64(runtime.NumGoroutine()) }
