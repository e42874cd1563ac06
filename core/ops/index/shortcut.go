package index

import (
	"bytes"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Read is StridedSlice as a shortcut (see ops.ShortcutBytes).
func (l *Slices) Read(t *tensor.Tensor) *tensor.Tensor {
	if l.Shrink == 1<<l.Length-1 && l.Length <= len(t.Shape()) {
		return readAt(t, l.Begin[:l.Length])
	}
	picked, ok := l.pickFew(t)
	if !ok {
		return nil
	}
	out, _ := strided.Extract(picked.of(t), picked.shape)
	return out
}

// readAt is Read for a key of integers alone, which picks one run of bytes.
func readAt(t *tensor.Tensor, position []int) *tensor.Tensor {
	data := t.Bytes()
	for axis, at := range position {
		n := t.Shape()[axis]
		if at < -n || at >= n {
			return nil
		}
		size := len(data) / n
		data = data[(at+at>>63&n)*size:][:size]
	}
	if len(data) > ops.ShortcutBytes {
		return nil
	}
	out, err := tensor.New(t.DType(), t.Shape()[len(position):])
	if err != nil {
		return nil
	}
	copy(out.Bytes(), data)
	return out
}

// Masked is GatherNd at Where, for a mask of t's own shape, as a shortcut.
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

// Fill is TensorStridedSliceUpdate of a scalar as a shortcut. It overwrites t,
// and reports whether it did. element holds one value of t's dtype.
func (l *Slices) Fill(t *tensor.Tensor, element []byte) bool {
	picked, ok := l.pickFew(t)
	if ok {
		strided.FillWindow(picked.of(t), picked.shape, element)
	}
	return ok
}

// Write is Fill for a value that has the very shape of what is picked.
func (l *Slices) Write(t, value *tensor.Tensor) bool {
	if len(value.Shape()) == 0 {
		return l.Fill(t, value.Bytes())
	}
	picked, ok := l.pickFew(t)
	if ok = ok && picked.shape.Equal(value.Shape()); ok {
		strided.Copy(picked.of(t), strided.Whole(value), picked.shape)
	}
	return ok
}

func (l *Slices) pickFew(t *tensor.Tensor) (selection, bool) {
	picked, err := l.pick(t.Shape())
	return picked, err == nil && len(picked.shape) <= tensor.MaxRank && picked.shape.Size()*t.DType().Size() <= ops.ShortcutBytes
}
