package layout

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	for _, def := range []ops.Def{
		{Name: "Transpose", Inputs: "x:T, perm:Tperm", Outputs: "y:T", Shape: transposeShape, Kernel: transpose, Axes: transposeAxes},
		{
			Name: "ConjugateTranspose", Inputs: "x:T, perm:Tperm", Outputs: "y:T",
			Shape: transposeShape, Kernel: conjugateTranspose, Axes: transposeAxes,
		},
		{Name: "ReverseV2", Inputs: "tensor:T, axis:Tidx", Outputs: "output:T", Shape: reverseShape, Kernel: reverse, Axes: alongListed},
		{Name: "Roll", Inputs: "input:T, shift:Tshift, axis:Taxis", Outputs: "output:T", Shape: rollShape, Kernel: roll, Axes: alongListed},
	} {
		def.Types = indexTypes
		ops.Register(def)
	}
	ops.Register(ops.Def{
		Name: "InvertPermutation", Inputs: "x:T", Outputs: "y:T",
		Types: arg.Indices("T"), Shape: invertPermutationShape, Kernel: invertPermutation,
	})
}

// distinctAxes counts axes from the front, in place, and refuses repeats.
func distinctAxes(axes []int, rank int) (err error) {
	var seen uint64
	for i := range axes {
		if axes[i], err = ops.Axis(axes[i], rank); err != nil {
			return err
		}
		if seen>>axes[i]&1 != 0 {
			return status.Invalidf("axis %d is repeated", axes[i])
		}
		seen |= 1 << axes[i]
	}
	return nil
}

// alongListed is the Axes of ops whose last input lists the axes that they work along.
func alongListed(c *ops.Call) *ops.Axes {
	axes, known := c.In[len(c.In)-1].Ints()
	if !known {
		return nil
	}
	return ops.Along(c, axes...)
}

func transposeShape(c *ops.Call) error {
	shape := c.In[0].Shape
	perm, known, err := arg.PerAxis(c.In[1], "the permutation", len(shape))
	if !known {
		c.Out[0].Shape = tensor.UnknownDims(len(shape))
		return err
	}
	if err := distinctAxes(perm, len(shape)); err != nil {
		return err
	}
	for i, axis := range perm {
		perm[i] = shape[axis]
	}
	c.Out[0].Shape = perm
	return nil
}

func transposeAxes(c *ops.Call) *ops.Axes {
	perm, known := c.In[1].Ints()
	if !known || distinctAxes(perm, len(perm)) != nil {
		return nil
	}
	return &ops.Axes{In: [][]int{ops.Labels(len(perm))}, Out: [][]int{perm}}
}

func transposed(c *ops.Call) strided.Window {
	strides := strided.Strides(c.In[0].Shape)
	permuted, _ := c.In[1].Ints()
	for i, axis := range permuted {
		permuted[i] = strides[(axis+len(strides))%len(strides)]
	}
	return strided.Window{Tensor: c.Args[0], Strides: permuted}
}

func transpose(c *ops.Call) (err error) {
	c.Results[0], err = strided.Extract(transposed(c), c.Out[0].Shape)
	return err
}

func conjugateTranspose(c *ops.Call) error {
	dtype := c.In[0].DType
	if !tensor.Complexes.Has(dtype) {
		return transpose(c)
	}
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	strided.Copy(strided.Whole(out), transposed(c), out.Shape())
	// An element's last byte holds the sign of its imaginary part.
	for data, i := out.Bytes(), dtype.Size()-1; i < len(data); i += dtype.Size() {
		data[i] ^= 0x80
	}
	return nil
}

func invertPermutationShape(c *ops.Call) error {
	if len(c.In[0].Shape) != 1 {
		return status.Invalidf("a permutation is a vector, but this has shape %v", c.In[0].Shape)
	}
	return ops.SameShape(c)
}

func invertPermutation(c *ops.Call) error {
	perm := c.Args[0]
	inverse := slices.Repeat([]int{-1}, perm.Size())
	for i := range inverse {
		to := arg.At(perm, i)
		if to < 0 || to >= len(inverse) || inverse[to] >= 0 {
			return status.Invalidf("not a permutation: %d is repeated or not in [0, %d)", to, len(inverse))
		}
		inverse[to] = i
	}
	return arg.SetInts(c, 0, perm.Shape(), inverse)
}

func reverseShape(c *ops.Call) error {
	c.Out[0].Shape = c.In[0].Shape
	axes, _, err := arg.Vector(c.In[1], "axis")
	if err != nil {
		return err
	}
	return distinctAxes(axes, len(c.In[0].Shape))
}

func reverse(c *ops.Call) (err error) {
	shape, window := c.In[0].Shape, strided.Whole(c.Args[0])
	axes, _ := c.In[1].Ints()
	for _, axis := range axes {
		axis = (axis + len(shape)) % len(shape)
		window.Offset += (shape[axis] - 1) * window.Strides[axis]
		window.Strides[axis] *= -1
	}
	c.Results[0], err = strided.Extract(window, shape)
	return err
}

func rollShape(c *ops.Call) error {
	c.Out[0].Shape = c.In[0].Shape
	if !c.In[1].Shape.Compatible(c.In[2].Shape) {
		return status.Invalidf("shift has shape %v but axis has shape %v", c.In[1].Shape, c.In[2].Shape)
	}
	axes, _, err := arg.Vector(c.In[2], "axis")
	for i := 0; err == nil && i < len(axes); i++ {
		_, err = ops.Axis(axes[i], len(c.In[0].Shape))
	}
	return err
}

func roll(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	shape := out.Shape()
	shifts := make([]int, len(shape))
	axes, _ := c.In[2].Ints()
	for i, axis := range axes {
		axis = (axis + len(shape)) % len(shape)
		n := shape[axis]
		shifts[axis] = (shifts[axis] + arg.At(c.Args[1], i)%n + n) % n
	}
	rollBlocks(strided.Whole(out), strided.Whole(c.Args[0]), shape, shifts)
	return nil
}

// rollBlocks swaps the two parts of each shifted axis; shifts covers the last axes.
func rollBlocks(dst, src strided.Window, shape tensor.Shape, shifts []int) {
	next := slices.IndexFunc(shifts, func(shift int) bool { return shift != 0 })
	if next < 0 {
		strided.Copy(dst, src, shape)
		return
	}
	axis, shift := len(shape)-len(shifts)+next, shifts[next]
	stay := shape[axis] - shift
	dstTail, srcTail := dst, src
	dstTail.Offset += shift * dst.Strides[axis]
	srcTail.Offset += stay * src.Strides[axis]
	rollBlocks(dstTail, src, arg.With(shape, axis, stay), shifts[next+1:])
	rollBlocks(dst, srcTail, arg.With(shape, axis, shift), shifts[next+1:])
}
