package shard

import (
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// withParameters is an example whose inputs after the first are never on the mesh.
func withParameters(op string, attrs ops.Attrs, x *tensor.Tensor, parameters ...*tensor.Tensor) example {
	return example{op: op, attrs: attrs, in: append(operands(x), parameters...), plain: ops.Labels(len(parameters) + 1)[1:]}
}

func TestReshapes(t *testing.T) {
	for _, shape := range [][]int64{{-1}, {12, 5}, {4, 15}, {5, 3, 4}, {2, -1}, {1, 4, 1, 3, 5, 1}, {2, 2, 15}, {10, 6}, {7, -1}} {
		check(t, withParameters("Reshape", nil, floats(4, 3, 5), ints(shape...)), withParameters("Reshape", nil, floats(60), ints(shape...)))
	}
	check(t,
		withParameters("Reshape", nil, floats(13, 5), ints(-1)),
		withParameters("Reshape", nil, floats(2, 14, 3), ints(2, 2, 21)),
		withParameters("Reshape", nil, floats(0, 3), ints(3, 0, 2)),
		withParameters("Reshape", nil, floats(1, 1), ints()),
		withParameters("Reshape", nil, floats(1, 1), ints(1)),
		withParameters("Reshape", nil, floats(2, 2, 2, 2, 2, 2, 2, 2), ints(2, 1, 128)),
		withParameters("ExpandDims", nil, floats(4, 3), integer(0)),
		withParameters("ExpandDims", nil, floats(4, 1), integer(-1)),
		withParameters("Squeeze", nil, floats(1, 3, 1, 4)),
		withParameters("Squeeze", ops.Attrs{"squeeze_dims": []int64{0, -2}}, floats(1, 3, 1, 4)),
		withParameters("Squeeze", ops.Attrs{"squeeze_dims": []int64{0}}, floats(3, 1)),
		withParameters("Snapshot", nil, floats(3, 2)),
		withParameters("Transpose", nil, floats(4, 3, 5), ints(2, 0, -2)),
		withParameters("ConjugateTranspose", nil, cast(floats(4, 1), tensor.Complex128), ints(1, 0)),
		withParameters("Bitcast", ops.Attrs{"type": tensor.Int32}, floats(4, 3)),
		withParameters("Bitcast", ops.Attrs{"type": tensor.Int64}, cast(floats(4, 2), tensor.Int32)),
	)
}

func TestBroadcasts(t *testing.T) {
	check(t,
		withParameters("BroadcastTo", nil, floats(4, 1), ints(2, 4, 5)),
		withParameters("BroadcastTo", nil, floats(4), ints(40, 4)),
		withParameters("BroadcastTo", nil, floats(4, 3), ints(4, 3)),
		withParameters("BroadcastTo", nil, floats(1, 3), ints(0, 3)),
		withParameters("BroadcastTo", nil, floats(), ints(1, 5)),
		withParameters("BroadcastTo", nil, floats(3), ints(2, 4)),
	)
}
