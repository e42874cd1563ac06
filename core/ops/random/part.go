package random

import (
	"context"
	"math"
	"math/bits"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// These ops make one device's share of a draw on a mesh, with the very numbers that the whole has there.
func init() {
	// TwDrawPart is the stateless op "draw" of the other inputs, but begins with element first.
	ops.Register(ops.Def{
		Name: "TwDrawPart", Inputs: "shape:int64, " + keyed + ", first:int64, bounds:N*dtype", Outputs: "output:dtype",
		Required: ops.Attrs{"draw": ""}, Nests: []string{"draw"}, Shape: partShape, Kernel: drawPart,
	})
	// TwShuffledRange gives the rows that StatelessShuffle of n rows puts from lo up to hi.
	ops.Register(ops.Def{
		Name: "TwShuffledRange", Inputs: "n_lo_hi:int64, " + keyed, Outputs: "rows:out_type",
		Types: arg.Indices("out_type"), Defaults: ops.Attrs{"out_type": tensor.Int64},
		Shape: shuffledRangeShape, Kernel: shuffledRange,
	})
}

// distributions is by stateless op.
var distributions = map[string]distribution{
	"StatelessRandomUniformV2": uniform, "StatelessRandomNormalV2": normal, "StatelessTruncatedNormalV2": truncatedNormal,
	"StatelessRandomUniformIntV2": integers, "StatelessRandomUniformFullIntV2": fullIntegers,
}

func partShape(c *ops.Call) error {
	first, _, err := arg.Int(c.In[4], "first")
	switch {
	case err != nil:
		return err
	case first < 0 || first > arg.MaxSize:
		return status.Invalidf("cannot draw from %s at element %d", c.Nested["draw"].Name, first)
	}
	c.Out[0].Shape, err = nestedShape(c, slices.Concat(c.In[:4], c.In[5:]))
	return err
}

// nestedShape returns the shape that the op "draw" gives for those inputs.
func nestedShape(c *ops.Call, in []ops.Spec) (tensor.Shape, error) {
	whole := ops.Call{Op: c.Nested["draw"], In: in}
	if distributions[whole.Name] == nil {
		return nil, status.Invalidf("cannot draw from %s", whole.Name)
	}
	if err := whole.Infer(); err != nil {
		return nil, err
	}
	if c.Out[0].DType != whole.Out[0].DType {
		return nil, status.Errorf(status.DType, "%s gives %v, not %v", whole.Name, whole.Out[0].DType, c.Out[0].DType)
	}
	return whole.Out[0].Shape, nil
}

// drawPart makes the elements before the first whole group apart from the rest.
func drawPart(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	draw, first, s := distributions[c.Nested["draw"].Name], arg.At(c.Args[4], 0), keyedStream(c.Args, 0)
	within := boundsOf(c.Args[5:], 0)
	head, width := min(-first&(group-1), out.Size()), out.DType().Size()
	if head > 0 {
		edge, err := tensor.New(out.DType(), tensor.Shape{group})
		if err != nil {
			return err
		}
		defer edge.Release()
		draw(edge, s, first-first%group, within)
		copy(out.Bytes(), edge.Bytes()[first%group*width:])
	}
	rest := out.View(out.DType(), tensor.Shape{out.Size() - head}, head*width)
	defer rest.Release()
	draw(rest, s, first+head, within)
	return nil
}

func shuffledRangeShape(c *ops.Call) error {
	given, known, err := arg.PerAxis(c.In[0], "n, lo and hi", 3)
	if c.Out[0].Shape = tensor.UnknownDims(1); err != nil {
		return err
	}
	if known {
		n, lo, hi := given[0], given[1], given[2]
		if !slices.IsSorted([]int{0, lo, hi, n, math.MaxUint32}) || c.Out[0].DType == tensor.Int32 && n > math.MaxInt32 {
			return status.Invalidf("cannot shuffle the rows from %d to %d of %d", lo, hi, n)
		}
		c.Out[0].Shape[0] = hi - lo
	}
	return checkKey(c.In)
}

func shuffledRange(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	n, lo, s := arg.At(c.Args[0], 0), arg.At(c.Args[0], 1), keyedStream(c.Args, 0)
	if out.DType() == tensor.Int32 {
		return shuffledRows(c.Context, tensor.Data[int32](out), s, n, lo)
	}
	return shuffledRows(c.Context, tensor.Data[int64](out), s, n, lo)
}

// shuffledRows lists all n rows, which is several times as fast, if that takes little of the free memory.
func shuffledRows[T int32 | int64](ctx context.Context, rows []T, s stream, n, lo int) error {
	if free := tensor.Limit() - tensor.LiveBytes(); n > max(1<<20, 2*len(rows), int(free/16)) {
		return unshuffle(ctx, rows, s, n, lo)
	}
	all, err := tensor.New(tensor.Uint32, tensor.Shape{n})
	if err != nil {
		return err
	}
	defer all.Release()
	permute(tensor.Data[uint32](all), s, lo+len(rows))
	for i, row := range tensor.Data[uint32](all)[lo:][:len(rows)] {
		rows[i] = T(row)
	}
	return nil
}

// unshuffle undoes permute's swaps from the last that matters, and follows
// only the rows that it was asked for. Of the others it keeps a bit each.
func unshuffle[T int32 | int64](ctx context.Context, wanted []T, s stream, n, lo int) error {
	slots, hi := len(wanted)*3/2+1, lo+len(wanted)
	room, err := tensor.Zeros(tensor.Uint32, tensor.Shape{slots + n/32 + 1})
	if err != nil {
		return err
	}
	defer room.Release()
	rows := followed[T]{wanted, tensor.Data[uint32](room)[:slots], tensor.Data[uint32](room)[slots:]}
	var words [256]uint32
	for i := hi - 1; i >= 0; i-- {
		if i == hi-1 || (i+1)%len(words) == 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
			s.skip(uint64(i / len(words) * len(words) / 4)).read(words[:])
		}
		j := i + int(words[i%len(words)]%uint32(n-i))
		if rows.taken[j>>5]>>(j&31)&1 != 0 {
			rows.add(rows.remove(j), i)
		}
		if i >= lo {
			rows.add(i-lo, j)
		}
	}
	return nil
}

// followed is a hash table, with linear probing, of rows by their positions.
type followed[T int32 | int64] struct {
	positions []T
	// slots holds one more than a row's number, or 0. One is always free.
	slots []uint32
	// taken has a bit for each position.
	taken []uint32
}

func (f followed[T]) home(position int) int {
	slot, _ := bits.Mul64(uint64(position)*0x9E3779B97F4A7C15, uint64(len(f.slots)))
	return int(slot)
}

func (f followed[T]) next(slot int) int {
	if slot++; slot == len(f.slots) {
		return 0
	}
	return slot
}

func (f followed[T]) add(row, position int) {
	slot := f.home(position)
	for f.slots[slot] != 0 {
		slot = f.next(slot)
	}
	f.slots[slot], f.positions[row] = uint32(row+1), T(position)
	f.taken[position>>5] |= 1 << (position & 31)
}

func (f followed[T]) remove(position int) (row int) {
	gap := f.home(position)
	for f.positions[f.slots[gap]-1] != T(position) {
		gap = f.next(gap)
	}
	row = int(f.slots[gap]) - 1
	f.taken[position>>5] &^= 1 << (position & 31)
	for slot := f.next(gap); f.slots[slot] != 0; slot = f.next(slot) {
		// A row moves back into the gap unless its home lies after that.
		if home := f.home(int(f.positions[f.slots[slot]-1])); uint(slot-home) >= uint(slot-gap) {
			f.slots[gap], gap = f.slots[slot], slot
		}
	}
	f.slots[gap] = 0
	return row
}
