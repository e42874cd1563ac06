package shard

import (
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The rules for draws from a key. Each position makes its share of what one device would give.
func init() {
	register(draw, "StatelessRandomUniformV2", "StatelessRandomNormalV2", "StatelessTruncatedNormalV2",
		"StatelessRandomUniformIntV2", "StatelessRandomUniformFullIntV2")
	register(shuffle, "StatelessShuffle")
	register(shuffledRange, "TwShuffledRange")
	register((*Call).Everywhere, "StatelessRandomGetKeyCounter")
}

// withKey gives an input followed by all of the call's others, for an op at a position.
func (c *Call) withKey(at Place, first *Array) []*Array {
	return append([]*Array{first}, lists.Map(c.In[1:], func(x *Array) *Array { return at.unsplit(at.Bring(x)) })...)
}

func draw(c *Call) []*Array {
	c.Known(c.In[0])
	out := c.Out[0]
	if !c.WorthSplitting(out) {
		return c.Everywhere()
	}
	part := c.Bind("TwDrawPart", ops.Attrs{"draw": c.Of.Name, "dtype": out.DType})
	return c.Created(out, func(at Place, lo, hi int) *Array {
		args := c.withKey(at, c.Ints(resized(out.Shape, 0, hi-lo)...))
		return at.Apply(part, slices.Insert(args, 4, c.Int(lo*out.Shape[1:].Size()))...)[0]
	})
}

func shuffle(c *Call) []*Array {
	x := c.In[0]
	switch {
	case x.Axis > 0:
		in := slices.Concat(c.In[:1], lists.Map(c.In[1:], c.Replicate))
		return []*Array{c.Join(x.Axis, c.Piecewise(c.Of, in...)[0]).CutLike(x)}
	case !c.isSpread(x):
		return c.Everywhere()
	case x.Shape[0] == tensor.Unknown:
		return nil
	}
	n, attrs := x.Shape[0], ops.Attrs{}
	if n <= math.MaxInt32 {
		attrs["out_type"] = tensor.Int32
	}
	return c.All("GatherV2", nil, x, c.shuffled(c.Bind("TwShuffledRange", attrs), n, 0, n), c.Int(0))
}

func shuffledRange(c *Call) []*Array {
	given, known := c.Known(c.In[0])
	if !known || !c.WorthSplitting(c.Out[0]) {
		return c.Everywhere()
	}
	return []*Array{c.shuffled(c.Of, given[0], given[1], given[2])}
}

// shuffled shares out a TwShuffledRange that has the call's key.
func (c *Call) shuffled(op *ops.Op, n, lo, hi int) *Array {
	bounds := Even(hi-lo, c.Len())
	return c.Map(0, func(at Place, i int) *Array {
		return at.Apply(op, c.withKey(at, c.Ints(n, lo+bounds[i], lo+bounds[i+1]))...)[0]
	})
}
