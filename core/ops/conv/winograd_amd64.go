//go:build goexperiment.simd

package conv

import (
	"simd/archsimd"
	"unsafe"
)

// Each transform is one of a single axis, applied along both.

var vectorTransforms = transforms{transformImage, transformWeight, transformWeightBack, transformResult, transformResultBack}

type vector = archsimd.Float32x8

const vectorLanes = 8

func at(p unsafe.Pointer, i int) *[vectorLanes]float32 {
	return (*[vectorLanes]float32)(unsafe.Add(p, 4*i))
}

func load(p unsafe.Pointer, i int) vector { return archsimd.LoadFloat32x8(at(p, i)) }

func transformImage(dst unsafe.Pointer, apart int, source unsafe.Pointer, corners []int, down int) {
	// Each row of points takes one row of elements, plus or minus another.
	transformRow(dst, apart, source, corners, 2*down, -1)
	transformRow(unsafe.Pointer(at(dst, 4*apart)), apart, unsafe.Pointer(at(source, down)), corners, down, 1)
	transformRow(unsafe.Pointer(at(dst, 8*apart)), apart, unsafe.Pointer(at(source, 2*down)), corners, -down, -1)
	transformRow(unsafe.Pointer(at(dst, 12*apart)), apart, unsafe.Pointer(at(source, down)), corners, 2*down, -1)
}

func transformRow(dst unsafe.Pointer, apart int, source unsafe.Pointer, corners []int, other int, factor float32) {
	sign := archsimd.BroadcastFloat32x8(factor)
	for i, corner := range corners {
		for c := 0; c < lanes; c += vectorLanes {
			p, q, to := unsafe.Pointer(at(source, corner+c)), unsafe.Pointer(at(source, corner+other+c)), unsafe.Pointer(at(dst, i*lanes+c))
			d0, d1 := load(q, 0).MulAdd(sign, load(p, 0)), load(q, lanes).MulAdd(sign, load(p, lanes))
			d2, d3 := load(q, 2*lanes).MulAdd(sign, load(p, 2*lanes)), load(q, 3*lanes).MulAdd(sign, load(p, 3*lanes))
			d0.Sub(d2).Store(at(to, 0))
			d1.Add(d2).Store(at(to, apart))
			d2.Sub(d1).Store(at(to, 2*apart))
			d1.Sub(d3).Store(at(to, 3*apart))
		}
	}
	archsimd.ClearAVXUpperBits()
}

func spreadTaps(g0, g1, g2, half vector) (u1, u2 vector) {
	ends := g0.Add(g2)
	return ends.Add(g1).Mul(half), ends.Sub(g1).Mul(half)
}

func transformWeight(dst unsafe.Pointer, apart int, taps unsafe.Pointer, step, n int) {
	half := archsimd.BroadcastFloat32x8(0.5)
	for c := 0; c < n; c += vectorLanes {
		var u [4][3]vector
		for j := range 3 {
			g0, g1, g2 := load(taps, j*step+c), load(taps, (3+j)*step+c), load(taps, (6+j)*step+c)
			u[0][j], u[3][j] = g0, g2
			u[1][j], u[2][j] = spreadTaps(g0, g1, g2, half)
		}
		for i := range u {
			u1, u2 := spreadTaps(u[i][0], u[i][1], u[i][2], half)
			u[i][0].Store(at(dst, 4*i*apart+c))
			u1.Store(at(dst, (4*i+1)*apart+c))
			u2.Store(at(dst, (4*i+2)*apart+c))
			u[i][2].Store(at(dst, (4*i+3)*apart+c))
		}
	}
	archsimd.ClearAVXUpperBits()
}

func gatherTaps(u0, u1, u2, u3, half vector) (g0, g1, g2 vector) {
	middle := u1.Add(u2).Mul(half)
	return u0.Add(middle), u1.Sub(u2).Mul(half), middle.Add(u3)
}

func transformWeightBack(taps, src unsafe.Pointer, apart, n int) {
	half := archsimd.BroadcastFloat32x8(0.5)
	for c := 0; c < n; c += vectorLanes {
		var g [3][4]vector
		for j := range 4 {
			p := unsafe.Pointer(at(src, j*apart+c))
			g[0][j], g[1][j], g[2][j] = gatherTaps(load(p, 0), load(p, 4*apart), load(p, 8*apart), load(p, 12*apart), half)
		}
		for i := range g {
			g0, g1, g2 := gatherTaps(g[i][0], g[i][1], g[i][2], g[i][3], half)
			g0.Store(at(taps, 3*i*n+c))
			g1.Store(at(taps, (3*i+1)*n+c))
			g2.Store(at(taps, (3*i+2)*n+c))
		}
	}
	archsimd.ClearAVXUpperBits()
}

func gatherPlaces(m0, m1, m2, m3 vector) (y0, y1 vector) {
	return m0.Add(m1).Add(m2), m1.Sub(m2).Sub(m3)
}

func transformResult(lines unsafe.Pointer, places *[4]int, src unsafe.Pointer, apart, n int) {
	for c := 0; c < n; c += vectorLanes {
		p := unsafe.Pointer(at(src, c))
		a0, b0 := gatherPlaces(load(p, 0), load(p, apart), load(p, 2*apart), load(p, 3*apart))
		p = unsafe.Pointer(at(p, 4*apart))
		a1, b1 := gatherPlaces(load(p, 0), load(p, apart), load(p, 2*apart), load(p, 3*apart))
		p = unsafe.Pointer(at(p, 4*apart))
		a2, b2 := gatherPlaces(load(p, 0), load(p, apart), load(p, 2*apart), load(p, 3*apart))
		p = unsafe.Pointer(at(p, 4*apart))
		a3, b3 := gatherPlaces(load(p, 0), load(p, apart), load(p, 2*apart), load(p, 3*apart))
		y0, y2 := gatherPlaces(a0, a1, a2, a3)
		y1, y3 := gatherPlaces(b0, b1, b2, b3)
		y0.Store(at(lines, places[0]*n+c))
		y1.Store(at(lines, places[1]*n+c))
		y2.Store(at(lines, places[2]*n+c))
		y3.Store(at(lines, places[3]*n+c))
	}
	archsimd.ClearAVXUpperBits()
}

func transformResultBack(dst unsafe.Pointer, apart int, lines unsafe.Pointer, places *[4]int, n int) {
	var zero vector
	for c := 0; c < n; c += vectorLanes {
		y0, y1, y2, y3 := load(lines, places[0]*n+c), load(lines, places[1]*n+c), load(lines, places[2]*n+c), load(lines, places[3]*n+c)
		var m [4][2]vector
		m[0][0], m[1][0], m[2][0], m[3][0] = y0, y0.Add(y2), y0.Sub(y2), zero.Sub(y2)
		m[0][1], m[1][1], m[2][1], m[3][1] = y1, y1.Add(y3), y1.Sub(y3), zero.Sub(y3)
		for i := range m {
			left, right := m[i][0], m[i][1]
			left.Store(at(dst, 4*i*apart+c))
			left.Add(right).Store(at(dst, (4*i+1)*apart+c))
			left.Sub(right).Store(at(dst, (4*i+2)*apart+c))
			zero.Sub(right).Store(at(dst, (4*i+3)*apart+c))
		}
	}
	archsimd.ClearAVXUpperBits()
}
