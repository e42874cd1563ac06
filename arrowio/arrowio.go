// Package arrowio hands tensors' memory to and from other libraries through
// the Arrow C data interface. Every dtype crosses as an array of bytes.
package arrowio

// #include "guard.h"
import "C"

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/cdata"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// returned holds the imports that no tensor uses any more.
var returned struct {
	sync.Mutex
	arrays []arrow.Array
	any    atomic.Bool
}

// Import moves the uint8 ArrowArray at the address into an owned, borrowed tensor.
func Import(address uintptr, dtype tensor.DType, shape tensor.Shape) (*tensor.Tensor, error) {
	imported, err := cdata.ImportCArrayWithType(cdata.ArrayFromPtr(address), arrow.PrimitiveTypes.Uint8)
	if err != nil {
		return nil, status.Invalidf("cannot import the Arrow array: %v", err)
	}
	giveBack := func() {
		returned.Lock()
		defer returned.Unlock()
		returned.arrays = append(returned.arrays, imported)
		returned.any.Store(true)
	}
	t, err := tensor.Borrow(dtype, shape, imported.(*array.Uint8).Uint8Values(), giveBack)
	if err != nil {
		giveBack()
	}
	return t, err
}

// ReturnBorrowed lets go of the imports that are no longer used. Their owners
// take Python's lock to free them, so call it on a Python thread.
func ReturnBorrowed() {
	if !returned.any.Load() {
		return
	}
	returned.Lock()
	arrays := returned.arrays
	returned.arrays = nil
	returned.any.Store(false)
	returned.Unlock()
	for _, imported := range arrays {
		imported.Release()
	}
}

// Export takes over t and fills the ArrowArray at the address with its bytes.
func Export(t *tensor.Tensor, address uintptr) {
	buffer := memory.NewBufferWithAllocator(t.Bytes(), owner{t: t})
	defer buffer.Release()
	data := array.NewData(arrow.PrimitiveTypes.Uint8, len(t.Bytes()), []*memory.Buffer{nil, buffer}, nil, 0, 0)
	defer data.Release()
	exported := array.NewUint8Data(data)
	defer exported.Release()
	out := cdata.ArrayFromPtr(address)
	cdata.ExportArrowArray(exported, out, nil)
	C.guard_release(unsafe.Pointer(out))
}

// owner is an allocator that is only ever asked to free one tensor's memory.
type owner struct {
	memory.Allocator
	t *tensor.Tensor
}

func (o owner) Free([]byte) { o.t.Release() }
