//go:build goexperiment.simd

package order

import (
	"math/bits"
	"simd/archsimd"
	"sync"
	"unsafe"
)

// With AVX-512, 64-bit keys are divided about a value, eight at a time, until the registers can sort what is left.

const (
	registerKeys = 128
	// leafTarget leaves room for chance, so that few leaves need dividing again.
	leafTarget = 108
)

// wide says whether that code runs. Tests turn it off.
var wide = archsimd.X86.AVX512()

// lowFirst has for each mask of lanes their numbers, and then those of the others, a byte each.
var lowFirst = sync.OnceValue(func() *[256]uint64 {
	var orders [256]uint64
	for mask := range orders {
		for _, lanes := range []uint8{^uint8(mask), uint8(mask)} {
			for ; lanes != 0; lanes &= lanes - 1 {
				orders[mask] = orders[mask]<<8 | uint64(bits.TrailingZeros8(lanes))
			}
		}
	}
	return &orders
})

// sortInRegisters sorts as many keys as present has low bits set. out may be their own memory.
//
//go:noescape
func sortInRegisters(out, keys *uint64, present *[2]uint64)

// partitionVectors puts the keys up to pivot before the others, and counts them. Both lengths are one multiple of 8.
//
//go:noescape
func partitionVectors(to, keys []uint64, pivot uint64, orders *[256]uint64) (low int)

// mergeVectors merges until a or b has under 16 keys left. out has room for both.
//
//go:noescape
func mergeVectors(out, a, b []uint64) (fromA, fromB int)

// sortWide sorts keys in place if it can, overwriting spare, which is as long.
func sortWide[K key](keys, spare []K) bool {
	if !wide || unsafe.Sizeof(K(0)) != 8 {
		return false
	}
	words, least, most := as[uint64](keys), K(0), K(0)
	if len(keys) > registerKeys {
		least, most = bounds(keys)
	}
	sortBetween(words, words, as[uint64](spare[:len(keys)]), uint64(least), uint64(most), lowFirst())
	return true
}

// sortBetween sorts keys from least to most into out, which is either them or spare. It takes them to be spread
// evenly. Where they are not, each division still takes a third off their range, so the depth is bounded.
func sortBetween(out, keys, spare []uint64, least, most uint64, orders *[256]uint64) {
	n := len(keys)
	switch {
	case n == 0:
		return
	case n <= registerKeys:
		sortInRegisters(&out[:n][0], &keys[0], &[2]uint64{1<<uint(n) - 1, 1<<uint(max(n-64, 0)) - 1})
		return
	case least == most:
		copy(out, keys)
		return
	}
	leaves := uint64(n+leafTarget-1) / leafTarget
	pivot := least + (most-least)/2
	if leaves < 16 && most-least >= leaves {
		pivot = least + (most-least)/leaves*(leaves/2)
	}
	low := partition(spare, keys, pivot, orders)
	lowLeast, lowMost, highLeast, highMost := least, pivot, pivot+1, most
	if low < n/8 {
		highLeast, highMost = bounds(spare[low:])
	} else if n-low < n/8 {
		lowLeast, lowMost = bounds(spare[:low])
	}
	sortBetween(out[:low], spare[:low], keys[:low], lowLeast, lowMost, orders)
	sortBetween(out[low:], spare[low:], keys[low:], highLeast, highMost, orders)
}

// partition is partitionVectors for any number of keys from 8 on.
func partition(to, keys []uint64, pivot uint64, orders *[256]uint64) (low int) {
	whole, end := len(keys)&^7, len(keys)
	for _, k := range keys[whole:] {
		high := less(pivot, k)
		to[low], to[end-1] = k, k
		low, end = low+1-high, end-high
	}
	return low + partitionVectors(to[low:end], keys[:whole], pivot, orders)
}

// mergeWide begins a merge of a and b, and tells how far it got.
func mergeWide[K key](out, a, b []K) (fromA, fromB int) {
	if !wide || unsafe.Sizeof(K(0)) != 8 {
		return 0, 0
	}
	return mergeVectors(as[uint64](out[:len(a)+len(b)]), as[uint64](a), as[uint64](b))
}
