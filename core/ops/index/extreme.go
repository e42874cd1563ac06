package index

import (
	"cmp"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TwScatterMax and TwScatterMin keep the extreme of an element and its updates.
// Unlike TensorFlow's TensorScatterMax, they promise that a NaN wins.
func init() {
	types := map[string]tensor.DTypeSet{"T": tensor.Reals&^tensor.Halves | tensor.Bools, "Tindices": tensor.Indices}
	for name, greatest := range map[string]bool{"TwScatterMax": true, "TwScatterMin": false} {
		ops.Register(ops.Def{
			Name: name, Inputs: "tensor:T, indices:Tindices, updates:T", Outputs: "output:T", Types: types,
			Shape: updateShape, Axes: updateAxes,
			Kernel: func(c *ops.Call) error {
				out, err := writableInput(c)
				if err != nil {
					return err
				}
				l, _, _ := coordinates(out.Shape(), c.In[1])
				return scatter(out, c.Args[2], l.count, l.resolve, extremeWriters[out.DType()](greatest))
			},
		})
	}
}

var extremeWriters = [...]func(greatest bool) rowWriter{
	tensor.Bool: extremeRows[uint8], tensor.Float32: extremeRows[float32], tensor.Float64: extremeRows[float64],
	tensor.Int8: extremeRows[int8], tensor.Int16: extremeRows[int16], tensor.Int32: extremeRows[int32], tensor.Int64: extremeRows[int64],
	tensor.Uint8: extremeRows[uint8], tensor.Uint16: extremeRows[uint16], tensor.Uint32: extremeRows[uint32], tensor.Uint64: extremeRows[uint64],
}

func extremeRows[T cmp.Ordered](greatest bool) rowWriter {
	return func(dst, src []byte, rows []int, width int) {
		held, updates := as[T](dst), as[T](src)
		width /= int(unsafe.Sizeof(*new(T)))
		for i, row := range rows {
			kept := held[row*width:][:width]
			for j, update := range updates[i*width:][:width] {
				if greatest {
					kept[j] = max(kept[j], update)
				} else {
					kept[j] = min(kept[j], update)
				}
			}
		}
	}
}
