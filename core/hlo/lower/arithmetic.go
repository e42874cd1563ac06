package lower

import "github.com/tensorwire/tensorwire/core/hlo"

func init() {
	for name, op := range map[string]string{"AddV2": "add", "Sub": "subtract", "Mul": "multiply"} {
		hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0].Binary(op, c.In[1]) }, name)
	}
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0].Is(hlo.LT, c.In[1]) }, "Less")
}
