package index

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The ops on a Window, for the views that no slice or transpose describes.
func init() {
	const window = "offset:int64, shape:int64, strides:int64"
	ops.Register(ops.Def{
		// overlaps says that an element may be picked twice, which matters to the gradient.
		Name: "TwWindowGather", Inputs: "input:T, " + window, Outputs: "output:T", Defaults: ops.Attrs{"overlaps": true},
		Picks: true, Shape: windowGatherShape, Kernel: windowGather, Decompose: gatherInSteps,
	})
	ops.Register(ops.Def{
		// The value broadcasts. The window must pick no element twice.
		Name: "TwWindowScatter", Inputs: "input:T, " + window + ", value:T", Outputs: "output:T",
		Shape: windowScatterShape, Kernel: windowScatter, Decompose: scatterInSteps,
	})
	ops.Register(ops.Def{
		// It turns indices into the window, as GatherNd takes them, into the
		// coordinates of each element that they pick in a tensor of shape sizes.
		Name: "TwWindowCoordinates", Inputs: "indices:Tindices, " + window + ", sizes:int64", Outputs: "coordinates:int64",
		Types: indexTypes, Shape: windowCoordinatesShape, Kernel: windowCoordinates, Decompose: coordinatesInSteps,
		Axes: func(c *ops.Call) *ops.Axes {
			each := [][]int{ops.Labels(len(c.In[0].Shape) - 1)}
			return &ops.Axes{In: each, Out: each}
		},
	})
}

// Window picks elements of a flattened tensor, as an offset and strides in
// elements pick those of a NumPy view.
type Window struct {
	Offset  int
	Shape   tensor.Shape
	Strides []int
}

func (w *Window) of(t *tensor.Tensor) strided.Window {
	return strided.Window{Tensor: t, Offset: w.Offset, Strides: w.Strides}
}

// Fits reports whether the window lies within so many elements.
func (w *Window) Fits(size int) bool { return strided.Fits(w.Offset, w.Shape, w.Strides, size) }

// Distinct returns true only if the window picks no element twice.
func (w *Window) Distinct() bool { return strided.Distinct(w.Shape, w.Strides) }

// Transposes reports whether some axis steps by less than the last one does.
func (w *Window) Transposes() bool {
	inner := -1
	for axis, n := range slices.Backward(w.Shape) {
		switch stride := max(w.Strides[axis], -w.Strides[axis]); {
		case n == 1:
		case inner < 0:
			inner = stride
		case stride > 0 && stride < inner:
			return true
		}
	}
	return false
}

// readWindow reads inputs 1 to 3, and checks them against a shape as far as both are known.
func readWindow(c *ops.Call, within tensor.Shape) (w Window, err error) {
	offset, offsetKnown, err := arg.Int(c.In[1], "offset")
	if err != nil {
		return w, err
	}
	if w.Shape, err = arg.Shape(c.In[2], "shape"); err != nil || !w.Shape.HasRank() {
		return w, err
	}
	strides, stridesKnown, err := arg.PerAxis(c.In[3], "strides", len(w.Shape))
	w.Offset, w.Strides = offset, strides
	if err == nil && offsetKnown && stridesKnown && w.Shape.Known() && within.Known() && !w.Fits(within.Size()) {
		err = status.Errorf(status.OutOfRange, "a view of shape %v with strides %v at offset %d reaches outside shape %v",
			w.Shape, tensor.Tuple(strides), offset, within)
	}
	return w, err
}

func windowGatherShape(c *ops.Call) error {
	w, err := readWindow(c, c.In[0].Shape)
	c.Out[0].Shape = w.Shape
	return err
}

func windowGather(c *ops.Call) error {
	w, err := readWindow(c, c.In[0].Shape)
	if err == nil {
		c.Results[0], err = strided.Extract(w.of(c.Args[0]), c.Out[0].Shape)
	}
	return err
}

func windowScatterShape(c *ops.Call) error {
	c.Out[0].Shape = c.In[0].Shape
	w, err := readWindow(c, c.In[0].Shape)
	if err != nil || !w.Shape.HasRank() {
		return err
	}
	if err := w.Shape.Check(c.In[0].DType); err != nil {
		return err
	}
	return checkStorable(c.In[4].Shape, w.Shape)
}

func windowScatter(c *ops.Call) error {
	w, err := readWindow(c, c.In[0].Shape)
	if err != nil {
		return err
	}
	out, err := writableInput(c)
	if err == nil {
		strided.Copy(w.of(out), strided.Broadcast(c.Args[4], len(w.Shape)), w.Shape)
	}
	return err
}

func windowCoordinatesShape(c *ops.Call) error {
	sizes, err := arg.Shape(c.In[4], "sizes")
	if err != nil || !sizes.HasRank() {
		return err
	}
	if err := sizes.Check(tensor.Bool); err != nil {
		return err
	}
	w, err := readWindow(c, sizes)
	if err != nil || !w.Shape.HasRank() {
		return err
	}
	if err := w.Shape.Check(tensor.Bool); err != nil {
		return err
	}
	l, picked, err := coordinates(w.Shape, c.In[0])
	if err != nil || !picked.HasRank() {
		return err
	}
	c.Out[0].Shape = slices.Concat(picked, tensor.Shape{len(sizes)})
	return l.check()
}

func windowCoordinates(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	sizes, _ := c.Args[4].Ints()
	w, _ := readWindow(c, sizes)
	l, _, _ := coordinates(w.Shape, c.In[0])
	rest, width := tensor.Data[int](out), w.Shape[len(l.sizes):].Size()
	var room [batch]int
	for first := 0; first < l.count; first += batch {
		rows := room[:min(batch, l.count-first)]
		if err := l.resolve(rows, first); err != nil {
			return err
		}
		for _, row := range rows {
			for i := range width {
				at := w.position(row*width + i)
				for axis, n := range slices.Backward(sizes) {
					rest[axis], at = at%n, at/n
				}
				rest = rest[len(sizes):]
			}
		}
	}
	return nil
}

// position returns where the window's element with this row-major number lies.
func (w *Window) position(number int) int {
	at := w.Offset
	for axis, n := range slices.Backward(w.Shape) {
		at, number = at+number%n*w.Strides[axis], number/n
	}
	return at
}

func flattened(b *ops.Builder, x ops.Value) ops.Value { return b.Op("Reshape", x, b.Ints(-1)) }

// unravelled adds a last axis with the coordinates of row-major positions in a shape.
func unravelled(b *ops.Builder, positions, shape ops.Value) ops.Value {
	sizes := b.Op("Maximum", shape, b.Int(1))
	steps := b.With("Cumprod", ops.Attrs{"exclusive": true, "reverse": true}, sizes, b.Int(0))
	return b.Op("FloorMod", b.Op("FloorDiv", b.Op("ExpandDims", positions, b.Int(-1)), steps), sizes)
}

// windowPositions returns where each element of a window lies, given its offset, shape and strides.
func windowPositions(b *ops.Builder, window []ops.Value) ops.Value {
	offset, shape, strides := window[0], window[1], window[2]
	numbers := b.Range(b.Op("Prod", shape, b.Int(0)))
	distances := b.Op("Sum", b.Op("Mul", unravelled(b, numbers, shape), strides), b.Int(-1))
	return b.Op("Reshape", b.Op("AddV2", distances, offset), shape)
}

func gatherInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	return b.Op("GatherV2", flattened(b, in[0]), windowPositions(b, in[1:4]), b.Int(0))
}

func scatterInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	// Axes of size 1 in front of the shape let the value have such axes too.
	ones := b.Op("Fill", b.Ints(int64(len(in[4].Shape))), b.Int(1))
	value := b.Op("BroadcastTo", in[4], b.Op("ConcatV2", ones, in[2], b.Int(0)))
	positions := b.Op("Reshape", windowPositions(b, in[1:4]), b.Ints(-1, 1))
	return b.Op("Reshape", b.Op("TensorScatterUpdate", flattened(b, in[0]), positions, flattened(b, value)), b.Shape(in[0]))
}

func coordinatesInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	return unravelled(b, b.Op("GatherNd", windowPositions(b, in[1:4]), in[0]), in[4])
}
