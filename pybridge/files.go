package pybridge

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/files"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// ParseHeader reads the header of a .npy or safetensors file of that size from its first bytes, or says how many it needs.
func ParseHeader(start []byte, size int64) (_ files.Header, err error) {
	defer guard(&err)
	return files.ParseStart(start, size)
}

// ReadArray is an array of a listing, of which each host of a mesh has read a piece.
type ReadArray struct {
	DType  tensor.DType
	Pieces []int64
	// Axes is as SplitAxes gives it.
	Axes []int
	// Rows has a start, a step and a count for each piece, and Sums its checksum.
	Rows, Sums []int64
}

// AssembleRead makes arrays on a mesh of what TwReadFile gave for a listing. A piece that is lost is read again.
func AssembleRead(mesh int64, path, listing []byte, arrays []ReadArray, site int64) (_ []int64, err error) {
	defer guard(&err)
	path, listing = slices.Clone(path), slices.Clone(listing)
	var assembled []*eager.Handle
	for i, array := range arrays {
		h, err := assemble(mesh, array.Pieces, array.Axes, site, rereading(path, listing, i, array))
		if err != nil {
			eager.ReleaseAll(assembled)
			return nil, err
		}
		assembled = append(assembled, h)
	}
	return storeAll(assembled), nil
}

func rereading(path, listing []byte, index int, array ReadArray) eager.Origin {
	return func(caller eager.Caller, position int, on *eager.Device) (_ *eager.Handle, err error) {
		defer status.Recover(&err)
		op := status.Must(ops.Bind("TwReadFile", ops.Attrs{
			"dtypes": []tensor.DType{array.DType}, "first": int64(index), "expected": array.Sums[position : position+1],
		}))
		vector := func(dtype tensor.DType, data []byte) *tensor.Tensor {
			return status.Must(tensor.FromBytes(dtype, tensor.Shape{len(data) / dtype.Size()}, data))
		}
		inputs := lists.Map([]*tensor.Tensor{
			vector(tensor.Uint8, path), vector(tensor.Uint8, nil), vector(tensor.Uint8, listing),
			vector(tensor.Int64, tensor.BytesOf(array.Rows[3*position:][:3])),
		}, client.Local)
		defer eager.ReleaseAll(inputs)
		return status.Must(client.Execute(&eager.Request{Caller: caller, Op: op, Inputs: inputs, Device: on}, nil))[0], nil
	}
}
