package conv

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// A window's maximum is its last NaN, or else the first of its greatest elements. One that holds only
// padding gives -inf, at index -1. Indices count the elements of one channel of one image.
func init() {
	for _, def := range []ops.Def{
		{Name: "TwMaxPool", Inputs: "input:T", Outputs: "output:T", Kernel: byDType(maxPool[float32], maxPool[float64])},
		{Name: "TwMaxPoolIndices", Inputs: "input:T", Outputs: "indices:int64", Kernel: byDType(maxPoolIndices[float32], maxPoolIndices[float64])},
		{Name: "TwMaxPoolGrad", Inputs: "input:T, gradient:T", Outputs: "output:T", Kernel: byDType(maxPoolGradient[float32], maxPoolGradient[float64])},
	} {
		def.Types, def.Defaults, def.Shape = floats, windowAttrs(ops.Attrs{"window": []int64{}}), poolShape
		def.Axes = func(c *ops.Call) *ops.Axes {
			return &ops.Axes{In: slices.Repeat([][]int{imageLabels}, len(c.In)), Out: [][]int{imageLabels}}
		}
		ops.Register(def)
	}
}

func poolShape(c *ops.Call) error {
	image := c.In[0].Shape
	if err := checkChannels(image); err != nil {
		return err
	}
	if err := checkList(c.Attrs, "window", len(image)-2, 1); err != nil {
		return err
	}
	places, err := slidOver(c.Attrs, image[2:], ops.ShapeOfInts(c.Attrs.Ints("window")))
	if err != nil {
		return err
	}
	if c.Out[0].Shape = slices.Concat(image[:2], places); len(c.In) > 1 {
		if !c.In[1].Shape.Compatible(c.Out[0].Shape) {
			return status.Invalidf("the gradient must have shape %v, not %v", c.Out[0].Shape, c.In[1].Shape)
		}
		c.Out[0].Shape = image
	}
	return nil
}

// mostPlaces bounds those of one maxima.
const mostPlaces = 256

// maxima holds those of some places in some planes, each of which is a channel of an image.
type maxima[T float] struct {
	*window
	plane, planes, place, places int
	// values and winners have lanes entries for each place. A winner is a tap, or -1 where all are -inf.
	lanes   int
	values  []T
	winners []int32
	// corners holds, for each place, where its first tap would be in a plane. reach adds the others.
	corners, reach []int
}

// pool hands all the maxima to use. One thread has all of a plane's, in order.
func pool[T float](c *ops.Call, result tensor.Shape, use func(m *maxima[T])) error {
	image := c.In[0].Shape
	w := windowOf(c.Attrs, image[2:], ops.ShapeOfInts(c.Attrs.Ints("window")), result[2:])
	x, planes, k := tensor.Data[T](c.Args[0]), image[0]*image[1], kernelsFor[T]()
	model := source[T]{frame: w.frame(), groups: 1, channels: 1, lanes: 1, padding: T(math.Inf(-1))}
	if k != nil && planes >= lanes/4 {
		model.lanes = lanes
	}
	if err := model.layOut(); err != nil {
		return err
	}
	tables, err := tensor.New(tensor.Int64, tensor.Shape{2, w.taps.volume()})
	if err != nil {
		return err
	}
	defer tables.Release()
	padded, plain := model.steps(), w.size.steps(1)
	taps, reach := tensor.Data[int](tables)[:w.taps.volume()], tensor.Data[int](tables)[w.taps.volume():]
	for _, table := range []struct {
		offsets []int
		steps   triple
	}{{taps, padded}, {reach, plain}} {
		each := walkOf(once, w.taps, table.steps.times(w.dilation))
		each.list(table.offsets, 0, new([]run))
	}
	rows, corners := walkOf(once, w.places, padded.times(w.stride)), walkOf(once, w.places, plain.times(w.stride))
	var failure atomic.Pointer[error]
	parallel.For(ceilDiv(planes, model.lanes), 4*copyGrain/model.plane, func(lo, hi int) {
		s, scratch := model, workspaces.Get().(*workspace)
		defer workspaces.Put(scratch)
		if err := s.reserve(1); err != nil {
			failure.Store(&err)
			return
		}
		defer s.release()
		m := maxima[T]{window: &w, lanes: s.lanes, reach: reach}
		for m.plane = lo * s.lanes; m.plane < min(hi*s.lanes, planes); m.plane += s.lanes {
			m.planes = min(s.lanes, planes-m.plane)
			s.groups = m.planes
			s.load(x[m.plane*w.size.volume():], 1)
			for m.place = 0; m.place < rows.size() && c.Context.Err() == nil; m.place += mostPlaces {
				m.places = min(mostPlaces, rows.size()-m.place)
				m.values, m.winners = sized[T](&scratch.sums, m.places*s.lanes), sized[int32](&scratch.part, m.places*s.lanes)
				offsets := sized[int](&scratch.rows, m.places)
				rows.list(offsets, m.place, &scratch.runs)
				if _ = s.data[offsets[m.places-1]+taps[len(taps)-1]+s.lanes-1]; s.lanes > 1 {
					k.maxima(address(m.values), address(m.winners), address(s.data), offsets, taps)
				} else {
					m.find(s.data, offsets, taps)
				}
				m.corners = offsets
				corners.list(m.corners, m.place, &scratch.runs)
				use(&m)
			}
		}
	})
	if err := failure.Load(); err != nil {
		return *err
	}
	return c.Context.Err()
}

// find is the portable kernel, for one lane.
func (m *maxima[T]) find(source []T, rows, taps []int) {
	for i, row := range rows {
		best, winner := T(math.Inf(-1)), -1
		for tap, offset := range taps {
			if value := source[row+offset]; value > best || value != value {
				best, winner = value, tap
			}
		}
		m.values[i], m.winners[i] = best, int32(winner)
	}
}

// indices sets where each of one plane's maxima is.
func (m *maxima[T]) indices(indices []int64, lane int) {
	margin, winners, reach := m.before.dot(m.size.steps(1)), m.winners[lane:], m.reach
	for i, corner := range m.corners {
		if tap := winners[i*m.lanes]; tap >= 0 {
			indices[i] = int64(corner + reach[tap] - margin)
		} else {
			indices[i] = int64(m.firstInside(m.place + i))
		}
	}
}

// firstInside returns the index of the first element of a window that is not padding, or -1.
func (w *window) firstInside(place int) int {
	var at triple
	for axis := 2; axis >= 0; axis-- {
		start := place%w.places[axis]*w.stride[axis] - w.before[axis]
		tap := ceilDiv(max(-start, 0), w.dilation[axis])
		if at[axis] = start + tap*w.dilation[axis]; tap >= w.taps[axis] || at[axis] >= w.size[axis] {
			return -1
		}
		place /= w.places[axis]
	}
	return at.dot(w.size.steps(1))
}

func maxPool[T float](c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	y, places := tensor.Data[T](out), out.Shape()[2:].Size()
	return pool(c, out.Shape(), func(m *maxima[T]) {
		transpose(y[m.plane*places+m.place:], places, m.values, m.lanes, m.places, m.planes)
	})
}

func maxPoolIndices[T float](c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	indices, places := tensor.Data[int64](out), out.Shape()[2:].Size()
	return pool(c, out.Shape(), func(m *maxima[T]) {
		for lane := range m.planes {
			m.indices(indices[(m.plane+lane)*places+m.place:], lane)
		}
	})
}

func maxPoolGradient[T float](c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	gradient, places := tensor.Data[T](c.Args[1]), c.In[1].Shape[2:].Size()
	volume := out.Shape()[2:].Size()
	return pool(c, c.In[1].Shape, func(m *maxima[T]) {
		var indices [mostPlaces]int64
		for lane := range m.planes {
			plane := tensor.Data[T](out)[(m.plane+lane)*volume:][:volume]
			if m.place == 0 {
				clear(plane)
			}
			m.indices(indices[:], lane)
			for i, g := range gradient[(m.plane+lane)*places+m.place:][:m.places] {
				if indices[i] >= 0 {
					plane[indices[i]] += g
				}
			}
		}
	})
}
