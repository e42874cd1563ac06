package index

import (
	"bytes"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Read is TwWindowGather as a shortcut (see ops.ShortcutBytes).
func (w *Window) Read(t *tensor.Tensor) *tensor.Tensor {
	if !w.isSmallIn(t) {
		return nil
	}
	shape := slices.Clone(w.Shape)
	if len(shape) == 0 {
		width := t.DType().Size()
		out, _ := tensor.FromBytes(t.DType(), nil, t.Bytes()[w.Offset*width:][:width])
		return out
	}
	out, _ := strided.Extract(w.of(t), shape)
	return out
}

// Masked is TwMask, for a mask of t's own shape, as a shortcut.
func Masked(t, mask *tensor.Tensor) *tensor.Tensor {
	if len(t.Bytes()) > ops.ShortcutBytes || mask.DType() != tensor.Bool || !mask.Shape().Equal(t.Shape()) {
		return nil
	}
	flags, width := mask.Bytes(), t.DType().Size()
	out, err := tensor.New(t.DType(), tensor.Shape{len(flags) - bytes.Count(flags, []byte{0})})
	if err != nil {
		return nil
	}
	rest := out.Bytes()
	for i, flag := range flags {
		if flag != 0 {
			rest = rest[copy(rest, t.Bytes()[i*width:][:width]):]
		}
	}
	return out
}

// Fill is TwWindowScatter of a scalar as a shortcut. It overwrites t, and
// reports whether it did. element holds one value of t's dtype.
func (w *Window) Fill(t *tensor.Tensor, element []byte) bool {
	small := w.isSmallIn(t)
	if small {
		strided.FillWindow(w.of(t), w.Shape, element)
	}
	return small
}

// Write is Fill for a value that has the window's very shape.
func (w *Window) Write(t, value *tensor.Tensor) bool {
	switch {
	case value.Overlaps(t):
		return false
	case len(value.Shape()) == 0:
		return w.Fill(t, value.Bytes())
	case !w.isSmallIn(t) || !w.Shape.Equal(value.Shape()):
		return false
	}
	strided.Copy(w.of(t), strided.Whole(value), w.Shape)
	return true
}

func (w *Window) isSmallIn(t *tensor.Tensor) bool {
	return len(w.Shape) <= tensor.MaxRank && w.Shape.Size() <= ops.ShortcutBytes/t.DType().Size() && w.Fits(t.Size())
}
