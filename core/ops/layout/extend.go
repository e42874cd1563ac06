package layout

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	for _, def := range []ops.Def{
		{Name: "BroadcastTo", Inputs: "input:T, shape:Tidx", Outputs: "output:T", Shape: broadcastToShape, Kernel: broadcastTo},
		{Name: "Tile", Inputs: "input:T, multiples:Tmultiples", Outputs: "output:T", Shape: tileShape, Kernel: tile},
		{Name: "Pad", Inputs: "input:T, paddings:Tpaddings", Outputs: "output:T", Shape: padShape, Kernel: pad},
		{Name: "PadV2", Inputs: "input:T, paddings:Tpaddings, constant_values:T", Outputs: "output:T", Shape: padShape, Kernel: pad},
		{
			Name: "MatrixBandPart", Inputs: "input:T, num_lower:Tindex, num_upper:Tindex", Outputs: "band:T",
			Shape: bandShape, Kernel: band, Axes: func(c *ops.Call) *ops.Axes { return ops.Along(c, -2, -1) },
		},
	} {
		def.Types = indexTypes
		ops.Register(def)
	}
}

func broadcastToShape(c *ops.Call) error {
	shape, err := arg.Shape(c.In[1], "shape")
	if err != nil {
		return err
	}
	if err := arg.CheckBroadcast(c.In[0].Shape, shape); err != nil {
		return err
	}
	c.Out[0].Shape, err = tensor.Broadcast(shape, c.In[0].Shape)
	return err
}

func broadcastTo(c *ops.Call) (err error) {
	shape := c.Out[0].Shape
	c.Results[0], err = strided.Extract(strided.Broadcast(c.Args[0], len(shape)), shape)
	return err
}

func tileShape(c *ops.Call) error {
	shape := c.In[0].Shape
	multiples, _, err := arg.PerAxis(c.In[1], "multiples", len(shape))
	tiled := tensor.UnknownDims(len(shape))
	for i, times := range multiples {
		switch n := shape[i]; {
		case times < 0:
			return status.Invalidf("cannot repeat an axis %d times", times)
		case n > 0 && times > arg.MaxSize/n:
			return status.Errorf(status.ResourceExhausted, "shape %v repeated %v times is too large", shape, tensor.Tuple(multiples))
		case n != tensor.Unknown:
			tiled[i] = n * times
		}
	}
	c.Out[0].Shape = tiled
	return err
}

// tile puts an axis of stride 0 before each of the input's.
func tile(c *ops.Call) error {
	if c.Out[0].Shape.Equal(c.In[0].Shape) {
		return view(c)
	}
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	var shape tensor.Shape
	src := strided.Window{Tensor: c.Args[0]}
	for i, stride := range strided.Strides(c.In[0].Shape) {
		shape = append(shape, arg.At(c.Args[1], i), c.In[0].Shape[i])
		src.Strides = append(src.Strides, 0, stride)
	}
	strided.Copy(strided.Window{Tensor: out, Strides: strided.Strides(shape)}, src, shape)
	return nil
}

func padShape(c *ops.Call) error {
	shape := c.In[0].Shape
	if want := (tensor.Shape{len(shape), 2}); !c.In[1].Shape.Compatible(want) {
		return status.Invalidf("paddings must have shape %v, not %v", want, c.In[1].Shape)
	}
	padded := tensor.UnknownDims(len(shape))
	paddings, _ := c.In[1].Ints()
	for i, width := range paddings {
		if width < 0 || width > arg.MaxSize {
			return status.Invalidf("cannot pad by %d", width)
		}
		if n := shape[i/2]; i%2 == 1 && n != tensor.Unknown {
			padded[i/2] = paddings[i-1] + n + width
		}
	}
	c.Out[0].Shape = padded
	if len(c.In) > 2 {
		return arg.CheckScalar(c.In[2], "constant_values")
	}
	return nil
}

func pad(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	background := []byte{0}
	if len(c.Args) > 2 {
		background = c.Args[2].Bytes()
	}
	strided.Fill(out.Bytes(), background)
	dst := strided.Whole(out)
	for i, stride := range dst.Strides {
		dst.Offset += arg.At(c.Args[1], 2*i) * stride
	}
	strided.Copy(dst, strided.Whole(c.Args[0]), c.In[0].Shape)
	return nil
}

func bandShape(c *ops.Call) error {
	if len(c.In[0].Shape) < 2 {
		return status.Invalidf("needs a matrix or a stack of them, not shape %v", c.In[0].Shape)
	}
	c.Out[0].Shape = c.In[0].Shape
	if err := arg.CheckScalar(c.In[1], "num_lower"); err != nil {
		return err
	}
	return arg.CheckScalar(c.In[2], "num_upper")
}

// band keeps so many diagonals below and above the main one; a negative count keeps all.
func band(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	shape, width := out.Shape(), out.DType().Size()
	rows, cols := shape[len(shape)-2], shape[len(shape)-1]
	lower := int(min(uint(arg.At(c.Args[1], 0)), uint(rows)))
	upper := int(min(uint(arg.At(c.Args[2], 0)), uint(cols)))
	rowBytes := cols * width
	parallel.For(out.Size()/cols, strided.GrainBytes/rowBytes, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			dst, src := out.Bytes()[i*rowBytes:][:rowBytes], c.Args[0].Bytes()[i*rowBytes:]
			from, to := min(max(i%rows-lower, 0), cols)*width, min(i%rows+upper+1, cols)*width
			clear(dst[:from])
			copy(dst[from:to], src[from:])
			clear(dst[to:])
		}
	})
	return nil
}
