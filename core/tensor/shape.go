package tensor

import (
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/tensorwire/tensorwire/core/status"
)

// MaxRank is the most dimensions that a tensor may have; it is NumPy's limit.
const MaxRank = 64

// maxBytes bounds a tensor well below where size arithmetic would overflow.
const maxBytes = 1 << 48

// Unknown stands for a size that only running the op will tell.
const Unknown = -1

// Shape lists sizes, outermost first; an empty one is a scalar's. Shapes are
// shared freely, so they are never changed in place. Only shape rules see
// Unknown sizes and UnknownRank; a tensor's shape is always known.
type Shape []int

// UnknownRank is the shape about which nothing is known.
var UnknownRank = Shape{-2}

// UnknownDims returns a shape of the given rank whose sizes are all Unknown.
func UnknownDims(rank int) Shape { return slices.Repeat(Shape{Unknown}, rank) }

// HasRank reports whether the number of dimensions is known.
func (s Shape) HasRank() bool { return len(s) != 1 || s[0] != -2 }

// Known reports whether every size is known.
func (s Shape) Known() bool {
	for _, n := range s {
		if n < 0 {
			return false
		}
	}
	return true
}

// Size is the number of elements, or Unknown.
func (s Shape) Size() int {
	size := 1
	for _, n := range s {
		if n < 0 {
			return Unknown
		}
		size *= n
	}
	return size
}

// Equal reports whether the shapes are the same, unknown parts included.
func (s Shape) Equal(other Shape) bool { return slices.Equal(s, other) }

// Compatible reports whether one tensor could have both shapes.
func (s Shape) Compatible(other Shape) bool {
	if !s.HasRank() || !other.HasRank() {
		return true
	}
	return slices.EqualFunc(s, other, func(a, b int) bool { return a == b || a < 0 || b < 0 })
}

// Check refuses a shape whose rank or known sizes no tensor could have.
func (s Shape) Check(d DType) error {
	if len(s) > MaxRank {
		return status.Invalidf("rank %d is over the limit of %d", len(s), MaxRank)
	}
	bytes := uint64(max(d.Size(), 1))
	for _, n := range s {
		if n < Unknown && s.HasRank() {
			return status.Invalidf("shape %v has a negative size", s)
		}
		var overflow uint64
		overflow, bytes = bits.Mul64(bytes, uint64(max(n, 1)))
		if overflow != 0 || bytes > maxBytes {
			return status.Errorf(status.ResourceExhausted, "a %v tensor of shape %v is too large", d, s)
		}
	}
	return nil
}

// String writes the shape as Python would.
func (s Shape) String() string {
	if !s.HasRank() {
		return "(...)"
	}
	return Tuple(s).format("None")
}

// Tuple is integers that a user gave, such as sizes or axes, for quoting in a message.
type Tuple []int

// String writes the integers as Python would.
func (t Tuple) String() string { return t.format("-1") }

func (t Tuple) format(minusOne string) string {
	items := make([]string, len(t))
	for i, n := range t {
		if items[i] = strconv.Itoa(n); n == -1 {
			items[i] = minusOne
		}
	}
	if len(t) == 1 {
		return "(" + items[0] + ",)"
	}
	return "(" + strings.Join(items, ", ") + ")"
}

// Broadcast returns the shape that a and b broadcast to, by NumPy's rule.
func Broadcast(a, b Shape) (Shape, error) {
	switch {
	case !a.HasRank() || !b.HasRank():
		return UnknownRank, nil
	case len(b) == 0 || a.Equal(b):
		return a, nil
	case len(a) == 0:
		return b, nil
	}
	long, short := a, b
	if len(b) > len(a) {
		long, short = b, a
	}
	out := slices.Clone(long)
	tail := out[len(long)-len(short):]
	for i, n := range short {
		switch m := tail[i]; {
		case n == m || n == 1:
		case m == 1 || m == Unknown:
			tail[i] = n
		case n != Unknown:
			return nil, status.Invalidf("shapes %v and %v do not broadcast", a, b)
		}
	}
	return out, nil
}
