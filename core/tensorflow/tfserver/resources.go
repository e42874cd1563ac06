package tfserver

import (
	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// TensorFlow's name for the C++ type of a variable, and its hash.
const (
	variableType     = "N10tensorflow3VarE"
	variableTypeHash = 17454915466513971685
)

// foreignResource is the object of a handle whose resource another task has. It can only be passed on.
type foreignResource struct {
	handle *tfpb.ResourceHandleProto
	device device.Name
}

func (s *session) decodeResource(handle *tfpb.ResourceHandleProto) (*tensor.Tensor, error) {
	on, err := parseFull(handle.GetDevice())
	if err != nil {
		return nil, status.Prefixf(err, "a resource's handle")
	}
	if !s.cluster.Load().isHome(on) {
		return tensor.NewObject(tensor.Resource, nil, &foreignResource{handle, on}, nil), nil
	}
	found := s.variables.Find(variable.Address{Device: on.String(), Container: handle.GetContainer(), Name: handle.GetName()})
	if found == nil {
		return nil, status.Errorf(status.FailedPrecondition, "%v has no variable %.200q; it may have been deleted", on, handle.GetName())
	}
	return found, nil
}

func encodeResource(t *tensor.Tensor) (*tfpb.ResourceHandleProto, error) {
	switch object := t.Object().(type) {
	case *foreignResource:
		return object.handle, nil
	case *variable.Variable:
		if address, listed := object.Address(); listed {
			spec := object.Describe()
			return &tfpb.ResourceHandleProto{
				Device: address.Device, Container: address.Container, Name: address.Name,
				HashCode: variableTypeHash, MaybeTypeName: variableType,
				DtypesAndShapes: []*tfpb.ResourceHandleProto_DtypeAndShape{
					{Dtype: tfpb.DataType(spec.DType), Shape: tfcodec.EncodeShape(spec.Shape)},
				},
			}, nil
		}
	}
	return nil, status.Invalidf("this variable's handle cannot leave its worker")
}
