package stock

import (
	"github.com/tensorwire/tensorwire/core/graph"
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
