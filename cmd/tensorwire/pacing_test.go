package main

import "testing"

func TestGarbageIsLimitedMostWhereFunctionsAreMostOfTheHeap(t *testing.T) {
	for live, want := range map[int]int{0: 100, 1 << 20: 100, 3 << 20: 100, 6 << 20: 50, 1 << 30: 100} {
		if got := garbagePercent(live); got != want {
			t.Errorf("%d live bytes allow %d%%, want %d%%", live, got, want)
		}
	}
}
