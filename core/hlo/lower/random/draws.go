package random

import (
	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	for name := range distributions {
		hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return whole(c, name) }, name)
	}
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return whole(c, c.Attrs.Str("draw")) }, "TwDraws")
	hlo.RegisterOne(part, "TwDrawPart")
	hlo.Register(keyCounter, "StatelessRandomGetKeyCounter", "TwKeyCounters")
}

func keyCounter(c *hlo.Call) []*hlo.Value {
	seeds := c.In[0].Convert(tensor.Int64).Convert(tensor.Uint64)
	words := streamOf(number(seeds, 0x02461e29_3ec8f720), seeds).first()
	high := wide(words[2], words[3])
	return []*hlo.Value{wide(words[0], words[1]), interleave(high.Like(0).Broadcast(high.Shape), high)}
}

// newDraw reads the call's keys, and checks its bounds, which start at the given input.
func newDraw(c *hlo.Call, bounds int) draw {
	d := draw{stream: keyed(c), dtype: c.DType(0)}
	if len(c.In) == bounds {
		return d
	}
	d.from, d.to = c.In[bounds].Reshape(d.key.Shape...), c.In[bounds+1].Reshape(d.key.Shape...)
	// The shape rule does not look at the bounds of a stack of keys.
	if c.Out(0).Bytes() > 0 && (c.Op.Name == "TwDraws" || !c.Vetted(bounds, bounds+1)) {
		c.Require(d.from.Is(hlo.LT, d.to), nil, func(int64) error {
			return status.Invalidf("there is no integer in the range, whose end is not above its start")
		})
	}
	return d
}

// elements returns n or more of them along a last axis, from the start of a block on.
func (d draw) elements(name string, firstBlock *hlo.Value, n int) *hlo.Value {
	d.start, d.blocks = firstBlock, (n+d.perBlock()-1)/d.perBlock()
	return distributions[name](d).Convert(d.dtype)
}

func whole(c *hlo.Call, name string) *hlo.Value {
	size := tensor.Shape(c.Ints(0)).Size()
	d := newDraw(c, 4)
	return d.elements(name, d.key.Like(0), size).Slice(d.key.Rank()-1, 0, size).Reshape(c.Out(0).Shape...)
}

// part draws whole blocks, of which the first may start before the part does.
func part(c *hlo.Call) *hlo.Value {
	size := tensor.Shape(c.Ints(0)).Size()
	d, first := newDraw(c, 5), c.In[4].Reshape()
	if !c.Vetted(4) {
		c.Require(first.Is(hlo.GE, c.Int(0)), first, func(first int64) error { return status.Invalidf("cannot draw at element %d", first) })
	}
	per := c.Int(d.perBlock())
	elements := d.elements(c.Attrs.Str("draw"), first.Div(per).Convert(tensor.Uint64), size+d.perBlock()-1)
	return elements.DynamicSlice(tensor.Shape{size}, first.Binary("remainder", per)).Reshape(c.Out(0).Shape...)
}
