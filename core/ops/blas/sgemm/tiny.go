package sgemm

import "encoding/binary"

// hasTiny reports whether a matrix of bfloat16s has an element between 0 and 2^-55 in size.
//
// The instruction that multiplies pairs takes subnormal factors and sums for zero. Greater factors
// are multiples of 2^-62, so sums of their products are multiples of 2^-124, and never subnormal.
func (m Matrix) hasTiny(rows, columns int) bool {
	if m.Across != 1 {
		return m.transposed().hasTiny(columns, rows)
	}
	if m.Down == columns {
		rows, columns = 1, rows*columns
	}
	var found uint64
	for row := range rows {
		data := m.from(row, 0).Data[:2*columns]
		for ; len(data) >= 32; data = data[32:] {
			found |= tinyLanes(data) | tinyLanes(data[8:]) | tinyLanes(data[16:]) | tinyLanes(data[24:])
		}
		for ; len(data) > 0; data = data[min(len(data), 8):] {
			var last [8]byte
			copy(last[:], data)
			found |= tinyLanes(last[:])
		}
	}
	return found&(0x8000*eachLane) != 0
}

const eachLane = 0x0001_0001_0001_0001

// tinyLanes sets the top bit of each of four 16-bit lanes whose element is tiny.
func tinyLanes(data []byte) uint64 {
	const least = (127 - 55) << 7
	sizes := binary.LittleEndian.Uint64(data) & (0x7fff * eachLane)
	return (sizes + 0x7fff*eachLane) &^ (sizes + (0x8000-least)*eachLane)
}
