package spill

import (
	"slices"
	"sort"
)

// A span is the bytes of the file from lo up to hi.
type span struct{ lo, hi int }

func (s span) size() int { return s.hi - s.lo }

// spans is a set of bytes. Its spans are in order, and no two touch.
type spans []span

// meeting returns the range of the spans that overlap or touch s.
func (set spans) meeting(s span) (first, end int) {
	first = sort.Search(len(set), func(i int) bool { return set[i].hi >= s.lo })
	end = sort.Search(len(set), func(i int) bool { return set[i].lo > s.hi })
	return first, end
}

func (set *spans) add(s span) {
	first, end := set.meeting(s)
	if first < end {
		s = span{min(s.lo, (*set)[first].lo), max(s.hi, (*set)[end-1].hi)}
	}
	*set = slices.Replace(*set, first, end, s)
}

func (set *spans) remove(s span) {
	first, end := set.meeting(s)
	if first < end {
		rest := []span{{(*set)[first].lo, s.lo}, {s.hi, (*set)[end-1].hi}}
		*set = slices.Replace(*set, first, end, slices.DeleteFunc(rest, func(s span) bool { return s.size() <= 0 })...)
	}
}

// take removes the lowest run of so many bytes, if there is one.
func (set *spans) take(size int) (taken span, ok bool) {
	for _, s := range *set {
		if s.size() >= size {
			taken = span{s.lo, s.lo + size}
			set.remove(taken)
			return taken, true
		}
	}
	return taken, false
}
