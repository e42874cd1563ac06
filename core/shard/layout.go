// Package shard turns an op on arrays that are spread over a mesh into ops on
// their pieces and copies between devices. It is pure: Make gives a Plan, which
// the eager context issues, or a pass writes into a graph.
//
// A rule deals with one axis of the mesh, as a line of places. The ops that it
// issues at one of those are planned in turn along the mesh's remaining axes.
package shard

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Whole is the Axis of an array of which each place has all.
const Whole = ops.Whole

// Mesh is a grid of devices, which are known by number. With no axes it is one device.
type Mesh struct {
	// Devices is in row-major order.
	Devices []int
	Shape   []int
	// MinSplitBytes is the size from which a new array is split.
	MinSplitBytes int
}

// Layout says how an array lies on a mesh. It is immutable.
type Layout struct {
	// Spec describes the whole, and has no Value.
	ops.Spec
	// Axis is the array's axis that the mesh's first axis splits, or Whole.
	Axis int
	// Pieces has a layout for each position along that axis of the mesh, and is nil on one device.
	Pieces []*Layout

	cut *cut
}

// cut is shared by the arrays that are split at the same points, where those depend on data.
type cut struct{ _ byte }

// dims gives the sizes of a value, or of what a variable holds.
func dims(spec ops.Spec) tensor.Shape {
	if spec.Holds != nil {
		return spec.Holds.Shape
	}
	return spec.Shape
}

// joinedSpec describes the value that pieces make up along an axis.
func joinedSpec(axis int, pieces []ops.Spec) ops.Spec {
	spec := pieces[0]
	spec.Value = nil
	if spec.Holds != nil {
		held := joinedSpec(axis, lists.Map(pieces, func(piece ops.Spec) ops.Spec { return *piece.Holds }))
		spec.Holds = &held
		return spec
	}
	for _, piece := range pieces[1:] {
		before := spec.Shape
		if spec.Shape = merged(before, piece.Shape); axis != Whole {
			if spec.Shape[axis] = before[axis] + piece.Shape[axis]; min(before[axis], piece.Shape[axis]) < 0 {
				spec.Shape[axis] = tensor.Unknown
			}
		}
	}
	return spec
}

// merged returns a new shape: a, with b's sizes for those that it does not know.
func merged(a, b tensor.Shape) tensor.Shape {
	if !a.HasRank() {
		return slices.Clone(b)
	}
	shape := slices.Clone(a)
	for i, n := range a {
		if n == tensor.Unknown && len(a) == len(b) && b.HasRank() {
			shape[i] = b[i]
		}
	}
	return shape
}

// Joined returns the layout of pieces that lie along the first axis of a mesh.
func Joined(axis int, pieces []*Layout) *Layout {
	specs := lists.Map(pieces, func(piece *Layout) ops.Spec { return piece.Spec })
	return &Layout{Spec: joinedSpec(axis, specs), Axis: axis, Pieces: pieces, cut: new(cut)}
}

// Leaves describes what each device has, in the mesh's order.
func (l *Layout) Leaves() []ops.Spec {
	if l.Pieces == nil {
		return []ops.Spec{l.Spec}
	}
	return slices.Concat(lists.Map(l.Pieces, (*Layout).Leaves)...)
}

// SplitAnywhere reports whether any axis of the mesh splits the array.
func (l *Layout) SplitAnywhere() bool {
	return l.Axis != Whole || slices.ContainsFunc(l.Pieces, (*Layout).SplitAnywhere)
}

// Known reports whether the sizes of all the pieces are.
func (l *Layout) Known() bool {
	return dims(l.Spec).Known() && !slices.ContainsFunc(l.Pieces, func(piece *Layout) bool { return !piece.Known() })
}

// WithLeaves returns the layout whose devices have these in place of Leaves.
func (l *Layout) WithLeaves(leaves []ops.Spec) *Layout {
	if l.Pieces == nil {
		leaf := leaves[0]
		leaf.Value = nil
		return &Layout{Spec: leaf, Axis: Whole}
	}
	pieces, each := make([]*Layout, len(l.Pieces)), len(leaves)/len(l.Pieces)
	for i, piece := range l.Pieces {
		pieces[i] = piece.WithLeaves(leaves[i*each:][:each])
	}
	whole := Joined(l.Axis, pieces)
	whole.Shape, whole.cut = merged(whole.Shape, l.Shape), l.cut
	return whole
}

// Axes gives for each axis of the mesh the array's axis that it splits, or Whole.
func (l *Layout) Axes() (axes []int) {
	for ; l.Pieces != nil; l = l.Pieces[0] {
		axes = append(axes, l.Axis)
	}
	return axes
}

// Twins gives for each device the first one that has the same elements.
func (l *Layout) Twins() []int {
	twins := make([]int, len(l.Leaves()))
	if !l.SplitAnywhere() {
		return twins
	}
	if !l.Known() {
		return ops.Labels(len(twins))
	}
	first := map[string]int{}
	for i, box := range l.boxKeys(make([]int, len(dims(l.Spec)))) {
		if _, seen := first[box]; !seen {
			first[box] = i
		}
		twins[i] = first[box]
	}
	return twins
}

// boxKeys names the box that each device has of a layout that starts at origin.
func (l *Layout) boxKeys(origin []int) (keys []string) {
	if l.Pieces == nil {
		return []string{fmt.Sprint(origin, []int(dims(l.Spec)))}
	}
	origin = slices.Clone(origin)
	for _, piece := range l.Pieces {
		if keys = append(keys, piece.boxKeys(origin)...); l.Axis != Whole {
			origin[l.Axis] += dims(piece.Spec)[l.Axis]
		}
	}
	return keys
}

// AppendKey appends bytes that are the same only for equal layouts of known sizes on one mesh.
func (l *Layout) AppendKey(key []byte) []byte {
	if l.Pieces == nil {
		return AppendSpecKey(key, l.Spec)
	}
	key = append(key, byte(l.Axis))
	for _, piece := range l.Pieces {
		key = piece.AppendKey(key)
	}
	return key
}

// AppendSpecKey appends all that a plan may know of a value that is not on a mesh.
func AppendSpecKey(key []byte, spec ops.Spec) []byte {
	if spec.Holds != nil {
		return AppendSpecKey(append(key, byte(spec.DType)), *spec.Holds)
	}
	key = append(key, byte(spec.DType), byte(len(spec.Shape)))
	for _, n := range spec.Shape {
		key = binary.AppendVarint(key, int64(n))
	}
	if spec.Value == nil || !IsParameter(spec) {
		return append(key, 0)
	}
	return append(append(key, 1), spec.Value.Bytes()...)
}

// IsParameter reports whether a value is of the kind that holds axes, sizes or bounds.
// A plan sees no other values, and so serves for any of them.
func IsParameter(spec ops.Spec) bool {
	return tensor.Indices.Has(spec.DType) && len(spec.Shape) <= 2 && spec.Shape.Known() && spec.Shape.Size() <= 2*tensor.MaxRank
}

// Even returns the bounds that split size into n parts, of which the first are the larger by one.
func Even(size, n int) []int {
	bounds := make([]int, n+1)
	for i := range bounds {
		bounds[i] = size/n*i + min(i, size%n)
	}
	return bounds
}
