package lower

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/status"
)

func init() {
	hlo.RegisterOne(gatherAlong, "GatherV2")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0].Gather(resolvedInput(c, 1, c.In[0].Shape), 0, 0) }, "GatherNd")
	hlo.Register(func(c *hlo.Call) []*hlo.Value {
		c.Out(0) // which checks the counts
		return c.Decomposed()
	}, "TwRepeatIndices")
	hlo.RegisterOne(sampleRun, "TwSampleRun")
}

func sharedAxes(c *hlo.Call) int {
	shared := c.Attrs.Int("batch_dims")
	if shared < 0 {
		shared += c.In[1].Rank()
	}
	return shared
}

func gatherAlong(c *hlo.Call) *hlo.Value {
	x := c.In[0]
	axis := axesIn(c, 2, x)[0]
	return x.Gather(resolved(c, asCoordinates(c.In[1]), x.Shape[axis:axis+1], axis, c.Vetted(1)), sharedAxes(c), axis)
}

func sampleRun(c *hlo.Call) *hlo.Value {
	run, shape, own, step := c.In[0], c.Out(0).Shape, c.Attrs.Int("index"), c.Attrs.Int("step")
	axis := axisAttr(c, run.Rank())
	n, cuts := run.Shape[axis], c.In[1].Slice(0, own, own+1).Reshape(shape[0], shape[1], 1)
	c.Require(cuts.Is(hlo.GE, c.Int(0)).And(cuts.Is(hlo.LE, c.Int(n))), nil, func(int64) error {
		return status.Errorf(status.OutOfRange, "a cut is out of range for a run of %d elements", n)
	})
	lanes := run.Transpose(slices.Concat(hlo.Axes(0, axis), hlo.Axes(axis+1, run.Rank()), []int{axis})...).Reshape(shape[0], n)
	places := numbered(c, shape, 2).Mul(c.Int(step)).Add(cuts.Add(c.Int(step - 1)))
	return places.Is(hlo.LT, c.Int(n)).Pick(lanes.Gather(asCoordinates(places), 1, 1), run.Like(0))
}
