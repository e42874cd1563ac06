package shard

import (
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func TestReshapesASlabAtATime(t *testing.T) {
	defer func(old int) { minBlockBytes = old }(minBlockBytes)
	minBlockBytes = 40
	for _, shape := range [][]int64{{-1}, {10, 21}, {2, 3, 35}, {105, 1, 2}} {
		check(t, withParameters("Reshape", nil, floats(7, 6, 5), ints(shape...)), withParameters("Reshape", nil, floats(15, 14), ints(shape...)))
	}
}

func TestAReshapeNeedsRoomForItsResultAndAFewBlocks(t *testing.T) {
	square := &Mesh{Devices: []int{1, 2, 3, 4}, Shape: []int{2, 2}}
	for _, each := range []struct {
		mesh        *Mesh
		axes, from  []int
		to          []int64
		wantedParts int
	}{
		{square, []int{0, 1}, []int{8192, 4096}, []int64{-1}, 2},
		{square, []int{0, 1}, []int{8192, 4096}, []int64{4096, 8192}, 4},
		{square, []int{1, 0}, []int{8191, 4097}, []int64{4097, 8191}, 4},
		{square, []int{2, 1}, []int{64, 512, 1024}, []int64{-1, 64}, 4},
		{square, []int{0, 1}, []int{2048, 16384}, []int64{2048, 128, 128}, 4},
		{lineOf(4), []int{1}, []int{8191, 4097}, []int64{-1}, 4},
	} {
		x := Input{Mesh: each.mesh, Layout: Loose(ops.Spec{DType: tensor.Float64, Shape: each.from}, each.axes, each.mesh.Shape)}
		plan := planOf("Reshape", nil, x, plain(ints(each.to...)))
		share := x.Layout.Bytes() / each.wantedParts * 101 / 100
		if peak := peakOf(plan, x, 2); peak > share+2*blocksInTransit*blockLimit(share) {
			t.Errorf("%v split along %v to %v: a device needs %d bytes for a share of %d", each.from, each.axes, each.to, peak, share)
		}
	}
}
