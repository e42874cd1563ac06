package conv

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// mostSize bounds attributes and a window's elements, so that no product of two overflows.
const mostSize = math.MaxInt32

// windowAttrs adds the attributes that say how a window slides, each with an entry for every axis
// of space. "before" and "after" are the padding, and a negative "after" leaves the end unread.
func windowAttrs(attrs ops.Attrs) ops.Attrs {
	for _, name := range []string{"strides", "dilations", "before", "after"} {
		attrs[name] = []int64{}
	}
	return attrs
}

func checkList(attrs ops.Attrs, name string, rank int, least int64) error {
	values := attrs.Ints(name)
	if len(values) != rank {
		return status.Invalidf("%s must have an entry for each of %d axes of space, not %v", name, rank, values)
	}
	for _, value := range values {
		if value < least || value > mostSize {
			return status.Invalidf("%s must be from %d to %d, not %v", name, least, mostSize, values)
		}
	}
	return nil
}

// slidOver checks the attributes, and counts the places of a window along each axis of space.
func slidOver(attrs ops.Attrs, space, taps tensor.Shape) (tensor.Shape, error) {
	if len(space) < 1 || len(space) > 3 {
		return nil, status.Invalidf("needs 1 to 3 axes of space after the batch and the channels, not %d", len(space))
	}
	for _, list := range []struct {
		name  string
		least int64
	}{{"strides", 1}, {"dilations", 1}, {"before", 0}, {"after", -mostSize}} {
		if err := checkList(attrs, list.name, len(space), list.least); err != nil {
			return nil, err
		}
	}
	places, elements := tensor.UnknownDims(len(space)), 1
	for i, size := range space {
		if taps[i] == tensor.Unknown {
			continue
		}
		if taps[i] == 0 || taps[i] > mostSize/elements {
			return nil, status.Invalidf("a window must have from 1 to %d elements, not shape %v", mostSize, taps)
		}
		if elements *= taps[i]; size == tensor.Unknown {
			continue
		}
		padded := size + int(attrs.Ints("before")[i]+attrs.Ints("after")[i])
		span := (taps[i]-1)*int(attrs.Ints("dilations")[i]) + 1
		if span > padded {
			return nil, status.Invalidf("a window that spans %d elements does not fit axis %d, which has %d with its padding", span, i+2, padded)
		}
		places[i] = (padded-span)/int(attrs.Ints("strides")[i]) + 1
	}
	return places, nil
}

// triple has an entry for each axis of space. Arrays of fewer axes lack the first ones.
type triple [3]int

func tripleOf[N int | int64](values []N, missing int) triple {
	t := triple{missing, missing, missing}
	for i, value := range values {
		t[len(t)-len(values)+i] = int(value)
	}
	return t
}

func (t triple) volume() int { return t[0] * t[1] * t[2] }

// steps returns the distances along each axis in an array of these sizes, whose elements are unit apart.
func (t triple) steps(unit int) triple { return triple{t[1] * t[2] * unit, t[2] * unit, unit} }

func (t triple) times(u triple) triple { return triple{t[0] * u[0], t[1] * u[1], t[2] * u[2]} }

func (t triple) dot(u triple) int { return t[0]*u[0] + t[1]*u[1] + t[2]*u[2] }

// window says that at place p, tap t reads element p*stride + t*dilation - before of an image.
type window struct {
	size, taps, places       triple
	stride, dilation, before triple
}

func windowOf(attrs ops.Attrs, space, taps, places tensor.Shape) window {
	return window{
		tripleOf(space, 1), tripleOf(taps, 1), tripleOf(places, 1),
		tripleOf(attrs.Ints("strides"), 1), tripleOf(attrs.Ints("dilations"), 1), tripleOf(attrs.Ints("before"), 0),
	}
}

// frame returns the padding of the image that the window needs.
func (w *window) frame() frame {
	f := frame{size: w.size, before: w.before}
	for i := range f.padded {
		f.padded[i] = max(w.before[i]+w.size[i], (w.places[i]-1)*w.stride[i]+(w.taps[i]-1)*w.dilation[i]+1)
	}
	return f
}
