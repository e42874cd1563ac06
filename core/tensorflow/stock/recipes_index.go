package stock

import (
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// fromEnd resolves the negative indices that are in range, and leaves the others for the op to refuse.
func fromEnd(b sketch, indices, sizes graph.Value) graph.Value {
	wide, zero := b.cast(indices, tensor.Int64), b.int(0)
	moved := b.op("AddV2", wide, b.cast(sizes, tensor.Int64))
	wide = b.where(b.op("LogicalAnd", b.op("Less", wide, zero), b.op("GreaterEqual", moved, zero)), moved, wide)
	return b.cast(wide, indices.Spec().DType)
}

// fromEnds is fromEnd for indices whose last axis runs over the first axes of a shape.
func fromEnds(b sketch, indices, shape graph.Value) graph.Value {
	zero := b.int(0)
	depth := b.op("GatherV2", b.shape(indices), b.int(int64(len(indices.Spec().Shape)-1)), zero)
	return fromEnd(b, indices, b.op("GatherV2", shape, b.op("Range", zero, depth, b.int(1)), zero))
}

func gather(b sketch, in []graph.Value) graph.Value {
	axis := fromEnd(b, in[2], b.int(int64(len(in[0].Spec().Shape))))
	return b.itself(in[0], fromEnd(b, in[1], b.op("GatherV2", b.shape(in[0]), axis, b.int(0))), in[2])
}

func gatherNd(b sketch, in []graph.Value) graph.Value {
	return b.itself(in[0], fromEnds(b, in[1], b.shape(in[0])))
}

// listed adds a first axis, since TensorFlow scatters no lone element.
func listed(b sketch, x graph.Value) graph.Value { return b.op("ExpandDims", x, b.int(0)) }

func scatter(b sketch, in []graph.Value) graph.Value {
	return b.itself(in[0], listed(b, fromEnds(b, in[1], b.shape(in[0]))), listed(b, in[2]))
}

func scatterNd(b sketch, in []graph.Value) graph.Value {
	return b.itself(listed(b, fromEnds(b, in[0], in[2])), listed(b, in[1]), in[2])
}

func flat(b sketch, x graph.Value) graph.Value { return b.op("Reshape", x, b.ints(-1)) }

// unravelled adds a last axis with the coordinates of row-major positions in a shape.
func unravelled(b sketch, positions, shape graph.Value) graph.Value {
	sizes := b.op("Maximum", shape, b.int(1))
	steps := b.all("Cumprod", ops.Attrs{"exclusive": true, "reverse": true}, sizes, b.int(0))[0]
	return b.op("FloorMod", b.op("FloorDiv", b.op("ExpandDims", positions, b.int(-1)), steps), sizes)
}

// windowPositions returns where each element of a window lies, given its offset, shape and strides.
func windowPositions(b sketch, window []graph.Value) graph.Value {
	offset, shape, strides := window[0], window[1], window[2]
	numbers := b.op("Range", b.int(0), b.op("Prod", shape, b.int(0)), b.int(1))
	distances := b.op("Sum", b.op("Mul", unravelled(b, numbers, shape), strides), b.int(-1))
	return b.op("Reshape", b.op("AddV2", distances, offset), shape)
}

func windowGather(b sketch, in []graph.Value) graph.Value {
	return b.op("GatherV2", flat(b, in[0]), windowPositions(b, in[1:4]), b.int(0))
}

func windowScatter(b sketch, in []graph.Value) graph.Value {
	// Axes of size 1 in front of the shape let the value have such axes too.
	ones := b.op("Fill", b.ints(int64(len(in[4].Spec().Shape))), b.int(1))
	value := b.op("BroadcastTo", in[4], b.op("ConcatV2", ones, in[2], b.int(0)))
	positions := b.op("Reshape", windowPositions(b, in[1:4]), b.ints(-1, 1))
	return b.op("Reshape", b.op("TensorScatterUpdate", flat(b, in[0]), positions, flat(b, value)), b.shape(in[0]))
}

func windowCoordinates(b sketch, in []graph.Value) graph.Value {
	return unravelled(b, b.op("GatherNd", windowPositions(b, in[1:4]), fromEnds(b, in[0], in[2])), in[4])
}
