package linalg

import (
	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// matrix is dense and column-major, as LAPACK has it, in a blas.Native dtype.
// Tensors are row-major, so one seen as a matrix is its own transpose.
type matrix struct {
	data          []byte
	dtype         tensor.DType
	rows, columns int
}

// item views matrix i of a stack, and so gives its transpose.
func item(t *tensor.Tensor, i int) matrix {
	_, rows, columns := split(t.Shape(), false)
	size := rows * columns * t.DType().Size()
	return matrix{t.Bytes()[i*size:][:size], t.DType(), columns, rows}
}

// vectorItem views vector i of a stack as a column.
func vectorItem(t *tensor.Tensor, i int) matrix {
	n := t.Shape()[len(t.Shape())-1]
	size := n * t.DType().Size()
	return matrix{t.Bytes()[i*size:][:size], t.DType(), n, 1}
}

func (m matrix) isComplex() bool { return tensor.Complexes.Has(m.dtype) }

func (m matrix) at(row, column int) complex128 {
	i := column*m.rows + row
	switch m.dtype {
	case tensor.Float32:
		return complex(float64(blas.View[float32](m.data)[i]), 0)
	case tensor.Float64:
		return complex(blas.View[float64](m.data)[i], 0)
	case tensor.Complex64:
		return complex128(blas.View[complex64](m.data)[i])
	}
	return blas.View[complex128](m.data)[i]
}

func (m matrix) set(row, column int, z complex128) {
	i := column*m.rows + row
	switch m.dtype {
	case tensor.Float32:
		blas.View[float32](m.data)[i] = float32(real(z))
	case tensor.Float64:
		blas.View[float64](m.data)[i] = real(z)
	case tensor.Complex64:
		blas.View[complex64](m.data)[i] = complex64(z)
	default:
		blas.View[complex128](m.data)[i] = z
	}
}

// setColumn copies a column of any dtype.
func (m matrix) setColumn(from matrix) {
	for i := range m.rows {
		m.set(i, 0, from.at(i, 0))
	}
}

func (m matrix) setIdentity() {
	clear(m.data)
	for i := range min(m.rows, m.columns) {
		m.set(i, i, 1)
	}
}

// setTransposed fills m from the top left corner of from's transpose.
func (m matrix) setTransposed(from matrix) {
	switch m.dtype.Size() {
	case 4:
		transpose[uint32](m, from)
	case 8:
		transpose[uint64](m, from)
	default:
		transpose[[2]uint64](m, from)
	}
}

func transpose[T any](m, from matrix) {
	const block = 16
	target, source := blas.View[T](m.data), blas.View[T](from.data)
	for top := 0; top < m.rows; top += block {
		bottom := min(top+block, m.rows)
		for j := range m.columns {
			for i := top; i < bottom; i++ {
				target[j*m.rows+i] = source[i*from.rows+j]
			}
		}
	}
}

// conjugate flips the sign bit of each little-endian imaginary part.
func (m matrix) conjugate() {
	if !m.isComplex() {
		return
	}
	for size, i := m.dtype.Size(), m.dtype.Size()-1; i < len(m.data); i += size {
		m.data[i] ^= 0x80
	}
}

// keepLower clears what is above the diagonal.
func (m matrix) keepLower() {
	size := m.dtype.Size()
	for j := range m.columns {
		clear(m.data[j*m.rows*size:][:min(j, m.rows)*size])
	}
}

func (m matrix) finite() bool {
	if m.dtype.Real() == tensor.Float32 {
		return blas.Finite(blas.View[float32](m.data))
	}
	return blas.Finite(blas.View[float64](m.data))
}

// scratch lends counted memory for one matrix after another. Each makes the
// same requests, so all get the buffers that the first one did.
type scratch struct {
	buffers []*tensor.Tensor
	used    int
}

// matrix returns uninitialised memory. Running out panics with the status,
// which becomes the kernel's error.
func (s *scratch) matrix(dtype tensor.DType, rows, columns int) matrix {
	if s.used == len(s.buffers) {
		t, err := tensor.New(dtype, tensor.Shape{columns, rows})
		if err != nil {
			panic(err)
		}
		s.buffers = append(s.buffers, t)
	}
	s.used++
	return matrix{s.buffers[s.used-1].Bytes()[:rows*columns*dtype.Size()], dtype, rows, columns}
}

func (s *scratch) release() { tensor.ReleaseAll(s.buffers) }

// load returns a column-major copy of matrix i of a stack.
func (s *scratch) load(t *tensor.Tensor, i int) matrix {
	from := item(t, i)
	m := s.matrix(from.dtype, from.columns, from.rows)
	m.setTransposed(from)
	return m
}

// store is the reverse of load. It crops m to the stack's matrices.
func store(t *tensor.Tensor, i int, m matrix) { item(t, i).setTransposed(m) }
