package shard

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// maskedRows is a trial whose first inputs have rows in pieces of unknown sizes, as in a graph after a mask.
func maskedRows(rng *rand.Rand, mesh *Mesh, e example) trial {
	r := trial{Request: Request{Op: must(ops.Bind(e.op, e.attrs)), Mesh: mesh}}
	for i, t := range e.in {
		if slices.Contains(e.plain, i) {
			r.Inputs, r.values, r.devices = append(r.Inputs, plain(t)), append(r.values, t), append(r.devices, 0)
			continue
		}
		layout, leaves := spread(rng, t, mesh.Shape, true)
		for layout.Axis != 0 {
			layout, leaves = spread(rng, t, mesh.Shape, true)
		}
		r.Inputs, r.values = append(r.Inputs, Input{Mesh: mesh, Layout: layout}), append(r.values, leaves...)
		r.devices = append(r.devices, mesh.Devices...)
	}
	return r
}

func TestRowsOfUnknownNumberStaySpread(t *testing.T) {
	x := floats(11, 4, 3)
	examples := []example{
		withParameters("Reshape", nil, floats(12, 2), ints(-1, 3)),
		withParameters("Reshape", nil, floats(12), ints(1, -1, 2, 2)),
		{op: "ConcatV2", in: operands(x, floats(2, 4, 3), floats(5, 4, 3), integer(0)), plain: []int{3}},
		withParameters("StridedSlice", nil, x, ints(-3, 1), ints(1, 4), ints(-2, 1)),
		withParameters("StridedSlice", nil, x, ints(99), ints(-99), ints(-4)),
	}
	for _, each := range basicIndices {
		examples = append(examples, withParameters("StridedSlice", each.masks, x, ints(each.begin...), ints(each.end...), ints(each.step...)))
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for n, e := range examples {
		for seed := range 16 {
			mesh := testMeshes[seed%2]
			plan, got, err := maskedRows(rng, mesh, e).results()
			if err == nil {
				err = differ(got[0], apply(e.op, e.attrs, e.in...), 0)
			}
			if err != nil || len(mesh.Shape) == 1 && plan.Gathers > 0 {
				t.Fatalf("example %d on mesh %v gives %v, or gathers", n, mesh.Shape, err)
			}
		}
	}
	for _, e := range []example{
		withParameters("Reshape", nil, floats(13), ints(-1, 3)),
		withParameters("StridedSlice", ops.Attrs{"shrink_axis_mask": int64(1)}, x, ints(-12), ints(0), ints(1)),
	} {
		if _, got, err := maskedRows(rng, testMeshes[0], e).results(); err == nil {
			t.Errorf("%s gives shapes %v, and no error", e.op, lists.Map(got, (*tensor.Tensor).Shape))
		}
	}
}
