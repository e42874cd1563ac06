package shard

import (
	"context"
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	_ "github.com/tensorwire/tensorwire/core/ops/all"
	"github.com/tensorwire/tensorwire/core/tensor"
)

var testMeshes = []*Mesh{
	{Devices: []int{1, 2, 3}, Shape: []int{3}},
	{Devices: []int{1, 2, 3, 4}, Shape: []int{2, 2}},
	{Devices: []int{1, 2}, Shape: []int{2}, MinSplitBytes: 1 << 20},
	{Devices: []int{1}, Shape: []int{1}},
}

// example is an op whose plans must give what it gives on one device.
type example struct {
	op    string
	attrs ops.Attrs
	in    []*tensor.Tensor
	// plain lists the inputs that are never on the mesh, such as axes.
	plain []int
	// gathers allows a plan that brings all the inputs to one device.
	gathers bool
	// inPlace also plans the op as a write to its first input.
	inPlace bool
	// tolerance is relative, for floats. The default suits float64.
	tolerance float64
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func apply(name string, attrs ops.Attrs, in ...*tensor.Tensor) *tensor.Tensor {
	return must(ops.Apply(context.Background(), name, attrs, lists.Map(in, (*tensor.Tensor).Retain)...))
}

func ints(ns ...int64) *tensor.Tensor { return tensor.Of(tensor.Shape{len(ns)}, ns...) }

func integer(n int64) *tensor.Tensor { return tensor.Of(nil, n) }

func cast(t *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	return apply("Cast", ops.Attrs{"DstT": dtype}, t)
}

// floats gives float64 elements between -10 and 10, the same for each shape.
func floats(shape ...int) *tensor.Tensor {
	t := must(tensor.New(tensor.Float64, shape))
	rng := rand.New(rand.NewPCG(uint64(t.Size()), uint64(len(shape))))
	for i := range tensor.Data[float64](t) {
		tensor.Data[float64](t)[i] = rng.Float64()*20 - 10
	}
	return t
}

// spread lays t out at random, with uneven and empty pieces. With hidden, the
// sizes along a split axis are unknown, as in a graph after a mask.
func spread(rng *rand.Rand, t *tensor.Tensor, mesh []int, hidden bool, used ...int) (*Layout, []*tensor.Tensor) {
	if len(mesh) == 0 {
		return &Layout{Spec: ops.Spec{DType: t.DType(), Shape: t.Shape()}, Axis: Whole}, []*tensor.Tensor{t}
	}
	axis := rng.IntN(len(t.Shape())+1) - 1
	if len(t.Shape()) > 0 && rng.IntN(2) == 0 {
		axis = 0
	}
	if slices.Contains(used, axis) {
		axis = Whole
	}
	var bounds []int
	if axis != Whole {
		if bounds = Even(t.Shape()[axis], mesh[0]); rng.IntN(2) == 0 {
			for i := 1; i < mesh[0]; i++ {
				bounds[i] = rng.IntN(t.Shape()[axis] + 1)
			}
			slices.Sort(bounds)
		}
	}
	var pieces []*Layout
	var leaves []*tensor.Tensor
	seed := rng.Uint64()
	for i := range mesh[0] {
		part := t
		if axis != Whole {
			begin, size := make([]int64, len(t.Shape())), slices.Repeat([]int64{-1}, len(t.Shape()))
			begin[axis], size[axis] = int64(bounds[i]), int64(bounds[i+1]-bounds[i])
			part = apply("Slice", nil, t, ints(begin...), ints(size...))
		}
		piece, more := spread(rand.New(rand.NewPCG(seed, 0)), part, mesh[1:], false, append(used, axis)...)
		if hidden && axis != Whole {
			piece = piece.hiding(axis)
		}
		pieces, leaves = append(pieces, piece), append(leaves, more...)
	}
	return Joined(axis, pieces), leaves
}

func (l *Layout) hiding(axis int) *Layout {
	twin := *l
	if twin.Shape = resized(l.Shape, axis, tensor.Unknown); l.Pieces != nil {
		twin.Pieces = lists.Map(l.Pieces, func(piece *Layout) *Layout { return piece.hiding(axis) })
	}
	return &twin
}

// run does a plan's steps in this process, and returns each result's pieces. A
// step fails unless each of its inputs is on its device or outside.
func run(plan *Plan, inputs []*tensor.Tensor, devices []int) (results [][]*tensor.Tensor, err error) {
	values, where := make([]*tensor.Tensor, plan.Values), make([]int, plan.Values)
	copy(values, inputs)
	copy(where, devices)
	for id, t := range plan.Constants {
		values[id] = t
	}
	do := func(s Step) ([]*tensor.Tensor, error) {
		in := lists.Map(s.In, func(id int) *tensor.Tensor { return values[id].Retain() })
		if s.Op == nil {
			return in, nil
		}
		for _, id := range s.In {
			if where[id] != 0 && where[id] != s.Device {
				panic(fmt.Sprintf("%s on device %d takes a value from %d", s.Op.Name, s.Device, where[id]))
			}
		}
		return s.Op.Apply(context.Background(), in...)
	}
	for _, s := range plan.Steps {
		out, err := do(s)
		if err != nil {
			return nil, err
		}
		for i, id := range s.Out {
			values[id], where[id] = out[i], max(s.Device, 0)
		}
		for _, id := range s.Last {
			values[id] = nil
		}
	}
	if plan.Writes != nil {
		pieces, err := lists.TryMap(plan.Writes, do)
		return [][]*tensor.Tensor{slices.Concat(pieces...)}, err
	}
	for _, result := range plan.Results {
		results = append(results, lists.Map(result.Values, func(id int) *tensor.Tensor { return values[id] }))
	}
	return results, nil
}

// assemble joins the pieces of an array, and checks them against its layout and each other.
func assemble(l *Layout, leaves []*tensor.Tensor) (whole *tensor.Tensor, err error) {
	if whole = leaves[0]; l.Pieces != nil {
		var parts []*tensor.Tensor
		for i, group := range slices.Collect(slices.Chunk(leaves, len(leaves)/len(l.Pieces))) {
			if whole, err = assemble(l.Pieces[i], group); err != nil {
				return nil, err
			}
			if parts = append(parts, whole); l.Axis == Whole && differ(whole, parts[0], 1e-12) != nil {
				return nil, fmt.Errorf("replica %d differs", i)
			}
		}
		if l.Axis != Whole && len(parts) > 1 {
			whole = apply("ConcatV2", nil, append(parts, integer(int64(l.Axis)))...)
		}
	}
	if whole.DType() != l.DType || !whole.Shape().Compatible(l.Shape) {
		return nil, fmt.Errorf("a piece is %v %v, where its layout says %v %v", whole.DType(), whole.Shape(), l.DType, l.Shape)
	}
	return whole, nil
}

func differ(got, want *tensor.Tensor, tolerance float64) error {
	if got.DType() != want.DType() || !got.Shape().Equal(want.Shape()) {
		return fmt.Errorf("got %v %v, want %v %v", got.DType(), got.Shape(), want.DType(), want.Shape())
	}
	if slices.Equal(got.Bytes(), want.Bytes()) {
		return nil
	}
	a, b := tensor.Data[complex128](cast(got, tensor.Complex128)), tensor.Data[complex128](cast(want, tensor.Complex128))
	near := func(x, y complex128) bool {
		return x == y || cmplx.IsNaN(x) && cmplx.IsNaN(y) || cmplx.Abs(x-y) <= tolerance*math.Max(cmplx.Abs(y), 1)
	}
	if !tensor.Inexact.Has(got.DType()) || !slices.EqualFunc(a, b, near) {
		return fmt.Errorf("got %v, want %v", a, b)
	}
	return nil
}

// trial is an example with its inputs laid out one way.
type trial struct {
	Request
	values  []*tensor.Tensor
	devices []int
}

func (e example) trial(rng *rand.Rand, mesh *Mesh, inPlace, hidden bool) trial {
	r := trial{Request: Request{Op: must(ops.Bind(e.op, e.attrs)), Mesh: mesh, InPlace: inPlace}}
	for i, t := range e.in {
		if slices.Contains(e.plain, i) || rng.IntN(5) == 0 && (i > 0 || !inPlace) {
			r.Inputs, r.values, r.devices = append(r.Inputs, Input{Spec: ops.SpecOf(t)}), append(r.values, t), append(r.devices, 0)
			continue
		}
		layout, leaves := spread(rng, t, mesh.Shape, hidden && i == 0)
		r.Inputs, r.values = append(r.Inputs, Input{Mesh: mesh, Layout: layout}), append(r.values, leaves...)
		r.devices = append(r.devices, mesh.Devices...)
	}
	return r
}

// results plans and runs the trial, and returns its whole results.
func (r trial) results() (plan *Plan, wholes []*tensor.Tensor, err error) {
	if plan, err = Make(r.Request); err != nil {
		return nil, nil, err
	}
	results, err := run(plan, r.values, r.devices)
	for i := 0; err == nil && i < len(results); i++ {
		wholes = append(wholes, nil)
		wholes[i], err = assemble(plan.Results[i].Layout, results[i])
	}
	return plan, wholes, err
}

// check tries each example in many layouts on each mesh. One that fails on one device must fail on a mesh.
func check(t *testing.T, examples ...example) {
	t.Helper()
	for n, e := range examples {
		want, failure := ops.ApplyAll(context.Background(), e.op, e.attrs, lists.Map(e.in, (*tensor.Tensor).Retain)...)
		for seed := range 48 {
			mesh, inPlace, hidden := testMeshes[seed%8%5%4], e.inPlace && seed%3 == 1, seed%6 == 5
			r := e.trial(rand.New(rand.NewPCG(uint64(seed), uint64(n))), mesh, inPlace, hidden)
			plan, got, err := r.results()
			switch {
			case failure != nil && err == nil:
				err = fmt.Errorf("it succeeds, where one device gives: %w", failure)
			case failure != nil:
				err = nil
			case err == nil && plan.Gathers > 0 && !e.gathers && !hidden:
				err = fmt.Errorf("it gathers %d bytes", plan.Gathers)
			}
			for i := 0; err == nil && failure == nil && i < len(want); i++ {
				err = differ(got[i], want[i], max(e.tolerance, 1e-9))
			}
			if err != nil {
				layouts := lists.Map(r.Inputs, func(in Input) string {
					if in.Layout == nil {
						return fmt.Sprint("plain ", in.Spec.Shape)
					}
					return fmt.Sprint(in.Layout.Axes(), lists.Map(in.Layout.Leaves(), func(s ops.Spec) tensor.Shape { return s.Shape }))
				})
				t.Errorf("example %d, %s on mesh %v, in place %v, inputs %q: %v", n, e.op, mesh.Shape, inPlace, layouts, err)
				break
			}
		}
	}
}
