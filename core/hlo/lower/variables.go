package lower

import (
	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/variable"
)

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.Read(c.In[0]) }, "ReadVariableOp")
	write := func(name string, next func(c *hlo.Call) *hlo.Value) {
		hlo.Register(func(c *hlo.Call) []*hlo.Value {
			c.Write(c.In[0], next(c))
			return nil
		}, name)
	}
	write("AssignVariableOp", func(c *hlo.Call) *hlo.Value { return c.In[1] })
	write("AssignAddVariableOp", func(c *hlo.Call) *hlo.Value { return c.Apply("AddV2", nil, c.Read(c.In[0]), c.In[1]) })
	write("AssignSubVariableOp", func(c *hlo.Call) *hlo.Value { return c.Apply("Sub", nil, c.Read(c.In[0]), c.In[1]) })
	hlo.Register(func(*hlo.Call) []*hlo.Value { return nil }, variable.MarkOp, "DisableCopyOnRead")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0] }, "TwClearError", ops.ShardOp)
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[1] }, "TwAssign")
	hlo.RegisterOne(after, ops.AfterOp)
}

// after also keeps the compiler from merging what follows with equal work before it, which is what remat relies on.
func after(c *hlo.Call) *hlo.Value {
	if c.Eager || c.In[0].Bytes() == 0 {
		return c.In[0]
	}
	return c.EmitAll("optimization_barrier", hlo.Types(c.In), "", c.In)[0]
}
