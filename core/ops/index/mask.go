package index

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// These are GatherNd and TensorScatterUpdate at the Where of a mask over
// the leading axes, with no list of coordinates. One update serves for any number.
func init() {
	ops.Register(ops.Def{
		Name: "TwMask", Inputs: "input:T, mask:bool", Outputs: "output:T",
		Shape: maskShape, Kernel: readMasked, Axes: maskAxes, Shrinks: true,
		Decompose: func(b *ops.Builder, in []ops.Value) ops.Value { return b.Op("GatherNd", in[0], b.Op("Where", in[1])) },
	})
	ops.Register(ops.Def{
		Name: "TwMaskUpdate", Inputs: "tensor:T, mask:bool, updates:T", Outputs: "output:T",
		Shape: maskUpdateShape, Kernel: writeMasked, Axes: maskAxes,
		Decompose: func(b *ops.Builder, in []ops.Value) ops.Value {
			places, rest := b.Op("Where", in[1]), b.Ints(-1)
			count, row := b.Op("Slice", b.Shape(places), b.Ints(0), b.Ints(1)), b.Op("Slice", b.Shape(in[2]), b.Ints(1), rest)
			return b.Op("TensorScatterUpdate", in[0], places, b.Op("BroadcastTo", in[2], b.Op("ConcatV2", count, row, b.Int(0))))
		},
	})
}

// maskShape lets a mask's axis be empty whatever the size there, as NumPy does.
func maskShape(c *ops.Call) error {
	shape, mask := c.In[0].Shape, c.In[1].Shape
	fits := func(own, size int) bool { return own <= 0 || own == size || size == tensor.Unknown }
	if len(mask) == 0 || len(mask) > len(shape) || !slices.EqualFunc(mask, shape[:len(mask)], fits) {
		return status.Errorf(status.OutOfRange, "a mask of shape %v does not match shape %v from axis 0", mask, shape)
	}
	c.Out[0].Shape = slices.Concat(tensor.Shape{tensor.Unknown}, shape[len(mask):])
	return nil
}

func maskUpdateShape(c *ops.Call) error {
	if err := maskShape(c); err != nil {
		return err
	}
	picked, updates := c.Out[0].Shape, c.In[2].Shape
	if mask := c.In[1].Value; mask != nil && (len(updates) == 0 || updates[0] != 1) {
		picked[0] = slices.Max(countFlags(mask.Bytes()))
	}
	if c.Out[0].Shape = c.In[0].Shape; !picked.Compatible(updates) {
		return status.Invalidf("cannot broadcast updates of shape %v to shape %v, which the mask picks", updates, picked)
	}
	return nil
}

// maskAxes lets the axes of the rows be divided.
func maskAxes(c *ops.Call) *ops.Axes {
	row := ops.Labels(len(c.In[0].Shape) - len(c.In[1].Shape))
	all, picked := slices.Concat(wholes(len(c.In[1].Shape)), row), slices.Concat(wholes(1), row)
	if len(c.In) == 2 {
		return &ops.Axes{In: [][]int{all}, Out: [][]int{picked}}
	}
	return &ops.Axes{In: [][]int{all, nil, picked}, Out: [][]int{all}}
}

// stretch is how many flags a thread takes at a time.
const stretch = 16 << 10

// packFlags gives a bit for each of the first 64 flags.
func packFlags(flags []byte) (packed uint64) {
	if len(flags) < 64 {
		var padded [64]byte
		copy(padded[:], flags)
		flags = padded[:]
	}
	const low = 0x7f7f7f7f7f7f7f7f
	if *(*[64]byte)(flags) == [64]byte{} {
		return 0
	}
	for i := range 8 {
		word := binary.LittleEndian.Uint64(flags[8*i:])
		packed |= (word&low + low | word) &^ low >> 7 * 0x0102040810204080 >> 56 << (8 * i)
	}
	return packed
}

// countFlags gives the number of set flags before each stretch, and in all.
func countFlags(flags []byte) []int {
	before := make([]int, (len(flags)+stretch-1)/stretch+1)
	parallel.For(len(before)-1, 16, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			part := flags[i*stretch : min((i+1)*stretch, len(flags))]
			before[i+1] = len(part) - bytes.Count(part, []byte{0})
		}
	})
	for i := range before[1:] {
		before[i+1] += before[i]
	}
	return before
}

// eachFlagged calls some with batches of the positions of set flags, and run with long runs of them. Both get
// the number of set flags before. It gives no more than were counted, though borrowed flags may have changed since.
func eachFlagged(flags []byte, before []int, width int, some func(rows []int, first int), run func(row, n, first int)) {
	const full = ^uint64(0)
	parallel.For(len(before)-1, max(16/max(width, 1), 1), func(lo, hi int) {
		var room [batch]int
		n, first, end := 0, before[lo], min(hi*stretch, len(flags))
		for at := lo * stretch; at < end; at += 64 {
			packed := packFlags(flags[at:end])
			for rest := packed; rest != 0 && packed != full; rest &= rest - 1 {
				room[n&(batch-1)] = at + bits.TrailingZeros64(rest)
				n++
			}
			if n > batch-64 || n > 0 && (at+64 >= end || packed == full) {
				n = min(n, before[hi]-first)
				some(room[:n], first)
				n, first = 0, first+n
			}
			if packed == full {
				length := bytes.IndexByte(flags[at:end], 0)
				if length < 0 {
					length = end - at
				}
				length = max(length&^63, 64)
				count := min(length, before[hi]-first)
				run(at, count, first)
				at, first = at+length-64, first+count
			}
		}
	})
}

func readMasked(c *ops.Call) error {
	flags, row := c.Args[1].Bytes(), c.Out[0].Shape[1:]
	before := countFlags(flags)
	out, err := c.AllocShape(0, slices.Concat(tensor.Shape{before[len(before)-1]}, row))
	if err != nil || out.Size() == 0 {
		return err
	}
	dst, src, width := out.Bytes(), c.Args[0].Bytes(), row.Size()*out.DType().Size()
	eachFlagged(flags, before, width,
		func(rows []int, first int) { readRows(dst[first*width:], src, rows, width) },
		func(row, n, first int) { tensor.Copy(dst[first*width:][:n*width], src[row*width:]) })
	return nil
}

func writeMasked(c *ops.Call) error {
	out, err := writableInput(c)
	if err != nil || c.Args[2].Size() == 0 {
		return err
	}
	flags, src, count := c.Args[1].Bytes(), c.Args[2].Bytes(), c.In[2].Shape[0]
	before, width := countFlags(flags), len(src)/count
	if count == 1 && width <= 8 {
		src = bytes.Repeat(src, min(batch, len(flags)))
	}
	eachFlagged(flags, before, width, func(rows []int, first int) {
		switch {
		case count > 1:
			writeRows(out.Bytes(), src[first*width:], rows, width)
		case width <= 8:
			writeRows(out.Bytes(), src, rows, width)
		default:
			for _, row := range rows {
				copy(out.Bytes()[row*width:], src)
			}
		}
	}, func(row, n, first int) {
		dst := out.Bytes()[row*width:][:n*width]
		if count > 1 {
			tensor.Copy(dst, src[first*width:])
			return
		}
		for len(dst) > 0 {
			dst = dst[copy(dst, src):]
		}
	})
	return nil
}
