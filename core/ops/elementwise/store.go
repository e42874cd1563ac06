package elementwise

import (
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// Rows of up to a block, or half of stagedBytes, are computed several at a time, into scratch memory, and copied from there.
	stagedBytes = block * widest
	stagedRows  = 256
	// Rows shorter than shortestRow are left to strided.Copy.
	shortestRow = 12
	// storeGrain elements are worth another thread.
	storeGrain = 32 * block
)

// store puts the results in a window that picks no element twice. Inputs may be windows on the
// same tensor. If it fails it has written nothing.
func (p *program) store(out strided.Window) error {
	size, width := p.shape.Size(), out.Tensor.DType().Size()
	var space [4]axis
	axes := collapse(space[:0], p.shape, out.Strides)
	inPlace, shifted := p.overlap(out)
	if len(p.steps) == 0 {
		if !shifted {
			if !inPlace {
				strided.Copy(out, p.inputs[0], p.shape)
			}
			return nil
		}
	} else if rows := axes[0].stride == 1 && (len(axes) == 1 || axes[0].size >= shortestRow); rows && !shifted {
		p.storeRows(out, axes, inPlace)
		return nil
	} else if rows && ascending(axes) {
		if lag, _ := p.lag(out.Tensor, out); max(batchOf(width), lag) <= size/minBatches {
			return p.runInBatches(out, slices.Clone(axes), max(batchOf(width), lag))
		}
	}
	results, err := tensor.New(out.Tensor.DType(), p.shape)
	if err != nil {
		return err
	}
	defer results.Release()
	if err = p.store(strided.Whole(results)); err == nil {
		strided.Copy(out, strided.Whole(results), p.shape)
	}
	return err
}

// overlap reports whether an input is the very window out, and whether another may share elements with it.
func (p *program) overlap(out strided.Window) (inPlace, shifted bool) {
	for _, in := range p.inputs {
		if in.Tensor != out.Tensor {
			continue
		}
		if in.Offset == out.Offset && p.stepAlike(in, out) {
			inPlace = true
			continue
		}
		first, last := in.Extent(p.shape)
		outFirst, outLast := out.Extent(p.shape)
		shifted = shifted || first <= outLast && outFirst <= last
	}
	return inPlace, shifted
}

func (p *program) stepAlike(a, b strided.Window) bool {
	for axis, n := range p.shape {
		if n > 1 && a.Strides[axis] != b.Strides[axis] {
			return false
		}
	}
	return true
}

// ascending reports whether each position lies after those before it.
func ascending(axes []axis) bool {
	reach := 0
	for _, a := range axes {
		if a.stride <= reach {
			return false
		}
		reach += (a.size - 1) * a.stride
	}
	return true
}

// flattened serves a stencil with short rows, whose inputs are scalars and windows that step alike.
// It returns a program of one axis that also computes the narrow gaps between the rows, and so reads
// each input in one stretch, and the axes that say where the wanted results are among its own.
// For any other program it returns nil.
func (p *program) flattened() (*program, []axis) {
	if len(p.shape) < 2 {
		return nil, nil
	}
	scalar := func(in strided.Window) bool { return p.stepAlike(in, strided.Window{Strides: noMargins[:]}) }
	lead := slices.IndexFunc(p.inputs, func(in strided.Window) bool { return !scalar(in) })
	if lead < 0 || slices.ContainsFunc(p.inputs, func(in strided.Window) bool { return !p.stepAlike(in, p.inputs[lead]) && !scalar(in) }) {
		return nil, nil
	}
	axes, size := collapse(make([]axis, 0, len(p.shape)), p.shape, p.inputs[lead].Strides), p.shape.Size()
	span := offset(axes, size-1) + 1
	if row := axes[0]; len(axes) == 1 || row.stride != 1 || row.size < shortestRow || row.size > block || !ascending(axes) || span > size+size/2 {
		return nil, nil
	}
	flat := &program{steps: p.steps, costly: p.costly, shape: tensor.Shape{span}, inputs: slices.Clone(p.inputs)}
	for i, in := range p.inputs {
		if flat.inputs[i].Strides = unitStride; scalar(in) {
			flat.inputs[i].Strides = noMargins[:1]
		}
	}
	return flat, axes
}

var unitStride = []int{1}

// storeRows is store for a window with those axes, whose rows are contiguous, and that no input meets at another position.
func (p *program) storeRows(out strided.Window, axes []axis, inPlace bool) {
	size, width, row := p.shape.Size(), out.Tensor.DType().Size(), axes[0].size
	s := rowStore{data: unsafe.Add(address(out.Tensor), out.Offset*width), width: width, inPlace: inPlace}
	if flat, places := p.flattened(); flat != nil && row%places[0].size == 0 {
		s.program, s.places, s.row = flat, places, places[0].size
	} else if len(axes) == 1 {
		p.run(p.targetAt(s.data, width, inPlace), 0, size)
		return
	} else {
		s.program, s.places, s.row = p, []axis{{size, 1}}, row
	}
	s.axes = slices.Clone(axes)
	grain, run := storeGrain, s.staged
	if p.costly {
		grain = costlyGrain
	}
	if s.row > block && s.row*width > stagedBytes/2 {
		run = s.direct
	}
	if size < 2*grain {
		run(0, size/s.row)
		return
	}
	parallel.For(size/s.row, max(grain, size/(64*parallel.Threads()))/s.row, run)
}

// rowStore stores a program's results a row at a time.
type rowStore struct {
	*program
	// places says where each wanted result is among the program's, and axes where it goes from data on.
	places, axes []axis
	data         unsafe.Pointer
	row, width   int
	inPlace      bool
}

func (s *rowStore) rowAt(row int) unsafe.Pointer {
	return unsafe.Add(s.data, offset(s.axes, row*s.row)*s.width)
}

func (s *rowStore) direct(lo, hi int) {
	for row := lo; row < hi; row++ {
		to := s.targetAt(s.rowAt(row), s.width, s.inPlace)
		to.first = row * s.row
		s.runRange(to, to.first, to.first+s.row)
	}
}

func (s *rowStore) staged(lo, hi int) {
	w, _ := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	to, room := s.targetAt(w.buffer(0), s.width, true), 2*stagedBytes/s.width
	var space [stagedRows]int
	for lo < hi {
		starts := append(space[:0], offset(s.places, lo*s.row))
		for lo+len(starts) < hi && len(starts) < stagedRows {
			next := offset(s.places, (lo+len(starts))*s.row)
			if next+s.row-starts[0] > room {
				break
			}
			starts = append(starts, next)
		}
		to.first = starts[0]
		s.runRange(to, starts[0], starts[len(starts)-1]+s.row)
		for _, start := range starts {
			copy(view[byte](s.rowAt(lo), s.row*s.width), view[byte](to.at(start), s.row*s.width))
			lo++
		}
	}
}
