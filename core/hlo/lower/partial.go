package lower

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The ops on a part of a variable apply those that do the same to a tensor.
func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		shared := sharedAxes(c)
		return c.Apply("GatherV2", ops.Attrs{"batch_dims": int64(shared)}, c.Read(c.In[0]), c.In[1], c.Int(shared))
	}, "ResourceGather")
	for name, read := range map[string]string{"ResourceGatherNd": "GatherNd", "VariableShape": "Shape"} {
		hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
			return c.Apply(read, ops.Lookup(read).Pick(c.Attrs), slices.Concat([]*hlo.Value{c.Read(c.In[0])}, c.In[1:])...)
		}, name)
	}
	update := func(name string, next func(c *hlo.Call, value *hlo.Value) *hlo.Value) {
		hlo.Register(func(c *hlo.Call) []*hlo.Value {
			c.Write(c.In[0], next(c, c.Read(c.In[0])))
			return nil
		}, name)
	}
	update("ResourceStridedSliceAssign", func(c *hlo.Call, value *hlo.Value) *hlo.Value {
		return c.Apply("TensorStridedSliceUpdate", sliceMasks(c), slices.Concat([]*hlo.Value{value}, c.In[1:])...)
	})
	for _, how := range []string{"Update", "Add", "Sub"} {
		update("ResourceScatterNd"+how, func(c *hlo.Call, value *hlo.Value) *hlo.Value { return scatterAs(c, how, value, c.In[1], c.In[2]) })
		update("ResourceScatter"+how, func(c *hlo.Call, value *hlo.Value) *hlo.Value {
			return scatterAs(c, how, value, asCoordinates(c.In[1]), updateForEachRow(c, value))
		})
	}
	for how, op := range map[string]string{"Mul": "multiply", "Div": "divide", "Min": "minimum", "Max": "maximum"} {
		update("ResourceScatter"+how, func(c *hlo.Call, value *hlo.Value) *hlo.Value { return combineVariableRows(c, value, op) })
	}
}

func scatterAs(c *hlo.Call, how string, value, coordinates, updates *hlo.Value) *hlo.Value {
	switch how {
	case "Update":
		return c.Apply("TensorScatterUpdate", nil, value, coordinates, updates)
	case "Sub":
		updates = c.Apply("Neg", nil, updates)
	}
	return c.Apply("TensorScatterAdd", nil, value, coordinates, updates)
}

func updateForEachRow(c *hlo.Call, value *hlo.Value) *hlo.Value {
	if c.In[2].Rank() > 0 || value.Rank() == 0 {
		return c.In[2]
	}
	return c.In[2].Broadcast(slices.Concat(c.In[1].Shape, value.Shape[1:]))
}

// combineVariableRows leaves the division of integers to the CPU, since it depends on the order and may fail half way.
func combineVariableRows(c *hlo.Call, value *hlo.Value, op string) *hlo.Value {
	rows, updates := c.In[1].Convert(tensor.Int64), updateForEachRow(c, value)
	if !tensor.Floats.Has(value.DType) && (!tensor.Integers.Has(value.DType) || op == "divide") {
		hlo.Decline("cannot %s rows of %v in any order", op, value.DType)
	}
	if value.Rank() == 0 || value.Bytes() == 0 || !updates.Same(hlo.Type{DType: value.DType, Shape: slices.Concat(rows.Shape, value.Shape[1:])}) {
		hlo.Decline("the updates do not fit the variable")
	}
	n := value.Shape[0]
	requireEach(c, rows.Is(hlo.GE, c.Int(0)).And(rows.Is(hlo.LT, c.Int(n))), rows, func(row int64) error {
		return status.Errorf(status.OutOfRange, "index %d is out of range for %d rows", row, n)
	})
	return scatterRows(value, asCoordinates(rows), updates, false, combiningBy(op))
}
