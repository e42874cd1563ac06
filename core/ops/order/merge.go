package order

import (
	"math/bits"
	"slices"
	"sort"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TwMerge merges part "index" of each run, as TwCutRun gives them, into a tensor of the given
// shape. Equal elements keep the order of their runs. TwMergeIndices gives in place of each
// element the number that stands at its place in "indices".
func init() {
	defaults := ops.Attrs{"axis": int64(-1), "index": int64(0), "descending": false, "nans_first": false}
	ops.Register(ops.Def{
		Name: "TwMerge", Inputs: "cuts:int64, shape:int64, parts:N*T", Outputs: "merged:T",
		Defaults: defaults, Shape: mergeShape, Kernel: merge,
	})
	ops.Register(ops.Def{
		Name: "TwMergeIndices", Inputs: "cuts:int64, shape:int64, parts:N*T, indices:N*int64", Outputs: "merged:int64",
		Defaults: defaults, Shape: mergeShape, Kernel: merge,
	})
}

// mergeLength is about the number of elements that are merged at a time, within the cache.
const mergeLength = 1 << 13

func runCount(c *ops.Call) int {
	if c.Name == "TwMergeIndices" {
		return (len(c.In) - 2) / 2
	}
	return len(c.In) - 2
}

func mergeShape(c *ops.Call) (err error) {
	cuts, runs := c.In[0].Shape, runCount(c)
	if runs == 0 || !cuts.Compatible(tensor.Shape{runs, tensor.Unknown, tensor.Unknown}) {
		return status.Invalidf("cuts of shape %v do not suit %d runs", cuts, runs)
	}
	for i, part := range c.In[2:] {
		if len(part.Shape) != 1 || !part.Shape.Compatible(c.In[2+i%runs].Shape) {
			return status.Invalidf("needs vectors, and an index for each element, not shape %v", part.Shape)
		}
	}
	if c.Out[0].Shape, err = arg.Shape(c.In[1], "shape"); err != nil || !c.Out[0].Shape.HasRank() {
		return err
	}
	if err := checkCuts(c, c.Out[0].Shape, cuts); err != nil || cuts[2] == tensor.Unknown {
		return err
	}
	return checkIndex(c, max(cuts[2]-1, 0))
}

// block is some elements of each part, which fill a lane of the output from the flat position start.
type block struct {
	start  int
	lo, hi []int
}

// merger holds the arguments of a merge.
type merger struct {
	out *tensor.Tensor
	// indices is empty unless the output takes them.
	parts, indices []*tensor.Tensor
	stride         int
	way            direction
}

func merge(c *ops.Call) error {
	axis, _ := ops.Axis(c.Attrs.Int("axis"), len(c.Out[0].Shape))
	l, runs := lanesOf(c.Out[0].Shape, axis), runCount(c)
	m := merger{parts: c.Args[2:][:runs], indices: c.Args[2+runs:], stride: l.stride, way: directionOf(c.Attrs)}
	whole, err := m.wholeLanes(l, c.Args[0], c.Attrs.Int("index"))
	if err != nil {
		return err
	}
	if m.out, err = c.Alloc(0); err != nil || m.out.Size() == 0 {
		return err
	}
	switch dtype := c.In[2].DType; {
	case tensor.Complexes.Has(dtype):
		for i := 0; err == nil && i < len(whole); i++ {
			err = m.bySorting(whole[i])
		}
		return err
	case dtype.Size() == 1:
		return mergeReal[uint8, uint32](m, whole)
	case dtype.Size() == 2:
		return mergeReal[uint16, uint32](m, whole)
	case dtype.Size() == 4:
		return mergeReal[uint32, uint32](m, whole)
	}
	return mergeReal[uint64, uint64](m, whole)
}

// wholeLanes returns a block for each lane.
func (m merger) wholeLanes(l lanes, cuts *tensor.Tensor, part int) ([]block, error) {
	blocks, lo := make([]block, l.count), make([]int, len(m.parts))
	for lane := range blocks {
		hi, total := slices.Clone(lo), 0
		for i, x := range m.parts {
			cut := tensor.Data[int64](cuts)[(i*l.count+lane)*cuts.Shape()[2]+part:]
			n := int(cut[1] - cut[0])
			if n < 0 || n > x.Size()-lo[i] {
				return nil, status.Errorf(status.OutOfRange, "the cuts are out of range for a part of %d elements", x.Size())
			}
			hi[i], total = lo[i]+n, total+n
		}
		if total != l.n {
			return nil, status.Invalidf("the cuts give %d elements for a lane of %d", total, l.n)
		}
		blocks[lane], lo = block{l.start(lane), lo, hi}, hi
	}
	return blocks, nil
}

func (m merger) bySorting(b block) error {
	var w workspace
	defer w.release()
	join := func(parts []*tensor.Tensor) (*tensor.Tensor, error) {
		dtype, taken := parts[0].DType(), make([][]byte, len(parts))
		for i, x := range parts {
			taken[i] = x.Bytes()[b.lo[i]*dtype.Size() : b.hi[i]*dtype.Size()]
		}
		return w.hold(joined(dtype, taken))
	}
	all, err := join(m.parts)
	if err != nil {
		return err
	}
	order, err := w.hold(sorted(all, 0, m.way, true))
	if err == nil && len(m.indices) > 0 {
		all, err = join(m.indices)
	}
	if err != nil {
		return err
	}
	for i, position := range tensor.Data[int64](order) {
		copyElement(m.out, b.start+i*m.stride, all, int(position))
	}
	return nil
}

// divide appends the blocks that make up rest, each of which takes at most step elements from a part.
func divide[W word, K key](blocks []block, rest block, parts [][]W, step, stride int, c codec[K]) []block {
	for {
		// The block ends with the least of the elements that lie a step ahead.
		var last K
		lead := -1
		for i, part := range parts {
			if rest.hi[i]-rest.lo[i] > step {
				if k := c.key(K(part[rest.lo[i]+step-1])); lead < 0 || k < last {
					last, lead = k, i
				}
			}
		}
		if lead < 0 {
			return append(blocks, rest)
		}
		b := block{rest.start, rest.lo, slices.Clone(rest.lo)}
		for i, part := range parts {
			n := step
			if i != lead {
				n = sort.Search(min(step, rest.hi[i]-b.lo[i]), func(j int) bool {
					k := c.key(K(part[b.lo[i]+j]))
					return k > last || k == last && i > lead
				})
			}
			b.hi[i] += n
			rest.start += n * stride
		}
		blocks, rest.lo = append(blocks, b), b.hi
	}
}

func mergeReal[W word, K key](m merger, whole []block) error {
	c, parts := codecOf[K](m.parts[0].DType(), m.way), lists.Map(m.parts, tensor.Data[W])
	step := max(mergeLength/len(parts), 256)
	var blocks []block
	for _, lane := range whole {
		blocks = divide(blocks, lane, parts, step, m.stride, c)
	}
	return withWorkspaces(len(blocks), 16, func(w *workspace, lo, hi int) {
		most := min(step*len(parts), m.out.Size())
		r, spare := run[K]{keys: borrow[K](w, most)}, run[K]{keys: borrow[K](w, most)}
		if len(m.indices) > 0 {
			r.order, spare.order = borrow[int64](w, most), borrow[int64](w, most)
		}
		if w.err != nil {
			return
		}
		for _, b := range blocks[lo:hi] {
			mergeBlock(m, b, parts, c, r, spare)
		}
	})
}

func mergeBlock[W word, K key](m merger, b block, parts [][]W, c codec[K], r, spare run[K]) {
	ends, lossy := make([]int, 1, len(parts)+1), false
	for i, part := range parts {
		if at, n := ends[len(ends)-1], b.hi[i]-b.lo[i]; n > 0 {
			lossy = encode(r.keys[at:at+n], part[b.lo[i]:], 1, c) || lossy
			if ends = append(ends, at+n); r.order != nil {
				copy(r.order[at:at+n], tensor.Data[int64](m.indices[i])[b.lo[i]:])
			}
		}
	}
	if r = r.mergeAll(spare, ends); r.order != nil {
		out := tensor.Data[int64](m.out)[b.start:]
		for i, index := range r.order {
			out[i*m.stride] = index
		}
		return
	}
	out := tensor.Data[W](m.out)[b.start:]
	if decode(out, m.stride, r.keys, c); !lossy {
		return
	}
	zeros, nans := c.specials(r.keys)
	for i, part := range parts {
		zeros, nans = restore(out, m.stride, part[b.lo[i]:], lanes{1, b.hi[i] - b.lo[i], 1}, zeros, nans, c)
	}
}

// mergeAll merges the sorted stretches of r between the ends, in pairs. The result is in r or in spare.
func (r run[K]) mergeAll(spare run[K], ends []int) run[K] {
	for len(ends) > 2 {
		kept := 1
		for i := 0; i+1 < len(ends); i += 2 {
			lo, middle, hi := ends[i], ends[i+1], ends[min(i+2, len(ends)-1)]
			if r.order == nil {
				mergeKeys(spare.keys[lo:hi], r.keys[lo:hi], middle-lo)
			} else {
				spare.slice(lo, hi).mergeFrom(r.slice(lo, hi), middle-lo)
			}
			ends[kept], kept = hi, kept+1
		}
		r, spare, ends = spare, r, ends[:kept]
	}
	return r.slice(0, ends[len(ends)-1])
}

// less gives 1 or 0, without a branch that no CPU could predict.
func less[K key](a, b K) int {
	_, borrowed := bits.Sub64(uint64(a), uint64(b), 0)
	return int(borrowed)
}

// mergeKeys merges the keys before middle with the others. Each step has to wait
// for the one before, so it works from both ends at once.
func mergeKeys[K key](out, keys []K, middle int) {
	i, j, lastI, lastJ := 0, middle, middle-1, len(keys)-1
	front, back := 0, len(out)-1
	for i <= lastI && j <= lastJ {
		for end := front + min(lastI-i, lastJ-j) + 1; front < end; front, back = front+1, back-1 {
			a, b, y, z := keys[i], keys[j], keys[lastI], keys[lastJ]
			out[front], out[back] = min(a, b), max(y, z)
			second, first := less(b, a), less(z, y)
			i, j, lastI, lastJ = i+1-second, j+second, lastI-first, lastJ-1+first
		}
	}
	if i <= lastI {
		copy(out[front:], keys[i:lastI+1])
	} else if j <= lastJ {
		copy(out[front:], keys[j:lastJ+1])
	}
}

// mergeFrom is mergeKeys for runs with an order.
func (r run[K]) mergeFrom(from run[K], middle int) {
	i, j, to := 0, middle, 0
	for ; i < middle && j < len(from.keys); to++ {
		second := less(from.keys[j], from.keys[i])
		next := i + (j-i)&-second
		r.keys[to], r.order[to] = from.keys[next], from.order[next]
		i, j = i+1-second, j+second
	}
	rest := from.slice(i, middle)
	if i == middle {
		rest = from.slice(j, len(from.keys))
	}
	copy(r.keys[to:], rest.keys)
	copy(r.order[to:], rest.order)
}
