package lower

import (
	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/status"
)

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0] }, "PreventGradient")
	hlo.Register(func(c *hlo.Call) []*hlo.Value {
		message := c.Attrs.Str("_message")
		if message == "" {
			hlo.Decline("its message shows the elements of its inputs")
		}
		c.Require(c.In[0], nil, func(int64) error { return status.Invalidf("%s", message) })
		return nil
	}, "Assert")
}
