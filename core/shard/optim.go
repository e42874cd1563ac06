package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops/optim"
)

func init() {
	for name := range optim.Ops {
		register(optimizerStep, name)
	}
}

// optimizerStep updates each device's pieces by themselves, if the moments lie as the variable does.
func optimizerStep(c *Call) []*Array {
	v, gradient := c.In[0], optim.Ops[c.Of.Name]
	in := make([][]*Array, len(c.In))
	for i, x := range c.In {
		switch {
		case i == gradient:
			x = c.Like(x, v)
		case i > gradient:
			x = c.Like(x, c.In[1]) // the count, which every device has
		case len(x.Holds.Shape) > 0 && !slices.Equal(x.layout().AppendKey(nil), v.layout().AppendKey(nil)):
			return Decomposed(c)
		}
		in[i] = x.leaves()
	}
	for i, piece := range in[0] {
		piece.at.Apply(c.Of, lists.Map(in, func(pieces []*Array) *Array { return pieces[i] })...)
	}
	return done
}
