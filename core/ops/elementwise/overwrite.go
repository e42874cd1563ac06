package elementwise

import (
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// A batch is the results that are computed into scratch memory before they are stored. One thread's
// stays in its cache; several threads need more to be worth starting. Tests lower these.
var batchBytes, sharedBatchBytes = 64 << 10, 1 << 20

// minBatches keeps the scratch memory small beside the copy that it saves.
const minBatches = 8

// batchOf returns the elements of a batch.
func batchOf(width int) int {
	if parallel.Threads() > 1 {
		return parallel.Threads() * sharedBatchBytes / width
	}
	return batchBytes / width
}

// fill makes the call's result: the program's, between margins of zeros. It takes the memory
// of an input that has no other owner, if the writes can stay behind the reads of that.
func (p *program) fill(c *ops.Call, margins []int) (err error) {
	spec, width := c.Out[0], c.Out[0].DType.Size()
	inner := strided.Window{Strides: make([]int, len(p.shape))}
	for axis := range p.shape {
		inner.Strides[axis] = spec.Shape[axis+1:].Size()
		inner.Offset += margins[2*axis] * inner.Strides[axis]
	}
	batch := batchOf(width)
	size, inPlace, shifted := p.shape.Size(), false, false
	for _, in := range p.inputs {
		if t := in.Tensor; t.Exclusive() && t.DType() == spec.DType && len(t.Bytes()) >= spec.Bytes() && spec.Bytes() >= t.BufferBytes()/8*7 {
			if lag, aligned := p.lag(t, inner); aligned || max(batch, lag) <= size/minBatches {
				c.Results[0], batch, inPlace, shifted = t.View(spec.DType, spec.Shape, 0), max(batch, lag), true, !aligned
				break
			}
		}
	}
	if !inPlace {
		if _, err := c.Alloc(0); err != nil {
			return err
		}
	}
	inner.Tensor = c.Results[0]
	switch axes := collapse(nil, p.shape, inner.Strides); {
	case size == 0:
	case !shifted && dense(axes):
		p.run(p.targetAt(unsafe.Add(address(inner.Tensor), inner.Offset*width), width, inPlace), 0, size)
	default:
		err = p.runInBatches(inner, axes, min(batch, size))
	}
	if err == nil {
		clearMargins(inner.Tensor, margins)
	}
	return err
}

// lag returns the most elements by which a read of t is behind the write of its result
// to out, were that in t's memory, and whether every read is of the very element that is written.
func (p *program) lag(t *tensor.Tensor, out strided.Window) (most int, aligned bool) {
	aligned = true
	for _, in := range p.inputs {
		if in.Tensor != t {
			continue
		}
		lag := out.Offset - in.Offset
		aligned = aligned && lag == 0
		for axis, n := range p.shape {
			gain := (out.Strides[axis] - in.Strides[axis]) * (n - 1)
			lag, aligned = lag+max(gain, 0), aligned && gain == 0
		}
		most = max(most, lag)
	}
	return most, aligned
}

// runInBatches stores each batch once the next has been computed, and so after all that reads its place.
func (p *program) runInBatches(out strided.Window, axes []axis, batch int) error {
	scratch, err := tensor.New(out.Tensor.DType(), tensor.Shape{2, batch})
	if err != nil {
		return err
	}
	defer scratch.Release()
	size, width := p.shape.Size(), scratch.DType().Size()
	half := func(lo int) []byte { return scratch.Bytes()[lo/batch%2*batch*width:] }
	row := 1
	if axes[0].stride == 1 {
		row = axes[0].size
	}
	for lo := 0; lo < size+batch; lo += batch {
		if lo < size {
			to := p.targetAt(unsafe.Pointer(&half(lo)[0]), width, true)
			to.first = lo
			p.run(to, lo, min(lo+batch, size))
		}
		if first := lo - batch; first >= 0 {
			parallel.For(min(batch, size-first), grainBytes/2/width, func(i, end int) {
				for i < end {
					n := min(end-i, row-(first+i)%row)
					copy(out.Tensor.Bytes()[(out.Offset+offset(axes, first+i))*width:], half(first)[i*width:][:n*width])
					i += n
				}
			})
		}
	}
	return nil
}

func clearMargins(t *tensor.Tensor, margins []int) {
	var zero [widest]byte
	for i, n := range margins {
		if axis := i / 2; n > 0 {
			margin, shape := strided.Whole(t), slices.Clone(t.Shape())
			margin.Offset, shape[axis] = i%2*(shape[axis]-n)*margin.Strides[axis], n
			strided.FillWindow(margin, shape, zero[:])
		}
	}
}
