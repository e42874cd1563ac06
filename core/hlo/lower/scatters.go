package lower

import (
	"fmt"
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// fewUpdates is the most that are compared pair by pair to find repeated indices.
	fewUpdates = 256
	// rowsPerUpdate is how many times as many rows as updates a table of them may have, before sorting is cheaper.
	rowsPerUpdate = 64
)

// combiner gives an element's new value.
type combiner = func(old, update *hlo.Value) *hlo.Value

func replacing(_, update *hlo.Value) *hlo.Value { return update }

func combiningBy(op string) combiner {
	return func(old, update *hlo.Value) *hlo.Value { return old.Binary(op, update) }
}

func init() {
	update := func(name string, scatter func(c *hlo.Call, x, coordinates, updates *hlo.Value) *hlo.Value) {
		hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return scatter(c, c.In[0], resolvedInput(c, 1, c.In[0].Shape), c.In[2]) }, name)
	}
	update("TensorScatterUpdate", replaceRows)
	update("TensorScatterAdd", func(_ *hlo.Call, x, at, updates *hlo.Value) *hlo.Value { return combineRows(x, at, updates, "add") })
	update("TwScatterMax", func(_ *hlo.Call, x, at, updates *hlo.Value) *hlo.Value { return combineRows(x, at, updates, "maximum") })
	update("TwScatterMin", func(_ *hlo.Call, x, at, updates *hlo.Value) *hlo.Value { return combineRows(x, at, updates, "minimum") })
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		shape := shapedBy(c, 2)
		return combineRows(c.Zeros(c.Out(0)), resolvedInput(c, 0, shape), c.In[1], "add")
	}, "ScatterNd")
	hlo.RegisterOne(segmentSum, "UnsortedSegmentSum")
	hlo.RegisterOne(stitch, "DynamicStitch")
	hlo.RegisterOne(maskUpdate, "TwMaskUpdate")
	hlo.RegisterOne(invertPermutation, "InvertPermutation")
}

// listed gives coordinates the shape (count, depth).
func listed(coordinates *hlo.Value) *hlo.Value {
	last := coordinates.Rank() - 1
	return coordinates.Reshape(coordinates.Shape[:last].Size(), coordinates.Shape[last])
}

// scatterRows combines updates, in any order, with the rows at coordinates of the first axes. It skips negative ones.
func scatterRows(x, coordinates, updates *hlo.Value, unique bool, combine combiner) *hlo.Value {
	coordinates = listed(coordinates)
	count, depth := coordinates.Shape[0], coordinates.Shape[1]
	switch {
	case updates.Bytes() == 0:
		return x
	case depth == 0:
		first := x.Builder().Zeros(hlo.Type{DType: tensor.Int32, Shape: tensor.Shape{count, 1}})
		return scatterRows(withRank(x, x.Rank()+1), first, updates, unique, combine).Reshape(x.Shape...)
	case x.DType == tensor.Complex128: // which a GPU would update in a loop, one row at a time
		re, im := x.Parts()
		newRe, newIm := updates.Parts()
		return hlo.Complex(scatterRows(re, coordinates, newRe, unique, combine), scatterRows(im, coordinates, newIm, unique, combine))
	}
	numbers := fmt.Sprintf("update_window_dims = %s, inserted_window_dims = %s, scatter_dims_to_operand_dims = %[2]s, index_vector_dim = 1",
		hlo.List(hlo.Axes(1, 1+x.Rank()-depth)...), hlo.List(hlo.Axes(0, depth)...))
	return x.Scatter(coordinates, updates.Reshape(slices.Concat(tensor.Shape{count}, x.Shape[depth:])...), numbers, unique, combine)
}

// updateRow is scatterRows for one update that is in range.
func updateRow(x, coordinates, update *hlo.Value, combine combiner) *hlo.Value {
	depth := coordinates.Shape.Size()
	shape, starts := slices.Concat(slices.Repeat(tensor.Shape{1}, depth), x.Shape[depth:]), x.Starts(coordinates, 0)
	return x.UpdateSlice(combine(x.DynamicSlice(shape, starts...), update.Reshape(shape...)), starts...)
}

// combineRows applies one of StableHLO's ops at coordinates that are in range.
func combineRows(x, coordinates, updates *hlo.Value, op string) *hlo.Value {
	if listed(coordinates).Shape[0] == 1 {
		return updateRow(x, coordinates, updates, combiningBy(op))
	}
	return accumulateRows(x, coordinates, updates, op)
}

// accumulateRows rounds 16-bit floats only once.
func accumulateRows(x, coordinates, updates *hlo.Value, op string) *hlo.Value {
	return scatterRows(x.Widened(), coordinates, updates.Widened(), false, combiningBy(op)).Convert(x.DType)
}

// replaceRows lets the last of the updates for one row win, by skipping the others.
func replaceRows(c *hlo.Call, x, coordinates, updates *hlo.Value) *hlo.Value {
	coordinates = listed(coordinates)
	switch count, depth := coordinates.Shape[0], coordinates.Shape[1]; {
	case updates.Bytes() == 0:
		return x
	case count == 1 || depth == 0:
		last := updates.Reshape(count, updates.Shape.Size()/count).Slice(0, count-1, count)
		return updateRow(x, coordinates.Slice(0, 0, 1), last, replacing)
	default:
		sizes := x.Shape[:depth]
		wins := lastOfEach(c, dotted(c, coordinates, positionType(sizes.Size()), denseStrides(sizes)), sizes.Size())
		return scatterRows(x, wins.Reshape(count, 1).Pick(coordinates, coordinates.Like(-1)), updates, true, replacing)
	}
}

// lastOfEach says of each element of a vector, all of which are below limit, whether no later one equals it.
func lastOfEach(c *hlo.Call, rows *hlo.Value, limit int) *hlo.Value {
	count := rows.Shape[0]
	places := counting(c, count)
	switch {
	case count <= fewUpdates:
		outlasts := asCoordinates(rows).Is(hlo.NE, rows).Or(asCoordinates(places).Is(hlo.GE, places))
		return outlasts.Reduce([]int{1}, outlasts.Like(1), (*hlo.Value).And)
	case limit <= rowsPerUpdate*count:
		table := c.Zeros(hlo.Type{DType: places.DType, Shape: tensor.Shape{limit}})
		return scatterRows(table, asCoordinates(rows), places, false, combiningBy("maximum")).Gather(asCoordinates(rows), 0, 0).Is(hlo.EQ, places)
	}
	sorted := hlo.Sort(0, []*hlo.Value{orderKey(rows, ascending)}, places)
	last := sorted[0].Slice(0, 0, count-1).Is(hlo.NE, sorted[0].Slice(0, 1, count))
	last = last.Pad(last.Like(1), hlo.Margin{After: 1})
	return scatterRows(c.Zeros(last.Type), asCoordinates(sorted[1]), last, true, replacing)
}

func segmentSum(c *hlo.Call) *hlo.Value {
	segments, ids := shapedBy(c, 2)[0], c.In[1].Convert(tensor.Int64)
	if c.In[0].Bytes() > 0 {
		requireEach(c, ids.Is(hlo.LT, c.Int(segments)), ids, func(id int64) error { return index.OutOfRange(int(id), 0, segments) })
	}
	rows := ids.Binary("maximum", c.Int(-1)).Convert(positionType(segments))
	return accumulateRows(c.Zeros(c.Out(0)), asCoordinates(rows), c.In[0], "add")
}

func stitch(c *hlo.Call) *hlo.Value {
	out, n := c.Out(0), len(c.In)/2
	var indices, rows []*hlo.Value
	for i, some := range c.In[:n] {
		count := some.Shape.Size()
		indices, rows = append(indices, some.Reshape(count, 1)), append(rows, c.In[n+i].Reshape(resized(out.Shape, 0, count)...))
	}
	return replaceRows(c, c.Zeros(out), hlo.Concatenate(0, indices...), hlo.Concatenate(0, rows...))
}

func maskUpdate(c *hlo.Call) *hlo.Value {
	x, mask, updates := c.In[0], c.In[1], c.In[2]
	given := updates.Shape
	if count := given[0]; count != 1 {
		flags := mask.Reshape(mask.Shape.Size()).Convert(positionType(mask.Shape.Size()))
		total := flags.Sum(0).Convert(tensor.Int64)
		c.Require(total.Is(hlo.EQ, c.Int(count)), total, func(n int64) error {
			return status.Invalidf("cannot broadcast updates of shape %v to shape %v, which the mask picks", given, resized(given, 0, int(n)))
		})
		if count == 0 || mask.Bytes() == 0 {
			return x
		}
		places := c.Apply("Cumsum", nil, flags, c.Int(0)).Sub(flags.Like(1))
		updates = updates.Gather(asCoordinates(places.Reshape(mask.Shape...)), 0, 0)
	}
	if mask.Bytes() == 0 {
		return x
	}
	return mask.BroadcastAlong(x.Shape, hlo.Axes(0, mask.Rank())...).Pick(updates, x)
}

func invertPermutation(c *hlo.Call) *hlo.Value {
	if c.Constant(0) != nil {
		return computedByHost(c)[0]
	}
	order, n := c.In[0], c.In[0].Shape[0]
	places, size := c.Iota(order.Type, 0), hlo.Scalar(c.Builder, order.DType, n)
	inverse := scatterRows(size.Broadcast(order.Shape), asCoordinates(order), places, false, combiningBy("minimum"))
	within := order.Is(hlo.GE, order.Like(0)).And(order.Is(hlo.LT, size))
	requireEach(c, within.And(inverse.Gather(asCoordinates(order), 0, 0).Is(hlo.EQ, places)), order, func(to int64) error {
		return status.Invalidf("not a permutation: %d is repeated or not in [0, %d)", to, n)
	})
	return inverse
}
