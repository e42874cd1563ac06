package index

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	numbers := map[string]tensor.DTypeSet{"T": tensor.Numbers, "Tindices": tensor.Indices, "Tnumsegments": tensor.Indices}
	const update = "tensor:T, indices:Tindices, updates:T"
	for _, def := range []ops.Def{
		{Name: "TensorScatterUpdate", Inputs: update, Types: indexTypes, Shape: updateShape, Kernel: scatterUpdate, Axes: updateAxes},
		{Name: "TensorScatterAdd", Inputs: update, Types: numbers, Shape: updateShape, Kernel: scatterAdd, Axes: updateAxes},
		{Name: "ScatterNd", Inputs: "indices:Tindices, updates:T, shape:Tindices", Types: numbers, Shape: scatterNdShape, Kernel: scatterNd},
		{
			Name: "UnsortedSegmentSum", Inputs: "data:T, segment_ids:Tindices, num_segments:Tnumsegments",
			Types: numbers, Shape: segmentSumShape, Kernel: segmentSum, Axes: segmentSumAxes,
		},
	} {
		def.Outputs = "output:T"
		ops.Register(def)
	}
	ops.Register(ops.Def{
		Name: "DynamicStitch", Inputs: "indices:N*int32, data:N*T", Outputs: "merged:T", Shape: stitchShape, Kernel: stitch,
	})
}

func scatterShape(c *ops.Call, shape tensor.Shape, indices, updates ops.Spec) error {
	c.Out[0].Shape = shape
	l, picked, err := coordinates(shape, indices)
	switch {
	case err != nil:
		return err
	case !picked.Compatible(updates.Shape):
		return status.Invalidf("the indices pick shape %v but the updates have shape %v", picked, updates.Shape)
	}
	return l.check()
}

func updateShape(c *ops.Call) error { return scatterShape(c, c.In[0].Shape, c.In[1], c.In[2]) }

func scatterNdShape(c *ops.Call) error {
	shape, err := arg.Shape(c.In[2], "shape")
	if err != nil {
		return err
	}
	return scatterShape(c, shape, c.In[0], c.In[1])
}

// rowWriter stores or adds src's rows, each width bytes long, at the listed rows of dst.
type rowWriter func(dst, src []byte, rows []int, width int)

// rowSource gives the row numbers of the updates from number first on.
type rowSource func(rows []int, first int) error

// scatter works through count updates in order, so the last of equal indices
// wins and sums do not depend on threads.
func scatter(out, updates *tensor.Tensor, count int, resolve rowSource, write rowWriter) error {
	if updates.Size() == 0 {
		return nil
	}
	width, room := len(updates.Bytes())/count, make([]int, min(count, batch))
	for first := 0; first < count; first += batch {
		rows := room[:min(batch, count-first)]
		if err := resolve(rows, first); err != nil {
			return err
		}
		write(out.Bytes(), updates.Bytes()[first*width:], rows, width)
	}
	return nil
}

func scatterUpdate(c *ops.Call) error {
	out, err := writableInput(c)
	if err != nil {
		return err
	}
	l, _, _ := coordinates(out.Shape(), c.In[1])
	return scatter(out, c.Args[2], l.count, l.resolve, writeRows)
}

func scatterAdd(c *ops.Call) error {
	out, err := writableInput(c)
	if err != nil {
		return err
	}
	l, _, _ := coordinates(out.Shape(), c.In[1])
	return accumulate(out, c.Args[2], l.count, l.resolve)
}

func zeroOutput(c *ops.Call) (*tensor.Tensor, error) {
	out, err := c.Alloc(0)
	if err == nil {
		strided.Fill(out.Bytes(), []byte{0})
	}
	return out, err
}

func scatterNd(c *ops.Call) error {
	out, err := zeroOutput(c)
	if err != nil {
		return err
	}
	l, _, _ := coordinates(out.Shape(), c.In[0])
	return accumulate(out, c.Args[1], l.count, l.resolve)
}

// rowShape returns data's axes after those that it shares with indices.
func rowShape(data, indices tensor.Shape) (tensor.Shape, error) {
	if len(indices) > len(data) || !indices.Compatible(data[:len(indices)]) {
		return nil, status.Invalidf("the data's shape %v does not start with the indices' shape %v", data, indices)
	}
	return data[len(indices):], nil
}

func segmentSumShape(c *ops.Call) error {
	row, err := rowShape(c.In[0].Shape, c.In[1].Shape)
	if err != nil {
		return err
	}
	segments, known, err := arg.Int(c.In[2], "num_segments")
	if segments < 0 {
		return status.Invalidf("num_segments cannot be %d", segments)
	}
	if !known {
		segments = tensor.Unknown
	}
	c.Out[0].Shape = slices.Concat(tensor.Shape{segments}, row)
	return err
}

// segmentSum drops the rows whose segment is negative, as TensorFlow does.
func segmentSum(c *ops.Call) error {
	out, err := zeroOutput(c)
	if err != nil {
		return err
	}
	ids, segments := c.Args[1], out.Shape()[0]
	return accumulate(out, c.Args[0], ids.Size(), func(rows []int, first int) error {
		if ids.DType() == tensor.Int32 {
			return readSegments(rows, tensor.Data[int32](ids)[first:], segments)
		}
		return readSegments(rows, tensor.Data[int64](ids)[first:], segments)
	})
}

func readSegments[I int32 | int64](rows []int, ids []I, segments int) error {
	for i, id := range ids[:len(rows)] {
		if rows[i] = int(id); int(id) >= segments {
			return OutOfRange(int(id), 0, segments)
		}
	}
	return nil
}

func stitchShape(c *ops.Call) error {
	n := len(c.In) / 2
	if n == 0 {
		return status.Invalidf("needs at least one tensor")
	}
	common, rows, known := tensor.UnknownRank, 0, true
	for i, indices := range c.In[:n] {
		row, err := rowShape(c.In[n+i].Shape, indices.Shape)
		if err != nil {
			return err
		}
		merged, ok := arg.Merge(common, row)
		if !ok {
			return status.Invalidf("cannot stitch rows of shapes %v and %v", common, row)
		}
		if common = merged; indices.Value == nil {
			known = false
			continue
		}
		for _, index := range tensor.Data[int32](indices.Value) {
			if index < 0 {
				return status.Errorf(status.OutOfRange, "index %d is negative", index)
			}
			rows = max(rows, int(index)+1)
		}
	}
	if !known {
		rows = tensor.Unknown
	}
	c.Out[0].Shape = slices.Concat(tensor.Shape{rows}, common)
	return nil
}

func stitch(c *ops.Call) error {
	out, err := zeroOutput(c)
	for i, n := 0, len(c.Args)/2; err == nil && i < n; i++ {
		l := lookup{c.Args[i], out.Shape()[:1], 0, c.Args[i].Size()}
		err = scatter(out, c.Args[n+i], l.count, l.resolve, writeRows)
	}
	return err
}
