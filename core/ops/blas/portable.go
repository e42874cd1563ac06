package blas

import (
	"unsafe"

	gonumblas "gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// View reads aligned bytes as elements.
func View[T any](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(*new(T))))
}

// runGonum computes a real product, and reports whether it did.
func (p *Product) runGonum() bool {
	formA, formB := gonumblas.Transpose(p.A.Form), gonumblas.Transpose(p.B.Form)
	// gonum skips A's zeros, which would lose the NaN of 0·∞.
	switch {
	case p.DType == tensor.Float32 && finiteFactor[float32](p):
		gonum.Implementation{}.Sgemm(formA, formB, p.M, p.N, p.K, 1, View[float32](p.A.Data), p.A.Stride,
			View[float32](p.B.Data), p.B.Stride, 0, View[float32](p.C.Data), p.C.Stride)
	case p.DType == tensor.Float64 && finiteFactor[float64](p):
		gonum.Implementation{}.Dgemm(formA, formB, p.M, p.N, p.K, 1, View[float64](p.A.Data), p.A.Stride,
			View[float64](p.B.Data), p.B.Stride, 0, View[float64](p.C.Data), p.C.Stride)
	default:
		return false
	}
	return true
}

func finiteFactor[T float32 | float64](p *Product) bool {
	b, rows, columns := View[T](p.B.Data), p.K, p.N
	if p.B.Form != AsStored {
		rows, columns = columns, rows
	}
	for i := range rows {
		if !Finite(b[i*p.B.Stride:][:columns]) {
			return false
		}
	}
	return true
}

// Finite reports whether no value is NaN or infinite.
func Finite[T float32 | float64](values []T) bool {
	for _, v := range values {
		if v*0 != 0 {
			return false
		}
	}
	return true
}

// runLoops computes any product. Integers wrap around, so their sign does not matter.
func (p *Product) runLoops() {
	switch size := p.DType.Size(); {
	case p.DType == tensor.Float32:
		loops[float32](p, nil)
	case p.DType == tensor.Float64:
		loops[float64](p, nil)
	case p.DType == tensor.Complex64:
		loops(p, func(z complex64) complex64 { return complex(real(z), -imag(z)) })
	case p.DType == tensor.Complex128:
		loops(p, func(z complex128) complex128 { return complex(real(z), -imag(z)) })
	case size == 1:
		loops[uint8](p, nil)
	case size == 2:
		loops[uint16](p, nil)
	case size == 4:
		loops[uint32](p, nil)
	default:
		loops[uint64](p, nil)
	}
}

type number interface {
	uint8 | uint16 | uint32 | uint64 | float32 | float64 | complex64 | complex128
}

func loops[T number](p *Product, conjugate func(T) T) {
	a, b, c := View[T](p.A.Data), View[T](p.B.Data), View[T](p.C.Data)
	aDown, aAcross := p.A.steps()
	bDown, bAcross := p.B.steps()
	// a·conj(b) is conj(conj(a)·b), so the inner loops never conjugate.
	conjugateC := conjugate != nil && p.B.Form == Adjoint
	conjugateA := conjugate != nil && (p.A.Form == Adjoint) != conjugateC
	for i := range p.M {
		row := c[i*p.C.Stride:][:p.N]
		if conjugateA || (bAcross == 1 && p.N >= 4) {
			clear(row)
			for l := range p.K {
				factor := a[i*aDown+l*aAcross]
				if conjugateA {
					factor = conjugate(factor)
				}
				addScaled(row, factor, b[l*bDown:], bAcross)
			}
		} else {
			for j := range row {
				row[j] = dot(p.K, a[i*aDown:], aAcross, b[j*bAcross:], bDown)
			}
		}
		for j := 0; conjugateC && j < len(row); j++ {
			row[j] = conjugate(row[j])
		}
	}
}

func addScaled[T number](sum []T, factor T, x []T, step int) {
	if step == 1 {
		for j, v := range x[:len(sum)] {
			sum[j] += factor * v
		}
		return
	}
	for j := range sum {
		sum[j] += factor * x[j*step]
	}
}

// dot sums pairwise.
func dot[T number](n int, x []T, xStep int, y []T, yStep int) (sum T) {
	if half := n / 2; half > 64 {
		return dot(half, x, xStep, y, yStep) + dot(n-half, x[half*xStep:], xStep, y[half*yStep:], yStep)
	}
	for l := range n {
		sum += x[l*xStep] * y[l*yStep]
	}
	return sum
}
