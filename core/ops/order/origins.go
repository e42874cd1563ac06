package order

import (
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TwInterleave repeats a merge on other elements. Along each lane in turn, it
// takes the next element of the part that TwMergeOrigins has named.
func init() {
	ops.Register(ops.Def{
		Name: "TwInterleave", Inputs: "origins:Torigins, parts:N*int64", Outputs: "merged:int64",
		Types: map[string]tensor.DTypeSet{"Torigins": originTypes}, Defaults: ops.Attrs{"axis": int64(-1)},
		Shape: func(c *ops.Call) error {
			c.Out[0].Shape = c.In[0].Shape
			if _, err := ops.Axis(c.Attrs.Int("axis"), len(c.In[0].Shape)); err != nil {
				return err
			}
			return checkVectors(c.In[1:])
		},
		Kernel: laned{input: true, output: true}.denseIfUnwieldy(func(c *ops.Call) error {
			if c.In[0].DType == tensor.Uint8 {
				return interleave[uint8](c)
			}
			return interleave[int32](c)
		}),
	})
}

const originTypes = tensor.DTypeSet(1<<tensor.Uint8 | 1<<tensor.Int32)

func checkVectors(parts []ops.Spec) error {
	for _, part := range parts {
		if len(part.Shape) != 1 {
			return status.Invalidf("needs vectors, not shape %v", part.Shape)
		}
	}
	return nil
}

func putOrigins(out *tensor.Tensor, start, stride int, origins []int64) {
	if out.DType() == tensor.Uint8 {
		narrow(tensor.Data[uint8](out)[start:], stride, origins)
	} else {
		narrow(tensor.Data[int32](out)[start:], stride, origins)
	}
}

func narrow[O uint8 | int32](out []O, stride int, origins []int64) {
	for i, origin := range origins {
		out[i*stride] = O(origin)
	}
}

func interleave[O uint8 | int32](c *ops.Call) error {
	result, err := c.Alloc(0)
	if err != nil || result.Size() == 0 {
		return err
	}
	axis, _ := ops.Axis(c.Attrs.Int("axis"), len(c.In[0].Shape))
	l, origins, out := lanesOf(c.In[0].Shape, axis), tensor.Data[O](c.Args[0]), tensor.Data[int64](result)
	parts, next := lists.Map(c.Args[1:], tensor.Data[int64]), make([]int, len(c.Args)-1)
	for lane := range l.count {
		for i, at := 0, l.start(lane); i < l.n; i, at = i+1, at+l.stride {
			from := int(origins[at])
			if uint(from) >= uint(len(next)) || next[from] == len(parts[from]) {
				return status.Errorf(status.OutOfRange, "the origins ask for more than the parts have")
			}
			out[at] = parts[from][next[from]]
			next[from]++
		}
	}
	return nil
}
