package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	register(windowGather, "TwWindowGather")
	register(windowScatter, "TwWindowScatter")
	register(windowCoordinates, "TwWindowCoordinates")
	register(correlate, "TwCorrelate")
}

// window picks elements of an array. Its element k is at the coordinates origin + k[0]*steps[0] + k[1]*steps[1] + ...
type window struct {
	shape  tensor.Shape
	origin []int
	steps  [][]int
}

// window reads inputs 1 to 3. It also returns x, which is flattened
// if the window runs over the end of an axis, or nil if it picks nothing.
func (c *Call) window(x *Array) (window, *Array) {
	offset, offsetKnown := c.Known(c.In[1])
	shape, shapeKnown := c.Known(c.In[2])
	strides, stridesKnown := c.Known(c.In[3])
	if !offsetKnown || !shapeKnown || !stridesKnown || !x.Shape.Known() || slices.Contains(shape, 0) {
		return window{}, nil
	}
	x = c.Sized(x)
	coordinates := func(at int) []int {
		all := make([]int, x.Rank())
		for axis, n := range slices.Backward(x.Shape) {
			all[axis], at = at%n, at/n
		}
		return all
	}
	w := window{shape: shape, origin: coordinates(offset[0])}
	for j, stride := range strides {
		step := coordinates(offset[0] + min(shape[j]-1, 1)*stride)
		for axis := range step {
			step[axis] -= w.origin[axis]
		}
		w.steps = append(w.steps, step)
	}
	for axis, n := range x.Shape {
		if lo, hi := w.reach(axis); lo < 0 || hi > n {
			return c.window(c.Reshape(x, x.Shape.Size()))
		}
	}
	return w, x
}

// reach returns the range of an axis of the array within which the window lies.
func (w window) reach(axis int) (lo, hi int) {
	lo, hi = w.origin[axis], w.origin[axis]+1
	for j, n := range w.shape {
		lo, hi = lo+min((n-1)*w.steps[j][axis], 0), hi+max((n-1)*w.steps[j][axis], 0)
	}
	return lo, hi
}

// part returns a range of the window's axis j.
func (w window) part(j, first, end int) window {
	origin := slices.Clone(w.origin)
	for axis, step := range w.steps[j] {
		origin[axis] += first * step
	}
	return window{resized(w.shape, j, end-first), origin, w.steps}
}

// widest returns the window's axis that covers the most of an axis of the array, or Whole if none moves along it.
func (w window) widest(axis int) int {
	widest, most := Whole, 0
	for j, n := range w.shape {
		if covered := (n - 1) * max(w.steps[j][axis], -w.steps[j][axis]); covered > most {
			widest, most = j, covered
		}
	}
	return widest
}

// windowArgs encodes w for a piece that starts at start along an axis.
func (pl *planner) windowArgs(w window, piece *Array, axis, start int) []*Array {
	flat := func(coordinates []int) (at int) {
		for i, n := range piece.Shape {
			at = at*n + coordinates[i]
		}
		return at
	}
	return []*Array{piece, pl.Int(flat(resized(w.origin, axis, w.origin[axis]-start))), pl.Ints(w.shape...), pl.Ints(lists.Map(w.steps, flat)...)}
}

// windowGather gives each position the part of the window that is centred on its piece, and the edges that it needs.
func windowGather(c *Call) []*Array {
	out := c.Out[0]
	w, x := c.window(c.spread(c.In[0]))
	switch {
	case x == nil && out.Shape.Size() == 0 && c.In[0].Shape.Known():
		return []*Array{c.Replicate(c.Empty(out.DType, out.Shape))}
	case x == nil || x.Rank() == 0 || !c.In[0].IsSplit() && !x.IsSplit() && !c.outgrows(x):
		return nil
	}
	if len(w.shape) == 0 && !x.IsSplit() {
		return c.Everywhere()
	}
	axis := max(x.Axis, 0)
	read := func(at Place, i int, w window) *Array {
		lo, hi := w.reach(axis)
		if !x.IsSplit() {
			return at.Apply(c.Of, c.windowArgs(w, x.Piece(i), axis, 0)...)[0]
		}
		if start := x.Bounds()[i]; lo >= start && hi <= start+x.Pieces[i].Shape[axis] {
			return at.Apply(c.Of, c.windowArgs(w, x.Pieces[i], axis, start)...)[0]
		}
		return at.Apply(c.Of, c.windowArgs(w, at.Take(x, axis, lo, hi), axis, lo)...)[0]
	}
	j, bounds := w.widest(axis), []int(nil)
	if x.IsSplit() && j == Whole && (len(w.shape) == 0 || !c.outgrows(x)) {
		owner := slices.IndexFunc(x.Bounds(), func(n int) bool { return n > w.origin[axis] }) - 1
		return []*Array{c.Distribute(read(c.At(owner), owner, w))}
	}
	if x.IsSplit() && j != Whole && w.steps[j][axis] > 0 {
		lo, hi := w.part(j, 0, 1).reach(axis)
		bounds = span{(lo + hi - 1) / 2, w.shape[j], w.steps[j][axis]}.staying(x.Bounds())
		if same := refit(x.Bounds(), w.shape[j]); same != nil && hi-lo > 1 {
			bounds = same
		}
	}
	if !x.IsSplit() || j == Whole {
		j = c.roomyAxis(w.shape)
	}
	if bounds == nil || lopsided(bounds) && out.Bytes()*c.Len() > x.Bytes() {
		bounds = Even(w.shape[j], c.Len())
	}
	done := c.Naming(Shift)
	picked := c.Map(j, func(at Place, i int) *Array {
		if bounds[i] == bounds[i+1] {
			return c.Empty(out.DType, resized(out.Shape, j, 0))
		}
		return read(at, i, w.part(j, bounds[i], bounds[i+1]))
	})
	done()
	return []*Array{c.Balanced(picked)}
}

// appendWithin lists boxes that hold those elements of a box of w which lie from lo up to hi
// along an axis of the array. It gives up once there are over maxRuns.
func (w window) appendWithin(boxes []box, b box, axis, lo, hi int) []box {
	part := w
	for j, s := range b {
		part = part.part(j, s.start, s.start+s.count)
	}
	switch from, to := part.reach(axis); {
	case to <= lo || from >= hi || len(boxes) > maxRuns:
		return boxes
	case from >= lo && to <= hi:
		return append(boxes, b)
	}
	j := Whole
	for k, step := range w.steps {
		if b[k].count > 1 && (j == Whole || max(step[axis], -step[axis]) > max(w.steps[j][axis], -w.steps[j][axis])) {
			j = k
		}
	}
	from, to := part.part(j, 0, 1).reach(axis)
	starts := span{from, b[j].count, w.steps[j][axis]}
	inner, innerEnd := starts.within(lo, hi-(to-from)+1)
	if inner < innerEnd {
		boxes = append(boxes, b.with(j, b[j].part(inner, innerEnd, 0)))
	}
	for k, end := starts.within(lo-(to-from)+1, hi); k < end && len(boxes) <= maxRuns; k++ {
		if k == inner && inner < innerEnd {
			k = innerEnd - 1
		} else {
			boxes = w.appendWithin(boxes, b.with(j, b[j].part(k, k+1, 0)), axis, lo, hi)
		}
	}
	return boxes
}

func windowScatter(c *Call) []*Array {
	target, value := c.spread(c.In[0]), c.Sized(c.In[4])
	if !target.IsSplit() {
		if c.InPlace || value.IsSplit() {
			return c.Everywhere()
		}
		return nil
	}
	w, x := c.window(target)
	if shape, _ := c.Known(c.In[2]); slices.Contains(shape, 0) && value.sized() {
		return []*Array{target}
	}
	if x == nil || !value.sized() {
		return nil
	}
	if !x.IsSplit() {
		return c.Everywhere()
	}
	ranked := slices.Concat(slices.Repeat([]int{1}, len(w.shape)), value.Shape)
	value = c.Reshape(value, ranked[len(ranked)-len(w.shape):]...)
	bounds, pieces := x.Bounds(), slices.Clone(x.Pieces)
	for i := range pieces {
		boxes := w.appendWithin(nil, wholeBox(w.shape), x.Axis, bounds[i], bounds[i+1])
		if len(boxes) > maxRuns {
			return nil
		}
		for _, b := range boxes {
			part, from := w, wholeBox(value.Shape)
			for j, s := range b {
				if part = part.part(j, s.start, s.start+s.count); value.Shape[j] > 1 {
					from[j] = s
				}
			}
			at, spec := c.At(i), ops.Spec{DType: value.DType, Shape: from.shape()}
			own := at.assembleOn(at.resizedGrid(at.gridOf(value.Piece(i)), spec.Shape), spec, nil, block{value, from, make([]int, len(from))})
			pieces[i] = at.Update(c.Of, append(c.windowArgs(part, pieces[i], x.Axis, bounds[i]), own)...)
		}
	}
	return []*Array{c.Reshape(c.Join(x.Axis, pieces), target.Shape...)}
}

// windowCoordinates shares out the coordinates of a whole window, which no index picks from.
func windowCoordinates(c *Call) []*Array {
	offset, offsetKnown := c.Known(c.In[1])
	shape, shapeKnown := c.Known(c.In[2])
	strides, stridesKnown := c.Known(c.In[3])
	if !offsetKnown || !shapeKnown || !stridesKnown || len(shape) == 0 || !c.In[0].Shape.Equal(tensor.Shape{0}) {
		return nil
	}
	if !c.WorthSplitting(c.Out[0]) {
		return c.Everywhere()
	}
	axis := c.roomyAxis(shape)
	bounds := Even(shape[axis], c.Len())
	return []*Array{c.Map(axis, func(at Place, i int) *Array {
		own := c.Ints(resized(shape, axis, bounds[i+1]-bounds[i])...)
		return at.Apply(c.Of, c.Ints(), c.Int(offset[0]+bounds[i]*strides[axis]), own, c.In[3], c.In[4])[0]
	})}
}

// correlate divides the sums among the positions, or the weights if there are more of those.
func correlate(c *Call) []*Array {
	if len(c.Out[0].Shape) != 1 {
		return nil
	}
	signal, weights := c.Sized(c.spread(c.In[0])), c.Sized(c.In[1])
	start, startKnown := c.Known(c.In[2])
	count, countKnown := c.Known(c.In[3])
	if !startKnown || !countKnown || !signal.sized() || !weights.sized() || !signal.IsSplit() && !weights.IsSplit() {
		return nil
	}
	defer c.Naming(Shift)()
	sums := func(at Place, weights *Array, start, count int) *Array {
		within := func(n int) int { return min(max(n, 0), signal.Shape[0]) }
		lo := within(start)
		hi := max(within(start+count+weights.Shape[0]-1), lo)
		if count == 0 || weights.Shape[0] == 0 {
			hi = lo
		}
		return at.Apply(c.Of, at.Take(signal, 0, lo, hi), weights, c.Int(start-lo), c.Int(count))[0]
	}
	if count[0] < weights.Shape[0] {
		if !weights.IsSplit() {
			weights = c.SplitEvenly(weights, 0)
		}
		return []*Array{c.Combine("AddV2", c.Each(func(at Place, i int) *Array {
			return sums(at, weights.Pieces[i], start[0]+weights.Bounds()[i], count[0])
		}))}
	}
	bounds := c.resultGrid(signal, c.Out[0])[0].bounds
	if bounds == nil {
		bounds = Even(count[0], c.Len())
	}
	weights = c.Replicate(weights)
	return []*Array{c.Map(0, func(at Place, i int) *Array {
		return sums(at, weights.Pieces[i], start[0]+bounds[i], bounds[i+1]-bounds[i])
	})}
}
