package shard

import (
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func lineOf(n int) *Mesh { return &Mesh{Devices: ops.Labels(n + 1)[1:], Shape: []int{n}} }

func plain(t *tensor.Tensor) Input { return Input{Spec: ops.SpecOf(t)} }

func planOf(op string, attrs ops.Attrs, inputs ...Input) *Plan {
	return must(Make(Request{Op: must(ops.Bind(op, attrs)), Mesh: inputs[0].Mesh, Inputs: inputs}))
}

func resultOf(plan *Plan, mesh *Mesh) Input { return Input{Mesh: mesh, Layout: plan.Results[0].Layout} }

func moved(plan *Plan) (bytes int) {
	for _, change := range plan.Changes {
		bytes += change.Bytes
	}
	return bytes
}

func TestPiecesAreWrittenABlockAtATime(t *testing.T) {
	defer func(old int) { minBlockBytes = old }(minBlockBytes)
	minBlockBytes = 24
	x := floats(7, 5)
	check(t,
		withParameters("Reshape", nil, x, ints(5, 7)),
		withParameters("ReverseV2", nil, x, ints(0, 1)),
		withParameters("Roll", nil, x, ints(3), ints(0)),
		withParameters("StridedSlice", nil, x, ints(1, 4), ints(7, 0), ints(1, -2)),
		example{op: "ConcatV2", in: operands(x, floats(7, 2), integer(1)), plain: []int{2}},
		example{op: "Sub", in: operands(x, apply("Exp", nil, x)), inPlace: true},
	)
}

// peakOf gives the most bytes that a device holds if steps run as early as they
// can, but for the writes of one device, which wait until nothing else can run.
func peakOf(plan *Plan, input Input, slow int) (peak int) {
	specs, users := make([]ops.Spec, plan.Values), make([]int, plan.Values)
	exists, own, where := make([]bool, plan.Values), make([]int, plan.Values), make([]int, plan.Values)
	for id, spec := range input.Layout.Leaves() {
		specs[id], exists[id] = spec, true
	}
	for id, t := range plan.Constants {
		specs[id], exists[id] = ops.SpecOf(t), true
	}
	for _, s := range plan.Steps {
		for _, id := range s.In {
			users[id]++
		}
	}
	held := map[int]int{}
	for left := slices.Clone(plan.Steps); len(left) > 0; {
		ready := func(s Step) bool { return !slices.ContainsFunc(s.In, func(id int) bool { return !exists[id] }) }
		next := slices.IndexFunc(left, func(s Step) bool {
			return ready(s) && (s.Device != slow || s.Op == nil || s.Op.Name != "TensorStridedSliceUpdate")
		})
		next = max(next, 0)
		s := left[next]
		left = slices.Delete(left, next, next+1)
		call, out := ops.Call{Op: s.Op, In: lists.Map(s.In, func(id int) ops.Spec { return specs[id] })}, s.Out[0]
		if specs[out] = call.In[0]; s.Op != nil && call.Infer() == nil {
			specs[out] = call.Out[0]
		}
		exists[out], where[out] = true, s.Device
		if s.Op != nil && (s.Overwrites || s.Op.Name == ops.AfterOp || s.Op.Name == "Reshape") {
			own[out], own[s.In[0]] = own[s.In[0]], 0
		} else {
			own[out] = specs[out].Bytes()
			held[s.Device] += own[out]
			peak = max(peak, held[s.Device])
		}
		for _, id := range s.In {
			if users[id]--; users[id] == 0 {
				held[where[id]] -= own[id]
			}
		}
	}
	return peak
}

func TestASlowDeviceHoldsUpTheBlocksForIt(t *testing.T) {
	x := evenly(lineOf(4), 0, 8192, 4096)
	share := x.Layout.Bytes() / 4
	for _, plan := range []*Plan{
		planOf(ops.ShardOp, ops.Attrs{"axes": []int64{1}}, x),
		planOf("StridedSlice", nil, x, plain(ints(-1)), plain(ints(-1<<20)), plain(ints(-1))),
	} {
		if peak := peakOf(plan, x, 2); peak < share || peak > share+2*blocksInTransit*minBlockBytes {
			t.Errorf("a device needs %d bytes for a share of %d", peak, share)
		}
	}
}

// The eager context waits for copies, and would otherwise cut every block before one has gone.
func TestBlocksFromOutsideAreCopiedAsTheyAreCut(t *testing.T) {
	outside := Input{Spec: ops.Spec{DType: tensor.Float64, Shape: tensor.Shape{8192, 4096}}}
	steps := must(Make(Request{Op: must(ops.Bind("Identity", nil)), Mesh: lineOf(4), Inputs: []Input{outside}})).Steps
	cut := 0
	for i, s := range steps {
		if s.Op != nil && s.Device == Beside {
			if cut++; steps[i+1].Op != nil || steps[i+1].In[0] != s.Out[0] {
				t.Fatalf("step %d cuts a block that the next does not copy", i)
			}
		}
	}
	if cut != 4*blocksInPiece {
		t.Errorf("%d blocks are cut", cut)
	}
}

func TestAStencilMovesOnlyEdges(t *testing.T) {
	mesh := lineOf(4)
	u, row := evenly(mesh, 0, 4001, 1002), 1000*8
	shifted := func(from, to int64) (Input, int) {
		plan := planOf("StridedSlice", nil, u, plain(ints(from, 1)), plain(ints(to, -1)), plain(ints(1, 1)))
		return resultOf(plan, mesh), moved(plan)
	}
	above, movedUp := shifted(0, -2)
	below, movedDown := shifted(2, 4001)
	sum := planOf("AddV2", nil, above, below)
	write := planOf("TensorStridedSliceUpdate", nil, u, plain(ints(1, 1)), plain(ints(-1, -1)), plain(ints(1, 1)), resultOf(sum, mesh))
	got := []int{movedUp, movedDown, moved(sum), len(sum.Steps), moved(write), len(write.Steps)}
	if want := []int{3 * row, 3 * row, 0, 4, 0, 4}; !slices.Equal(got, want) {
		t.Errorf("the bytes and steps are %v, want %v", got, want)
	}
}

func TestResultsStayBalanced(t *testing.T) {
	mesh := lineOf(4)
	x := evenly(mesh, 0, 40, 3)
	quarter := planOf("StridedSlice", nil, x, plain(ints(0)), plain(ints(10)), plain(ints(1)))
	for range 100 {
		plan := planOf("ConcatV2", nil, x, plain(floats(1, 3)), plain(integer(0)))
		if x = resultOf(plan, mesh); moved(plan) > x.Layout.Bytes()/2 {
			t.Fatalf("adding a row to %v moves %d bytes", x.Layout.Shape, moved(plan))
		}
	}
	for _, l := range []*Layout{quarter.Results[0].Layout, x.Layout} {
		if slices.ContainsFunc(l.Leaves(), func(piece ops.Spec) bool { return piece.Bytes() > l.Bytes()*2/5 }) {
			t.Errorf("the pieces are %v", l.Leaves())
		}
	}
}

func TestPiecesOfUnknownSizesAreEvenedOutWhereTheyAre(t *testing.T) {
	mesh, x := testMeshes[0], floats(9, 2)
	rows := func(from, count int64) *tensor.Tensor { return apply("Slice", nil, x, ints(from, 0), ints(count, 2)) }
	hidden := evenly(mesh, 0, 9, 2).Layout.hiding(0)
	hidden.Shape = x.Shape()
	r := trial{
		Request{Mesh: mesh, Inputs: []Input{{Mesh: mesh, Layout: hidden}}},
		operands(rows(0, 1), rows(1, 0), rows(1, 8)), mesh.Devices,
	}
	for _, op := range []struct {
		name string
		more []*tensor.Tensor
	}{{"Reshape", operands(ints(6, 3))}, {"Slice", operands(ints(1, 0), ints(7, 2))}} {
		r.Op, r.Inputs, r.values, r.devices = must(ops.Bind(op.name, nil)), r.Inputs[:1], r.values[:3], r.devices[:3:3]
		for _, parameter := range op.more {
			r.Inputs, r.values, r.devices = append(r.Inputs, plain(parameter)), append(r.values, parameter), append(r.devices, 0)
		}
		plan, got, err := r.results()
		if err == nil {
			err = differ(got[0], apply(op.name, nil, append(operands(x), op.more...)...), 0)
		}
		if err != nil || plan.Gathers > 0 || !plan.Results[0].Layout.Known() || plan.Results[0].Layout.Axis != 0 {
			t.Errorf("%s gives %v, and the plan %+v", op.name, err, plan)
		}
	}
}

func BenchmarkPlansOn32Devices(b *testing.B) {
	mesh := lineOf(32)
	small, large := evenly(mesh, 0, 1024, 1024), evenly(mesh, 0, 1<<16, 1<<16)
	for name, plan := range map[string]func() *Plan{
		"all to all, 8 MiB":  func() *Plan { return planOf(ops.ShardOp, ops.Attrs{"axes": []int64{1}}, small) },
		"all to all, 32 GiB": func() *Plan { return planOf(ops.ShardOp, ops.Attrs{"axes": []int64{1}}, large) },
		"all gather":         func() *Plan { return planOf(ops.ShardOp, ops.Attrs{"axes": []int64{Whole}}, small) },
		"shift":              func() *Plan { return planOf("Roll", nil, large, plain(ints(1)), plain(ints(0))) },
		"flatten columns":    func() *Plan { return planOf("Reshape", nil, evenly(mesh, 1, 1001, 1001), plain(ints(-1))) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(len(plan().Steps)), "steps")
			}
		})
	}
}
