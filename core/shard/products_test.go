package shard

import (
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func TestProductsOfLargeMatrices(t *testing.T) {
	for flags := range 4 {
		check(t, example{op: "MatMul", attrs: ops.Attrs{"transpose_a": flags&1 != 0, "transpose_b": flags&2 != 0}, in: operands(floats(7, 7), apply("Sin", nil, floats(7, 7)))})
	}
	check(t, example{op: "BatchMatMulV2", attrs: ops.Attrs{"adj_y": true}, in: operands(complexes(6, 5), complexes(7, 5))})
}

func TestNoPositionHoldsAllOfALargeFactor(t *testing.T) {
	piece := &Layout{Spec: ops.Spec{DType: tensor.Float64, Shape: tensor.Shape{100, 300}}, Axis: Whole}
	x := Input{Mesh: testMeshes[0], Layout: Joined(0, []*Layout{piece, piece, piece})}
	for _, flip := range []string{"transpose_a", "transpose_b"} {
		plan := must(Make(Request{Op: must(ops.Bind("MatMul", ops.Attrs{flip: true})), Inputs: []Input{x, x}, Mesh: x.Mesh}))
		for _, change := range plan.Changes {
			if change.Kind != Shift && change.Kind != AllToAll {
				t.Errorf("with %s the plan has %v", flip, change)
			}
		}
	}
}
