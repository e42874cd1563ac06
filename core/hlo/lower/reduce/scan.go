package reduce

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return scan(c, "add", 0) }, "Cumsum")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return scan(c, "multiply", 1) }, "Cumprod")
}

// scan writes the window that XLA knows for a scan, and computes as a tree in linear time.
func scan(c *hlo.Call, op string, identity float64) *hlo.Value {
	x := c.In[0].Widened()
	axis, reverse := axesOf(c, x.Rank())[0], c.Attrs.Bool("reverse")
	if x.Bytes() == 0 {
		return c.In[0]
	}
	if c.Attrs.Bool("exclusive") {
		x = shifted(x, axis, reverse, identity)
	}
	if identity == 0 && tensor.Floats.Has(x.DType) {
		identity = math.Copysign(0, -1) // which keeps the sign of any zero
	}
	n, window, padding := x.Shape[axis], slices.Repeat([]int{1}, x.Rank()), slices.Repeat([]string{hlo.List(0, 0)}, x.Rank())
	if window[axis], padding[axis] = n, hlo.List(n-1, 0); reverse {
		padding[axis] = hlo.List(0, n-1)
	}
	attrs := fmt.Sprintf("window_dimensions = %s, padding = dense<[%s]> : tensor<%dx2xi64>", hlo.Array(window...), strings.Join(padding, ", "), x.Rank())
	scalar := hlo.Type{DType: x.DType}
	body := c.Region([]hlo.Type{scalar, scalar}, func(args []*hlo.Value) []*hlo.Value { return []*hlo.Value{args[0].Binary(op, args[1])} })
	return c.EmitAll("reduce_window", []hlo.Type{x.Type}, attrs, []*hlo.Value{x, x.Like(identity)}, body)[0].Convert(c.DType(0))
}

// shifted moves the elements one place along an axis, towards its end unless back is set, and fills the gap.
func shifted(x *hlo.Value, axis int, back bool, fill float64) *hlo.Value {
	n, gap := x.Shape[axis], slices.Clone(x.Shape)
	gap[axis] = 1
	if back {
		return hlo.Concatenate(axis, x.Slice(axis, 1, n), x.Like(fill).Broadcast(gap))
	}
	return hlo.Concatenate(axis, x.Like(fill).Broadcast(gap), x.Slice(axis, 0, n-1))
}
