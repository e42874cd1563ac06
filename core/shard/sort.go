package shard

import (
	"maps"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Along the split axis, each position sorts its piece. A few rounds of samples then find where
// the pieces are to be cut, and each position merges one part of every piece. The cuts are exact, and
// tell equal elements apart by their places, so the result's pieces are as long as they are asked to be.
func init() {
	register(sortAlong, "TwSort", "TwArgSort")
	register(topK, "TopKV2")
}

const (
	// enoughLines is how many lines each position must get for a change of layout to be even enough.
	enoughLines = 8
	// roundSamples is about the number of samples of one round, from all runs.
	roundSamples = 1 << 15
	// longestRun stands for a length that depends on data.
	longestRun = 1 << 40
)

// sortedRuns is a sorted array at each position, and how they are cut into a part for each.
type sortedRuns struct {
	Place
	runs []*Array
	// order holds the axis and the direction.
	order ops.Attrs
	// cuts is as TwCutRun takes it.
	cuts *Array
}

// sortsAcross reports whether the axis is split, and no other can take its place.
func sortsAcross(c *Call, axis int) bool {
	x := c.In[0]
	others := slices.Concat(x.Shape[:axis], x.Shape[axis+1:])
	spreads := func(n int) bool { return n >= enoughLines*c.Len() }
	return x.Axis == axis && c.Len() > 1 && others.Known() && others.Size() > 0 && !slices.ContainsFunc(others, spreads)
}

// wholePieces returns the pieces of x, which no further axis of the mesh splits.
func (p Place) wholePieces(x *Array) []*Array {
	return p.Each(func(at Place, i int) *Array { return at.unsplit(x.Pieces[i]) })
}

// lengths gives the size along an axis of an array at each position, and the sums of the first none to all of them.
func (p Place) lengths(arrays []*Array, axis int) (sizes, bounds *Array) {
	known := tensor.Shape(lists.Map(arrays, func(x *Array) int { return x.Shape[axis] }))
	if known.Known() {
		sums := []int{0}
		for i, n := range known {
			sums = append(sums, sums[i]+n)
		}
		return p.Ints(known...), p.Ints(sums...)
	}
	first := p.At(0)
	sizes = first.Concat(0, p.Each(func(at Place, i int) *Array { return at.Sizes(arrays[i], axis, axis+1) })...)
	return sizes, first.Op("Cumsum", first.Concat(0, p.Ints(0), sizes), p.Int(0))
}

func (p Place) elementsAt(vector, indices *Array) *Array {
	return p.Op("GatherV2", vector, indices, p.Int(0))
}

// longestOf bounds the arrays' sizes along an axis, or in all if that is Whole.
func longestOf(arrays []*Array, axis int) (longest int) {
	for _, x := range arrays {
		shape := x.Shape
		if axis != Whole {
			shape = shape[axis : axis+1]
		}
		if !shape.Known() {
			return longestRun
		}
		longest = max(longest, shape.Size())
	}
	return longest
}

// given returns the attributes of the order that an op takes, and some more.
func (r *sortedRuns) given(name string, more ops.Attrs) ops.Attrs {
	attrs := ops.Lookup(name).Pick(r.order)
	maps.Copy(attrs, more)
	return attrs
}

// cutAt finds the cuts for a vector of rising ranks, of which there is one more than there are positions.
// No run is longer than longest. With distinct, the runs repeat no element, and equal elements go to the same part.
func (r *sortedRuns) cutAt(ranks *Array, longest int, distinct bool) {
	defer r.Naming(Exchange)()
	n, axis := r.Len(), r.order.Int("axis")
	sizes, _ := r.lengths(r.runs, axis)
	shape := tensor.Shape{n, resized(r.runs[0].Shape, axis, 1).Size(), n + 1}
	// Each round's step is finer by this factor.
	finer := max(roundSamples/(n*shape.Size()), 4)
	r.cuts = r.IntsShaped(shape, make([]int, shape.Size())...)
	for step, missing := 0, longest; step != 1; missing = min(n*(step-1), longest) {
		step = missing/(n*finer) + 1
		count := missing / step
		if distinct && step == 1 {
			count += 2
		}
		samples := r.Each(func(at Place, i int) *Array {
			attrs := ops.Attrs{"axis": int64(axis), "index": int64(i), "step": int64(step), "count": int64(count)}
			return at.With("TwSampleRun", attrs, r.runs[i], r.cuts)
		})
		attrs := r.given("TwAdvanceCuts", ops.Attrs{"step": int64(step), "distinct": distinct && step == 1})
		r.cuts = r.At(0).With("TwAdvanceCuts", attrs, append(samples, r.cuts, sizes, ranks)...)
	}
	if distinct { // the first cut has moved on like the others
		r.cuts = r.At(0).Op("Mul", r.cuts, r.Ints(append([]int{0}, slices.Repeat([]int{1}, n)...)...))
	}
}

// send cuts an array at each position as its run is cut. It returns for each position the parts that it gets.
func (r *sortedRuns) send(arrays []*Array) [][]*Array { return r.sendParts(arrays, false) }

// sendParts is send, but with whole a position's own part is all of its array, and no copy.
func (r *sortedRuns) sendParts(arrays []*Array, whole bool) [][]*Array {
	parts := make([][]*Array, r.Len())
	for i, x := range arrays {
		attrs := r.given("TwCutRun", ops.Attrs{"index": int64(i), "N": int64(r.Len()), "whole": whole})
		parts[i] = r.At(i).All("TwCutRun", attrs, x, r.cuts)
	}
	first := len(r.steps)
	got := r.deliver(parts)
	for i := range r.steps[first:] { // only the devices know the parts' sizes, so count those of shuffled data
		if s := &r.steps[first+i]; s.bytes > 0 {
			s.bytes = max(totalBytes(specs(arrays))/(r.Len()*r.Len()), s.bytes)
		}
	}
	return got
}

// deliver brings part j of each position to position j. At each turn, every position gets one.
func (p Place) deliver(parts [][]*Array) [][]*Array {
	defer p.Naming(AllToAll)()
	n := p.Len()
	got := lists.Map(parts, func([]*Array) []*Array { return make([]*Array, n) })
	for turn := range n {
		for i := range n {
			j := (i + turn) % n
			got[j][i] = p.At(j).Bring(parts[i][j])
		}
	}
	return got
}

// merge merges the parts that each position got into a piece of the given shape, by TwMerge or TwMergeOrigins.
func (r *sortedRuns) merge(name string, parts [][]*Array, shapes []*Array, whole bool) []*Array {
	cuts, attrs := r.cuts, ops.Attrs{"whole": whole}
	if name == "TwMergeOrigins" && r.Len() > 1<<8 {
		attrs["out_type"] = tensor.Int32
	}
	if name == "TwMerge" && whole { // a run's memory is free for the result once the parts that left it have arrived
		cuts = r.At(0).after(cuts, r.Each(func(at Place, i int) *Array {
			return at.after(r.Ints(), slices.Concat(parts[i][:i], parts[i][i+1:])...)
		})...)
	}
	return r.Each(func(at Place, i int) *Array {
		attrs["index"] = int64(i)
		return at.With(name, r.given(name, attrs), append([]*Array{cuts, shapes[i]}, parts[i]...)...)
	})
}

// follow sends a number for each element of the runs to where that element goes.
func (r *sortedRuns) follow(origins, numbers []*Array) *Array {
	parts := r.send(numbers)
	return r.Map(r.order.Int("axis"), func(at Place, i int) *Array {
		return at.With("TwInterleave", r.given("TwInterleave", nil), append([]*Array{origins[i]}, parts[i]...)...)
	})
}

// counted turns positions within each piece into positions within the whole.
func (p Place) counted(positions []*Array, bounds *Array) []*Array {
	return p.Each(func(at Place, i int) *Array { return at.Op("AddV2", positions[i], at.elementsAt(bounds, p.Int(i))) })
}

func sortAlong(c *Call) []*Array {
	x := c.In[0]
	axis, _ := ops.Axis(c.Of.Attrs.Int("axis"), x.Rank())
	if c.Len() == 1 && x.IsSplit() {
		return []*Array{c.Join(x.Axis, c.Piecewise(c.Of, x)[0]).CutLike(x)}
	}
	if !sortsAcross(c, axis) {
		return nil
	}
	r := sortedRuns{Place: c.Place, order: ops.Attrs{"axis": int64(axis), "descending": c.Of.Attrs.Bool("descending")}}
	pieces := c.wholePieces(x)
	_, bounds := c.lengths(pieces, axis)
	r.runs = c.Each(func(at Place, i int) *Array { return at.With("TwSort", r.order, pieces[i]) })
	shapes := c.Each(func(at Place, i int) *Array { return at.Sizes(r.runs[i], 0, x.Rank()) })
	longest := longestOf(pieces, axis)
	r.cutAt(bounds, longest, false)
	whole := resized(x.Shape, axis, 1).Size() == 1 && longest*x.DType.Size() >= minBlockBytes
	parts := r.sendParts(r.runs, whole)
	if c.Of.Name == "TwSort" {
		return []*Array{c.Join(axis, r.merge("TwMerge", parts, shapes, whole)).CutLike(x)}
	}
	// The positions wait until the values have gone, and left only their origins.
	origins := r.merge("TwMergeOrigins", parts, shapes, whole)
	positions := c.Each(func(at Place, i int) *Array { return at.With("TwArgSort", r.order, at.after(pieces[i], origins[i])) })
	return []*Array{r.follow(origins, c.counted(positions, bounds)).CutLike(x)}
}

// topK merges the first k of each piece, as far as the kth of all.
func topK(c *Call) []*Array {
	x, axis := c.In[0], c.In[0].Rank()-1
	if c.Len() == 1 && x.IsSplit() {
		return c.Everywhere()
	}
	given, known := c.Known(c.In[1])
	if !known || !sortsAcross(c, axis) || x.Bounds() == nil {
		return nil
	}
	k, pieces := given[0], c.wholePieces(x)
	r := sortedRuns{Place: c.Place, order: ops.Attrs{"axis": int64(axis), "descending": true, "nans_first": true}}
	positions := c.Each(func(at Place, i int) *Array {
		top := at.All("TopKV2", ops.Attrs{"index_type": tensor.Int64}, pieces[i], c.Int(min(k, pieces[i].Shape[axis])))
		r.runs = append(r.runs, top[0])
		return top[1]
	})
	bounds := Even(k, c.Len())
	r.cutAt(c.Ints(bounds...), longestOf(r.runs, axis), false)
	shapes := c.Each(func(_ Place, i int) *Array { return c.Ints(resized(x.Shape, axis, bounds[i+1]-bounds[i])...) })
	parts := r.send(r.runs)
	indices := r.follow(r.merge("TwMergeOrigins", parts, shapes, false), c.counted(positions, c.Ints(x.Bounds()...)))
	out := []*Array{c.Join(axis, r.merge("TwMerge", parts, shapes, false)), c.Cast(indices, c.Out[1].DType)}
	if !c.WorthSplitting(c.Out[0]) {
		return lists.Map(out, c.Replicate)
	}
	return out
}
