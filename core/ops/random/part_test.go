package random

import (
	"slices"
	"testing"
)

func TestUndoingSwapsFindsTheRowsOfAShuffle(t *testing.T) {
	s, all := stream{key: 3, low: 1<<64 - 9}, make([]int, 3000)
	permute(all, s, len(all))
	for _, span := range [][2]int{{0, 1}, {0, 3000}, {700, 1500}, {2999, 3000}} {
		got := make([]int32, span[1]-span[0])
		if err := unshuffle(t.Context(), got, s, len(all), span[0]); err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(got, all[span[0]:span[1]], func(a int32, b int) bool { return int(a) == b }) {
			t.Errorf("the rows %v differ", span)
		}
	}
}
