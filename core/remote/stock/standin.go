package stock

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// standIn returns nil for an op that TensorFlow has.
func standIn(op *ops.Op, _ []ops.Spec) (*tfpb.FunctionDef, error) {
	if name := op.Name; len(name) > 2 && name[:2] == "Tw" && 'A' <= name[2] && name[2] <= 'Z' {
		return nil, status.Errorf(status.Unimplemented, "a stock TensorFlow worker does not have this op of Tensorwire's")
	}
	return nil, nil
}
