package layout

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Reshape is the op of that name as a shortcut (see ops.ShortcutBytes).
func Reshape(t *tensor.Tensor, sizes []int) *tensor.Tensor {
	shape, err := resolveSizes(t.Shape(), slices.Clone(sizes))
	switch {
	case err != nil || shape.Check(t.DType()) != nil:
		return nil
	case !t.Borrowed():
		return t.Reshaped(shape)
	case len(t.Bytes()) > ops.ShortcutBytes:
		return nil
	}
	out, _ := tensor.FromBytes(t.DType(), shape, t.Bytes())
	return out
}

// ReverseAxes is Transpose, of the last axis to the first and so on, as a shortcut.
func ReverseAxes(t *tensor.Tensor) *tensor.Tensor {
	if len(t.Bytes()) > ops.ShortcutBytes {
		return nil
	}
	if out := strided.TransposeSmall(t); out != nil {
		return out
	}
	shape, window := slices.Clone(t.Shape()), strided.Whole(t)
	slices.Reverse(shape)
	slices.Reverse(window.Strides)
	out, _ := strided.Extract(window, shape)
	return out
}
