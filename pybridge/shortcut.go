package pybridge

import "C"

import (
	"math"
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// These are the shortcuts (see ops.ShortcutBytes) that _c/shortcut.c calls. They
// return 0 when they do not apply. They are brief and never wait, so they keep
// the GIL, and the table's lock in place of owning their inputs.

// window is the C struct Window.
type window struct {
	offset, rank   int
	shape, strides [8]int
}

func windowAt(address int64) index.Window { return (*window)(unsafe.Add(nil, address)).picks() }

func (w *window) picks() index.Window {
	return index.Window{Offset: w.offset, Shape: w.shape[:w.rank], Strides: w.strides[:w.rank]}
}

// valueLocked returns a tensor's value if access grants it.
func valueLocked(number int64, access func(*eager.Context, *eager.Handle) *tensor.Tensor) *tensor.Tensor {
	if s := slotLocked(number); s != nil && !s.lent {
		return access(client, s.handle)
	}
	return nil
}

// unlockTable, when deferred, also leaves a panic for the op itself to report.
func unlockTable() {
	table.Unlock()
	_ = recover()
}

func derive(source int64, shortcut func(*tensor.Tensor) *tensor.Tensor) int64 {
	table.Lock()
	defer unlockTable()
	if t := valueLocked(source, (*eager.Context).Readable); t != nil {
		if t = shortcut(t); t != nil {
			return storeLocked(client.Local(t))
		}
	}
	return 0
}

func update(target int64, shortcut func(*tensor.Tensor) bool) int64 {
	table.Lock()
	defer unlockTable()
	if t := valueLocked(target, (*eager.Context).Writable); t != nil && shortcut(t) {
		return 1
	}
	return 0
}

// goShortcutRead returns the part that the window at an address picks.
//
//export goShortcutRead
func goShortcutRead(source, window int64) int64 {
	picks := windowAt(window)
	return derive(source, picks.Read)
}

// goShortcutMask returns the elements that a mask picks.
//
//export goShortcutMask
func goShortcutMask(source, mask int64) int64 {
	return derive(source, func(t *tensor.Tensor) *tensor.Tensor {
		if flags := valueLocked(mask, (*eager.Context).Readable); flags != nil {
			return index.Masked(t, flags)
		}
		return nil
	})
}

// goShortcutZeros returns zeros with the sizes at an address.
//
//export goShortcutZeros
func goShortcutZeros(dtype, address, count int64) int64 {
	table.Lock()
	defer unlockTable()
	shape := slices.Clone(intsAt(address, count))
	if size, err := tensor.ByteSize(tensor.DType(dtype), shape); err != nil || size > ops.ShortcutBytes || !client.TakesShortcuts() {
		return 0
	}
	t, err := tensor.Zeros(tensor.DType(dtype), shape)
	if err != nil {
		return 0
	}
	return storeLocked(client.Local(t))
}

// goShortcutWrite stores another tensor, of the same dtype, where the window at an address says.
//
//export goShortcutWrite
func goShortcutWrite(target, window, value int64) int64 {
	picks := windowAt(window)
	return update(target, func(t *tensor.Tensor) bool {
		from := valueLocked(value, (*eager.Context).Readable)
		return from != nil && from != t && from.DType() == t.DType() && picks.Write(t, from)
	})
}

// goShortcutFill is goShortcutWrite for a number, which for an integer tensor must be whole.
//
//export goShortcutFill
func goShortcutFill(target, window int64, value float64) int64 {
	picks := windowAt(window)
	whole := value == math.Trunc(value)
	return update(target, func(t *tensor.Tensor) bool {
		switch t.DType() {
		case tensor.Float32:
			return fill(&picks, t, float32(value))
		case tensor.Float64:
			return fill(&picks, t, value)
		case tensor.Int32:
			return whole && math.Abs(value) <= math.MaxInt32 && fill(&picks, t, int32(value))
		case tensor.Int64:
			return whole && math.Abs(value) < 1<<63 && fill(&picks, t, int64(value))
		default:
			return false
		}
	})
}

// element is guarded by the table's lock. On the stack it would escape, at the cost of an allocation.
var element uint64

func fill[T any](picks *index.Window, t *tensor.Tensor, value T) bool {
	*(*T)(unsafe.Pointer(&element)) = value
	return picks.Fill(t, unsafe.Slice((*byte)(unsafe.Pointer(&element)), unsafe.Sizeof(value)))
}
