package order

import (
	"math/bits"
	"slices"
	"sort"
	"time"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TwMerge merges part "index" of each run, as TwCutRun gives them, into a tensor of the given shape. Equal
// elements keep the order of their runs. With "whole", the part at that index is all of its run, whose memory
// the result takes if it can. TwMergeOrigins gives in place of each element the number of its run.
func init() {
	ops.Register(ops.Def{
		Name: "TwMerge", Inputs: "cuts:int64, shape:int64, parts:N*T", Outputs: "merged:T",
		Defaults: ops.Attrs{"axis": int64(-1), "index": int64(0), "descending": false, "nans_first": false, "whole": false},
		Shape:    mergeShape, Kernel: laned{output: true}.denseIfUnwieldy(merge),
	})
	ops.Register(ops.Def{
		Name: "TwMergeOrigins", Inputs: "cuts:int64, shape:int64, parts:N*T", Outputs: "origins:out_type",
		Types: map[string]tensor.DTypeSet{"out_type": originTypes},
		Defaults: ops.Attrs{
			"axis": int64(-1), "index": int64(0), "descending": false, "nans_first": false, "whole": false, "out_type": tensor.Uint8,
		},
		Shape: mergeShape, Kernel: laned{output: true}.denseIfUnwieldy(merge),
	})
}

// mergeLength is about the number of elements that are merged at a time, within the cache.
const mergeLength = 1 << 13

func mergeShape(c *ops.Call) (err error) {
	cuts, runs := c.In[0].Shape, len(c.In)-2
	if runs == 0 || !cuts.Compatible(tensor.Shape{runs, tensor.Unknown, tensor.Unknown}) {
		return status.Invalidf("cuts of shape %v do not suit %d runs", cuts, runs)
	}
	if err := checkVectors(c.In[2:]); err != nil {
		return err
	}
	if c.Name == "TwMergeOrigins" && c.Out[0].DType == tensor.Uint8 && runs > 1<<8 {
		return status.Invalidf("the numbers of %d runs do not fit uint8", runs)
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
	out     *tensor.Tensor
	parts   []*tensor.Tensor
	origins bool
	// shared is the part that has the output's memory, or -1.
	shared int
	stride int
	way    direction
}

func merge(c *ops.Call) error {
	axis, _ := ops.Axis(c.Attrs.Int("axis"), len(c.Out[0].Shape))
	l, index, uncut := lanesOf(c.Out[0].Shape, axis), c.Attrs.Int("index"), c.Attrs.Bool("whole")
	m := merger{parts: c.Args[2:], origins: c.Name == "TwMergeOrigins", shared: -1, stride: l.stride, way: directionOf(c.Attrs)}
	if uncut && (l.count != 1 || index >= len(m.parts)) {
		return status.Invalidf("part %d of %d cannot be a whole run of %d lanes", index, len(m.parts), l.count)
	}
	whole, err := m.wholeLanes(l, c.Args[0], index, uncut)
	if err != nil {
		return err
	}
	var reusable []int
	if uncut && !m.origins && !tensor.Complexes.Has(c.In[2].DType) {
		reusable = []int{2 + index}
		awaitSole(m.parts[index])
	}
	if m.out, err = c.Reuse(0, reusable...); err != nil || m.out.Size() == 0 {
		return err
	}
	if uncut && m.out.Overlaps(m.parts[index]) {
		m.shared = index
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

// awaitSole waits for links to let go of a run whose other parts have arrived, which they hear of a
// moment later. Something else may hold it, so it waits no longer than fresh memory would take.
func awaitSole(run *tensor.Tensor) {
	const bytesPerNanosecond = 2
	deadline := time.Now().Add(time.Duration(len(run.Bytes()) / bytesPerNanosecond))
	for !run.SoleOwner() && time.Now().Before(deadline) {
		time.Sleep(50 * time.Microsecond)
	}
}

// wholeLanes returns a block for each lane.
func (m merger) wholeLanes(l lanes, cuts *tensor.Tensor, part int, uncut bool) ([]block, error) {
	blocks, lo := make([]block, l.count), make([]int, len(m.parts))
	for lane := range blocks {
		hi, total := slices.Clone(lo), 0
		for i, x := range m.parts {
			cut := tensor.Data[int64](cuts)[(i*l.count+lane)*cuts.Shape()[2]+part:]
			n := int(cut[1] - cut[0])
			if uncut && i == part {
				lo[i] = int(cut[0])
			}
			if n < 0 || lo[i] < 0 || n > x.Size()-lo[i] {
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
	dtype, taken, ends := m.parts[0].DType(), make([][]byte, len(m.parts)), []int{0}
	for i, x := range m.parts {
		taken[i], ends = x.Bytes()[b.lo[i]*dtype.Size():b.hi[i]*dtype.Size()], append(ends, ends[i]+b.hi[i]-b.lo[i])
	}
	all, err := w.hold(joined(dtype, taken))
	if err != nil {
		return err
	}
	order, err := w.hold(sorted(all, 0, m.way, true))
	if err != nil {
		return err
	}
	positions := tensor.Data[int64](order)
	for i, position := range positions {
		if m.origins {
			next, _ := slices.BinarySearch(ends, int(position)+1)
			positions[i] = int64(next - 1)
		} else {
			copyElement(m.out, b.start+i*m.stride, all, int(position))
		}
	}
	if m.origins {
		putOrigins(m.out, b.start, m.stride, positions)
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
	// All scratch is taken first, since nothing may fail once a part has been overwritten.
	var w workspace
	defer w.release()
	most := min(step*len(parts), m.out.Size())
	threads := make([]mergeThread[W, K], max(min(parallel.Threads(), len(blocks)/16), 1))
	for i := range threads {
		t := &threads[i]
		t.merger, t.codec, t.blocks = m, c, blocks[i*len(blocks)/len(threads):(i+1)*len(blocks)/len(threads)]
		t.keys.keys, t.spare.keys = borrow[K](&w, most), borrow[K](&w, most)
		if m.origins {
			t.keys.order, t.spare.order = borrow[int64](&w, most), borrow[int64](&w, most)
		} else if m.shared >= 0 {
			t.saved = borrow[W](&w, step)
		}
	}
	if w.err != nil {
		return w.err
	}
	if m.shared >= 0 {
		makeWay(parts[m.shared], m.shared, threads)
	}
	parallel.For(len(threads), 1, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			threads[i].run(parts)
		}
	})
	return nil
}

// mergeThread merges some adjacent blocks.
type mergeThread[W word, K key] struct {
	merger
	codec       codec[K]
	blocks      []block
	keys, spare run[K]
	// moved is how far its elements of the shared part have gone, and saved has room for a block's.
	moved int
	saved []W
}

// makeWay moves each thread's elements of the shared part to the end of
// what that thread fills. So it reads each of them before it writes there.
func makeWay[W word, K key](memory []W, part int, threads []mergeThread[W, K]) {
	move := func(i int, forwards bool) {
		t, end := &threads[i], len(memory)
		if i+1 < len(threads) {
			end = threads[i+1].blocks[0].start
		}
		lo, hi := t.blocks[0].lo[part], t.blocks[len(t.blocks)-1].hi[part]
		if t.moved = end - hi; t.moved != 0 && t.moved > 0 == forwards {
			tensor.Copy(memory[lo+t.moved:], memory[lo:hi])
		}
	}
	for i := range threads {
		move(i, false)
	}
	for i := range slices.Backward(threads) {
		move(i, true)
	}
}

func (t *mergeThread[W, K]) run(parts [][]W) {
	taken := make([][]W, len(parts))
	for _, b := range t.blocks {
		for i, part := range parts {
			if i == t.shared {
				taken[i] = part[b.lo[i]+t.moved : b.hi[i]+t.moved]
			} else {
				taken[i] = part[b.lo[i]:b.hi[i]]
			}
		}
		t.mergeBlock(b.start, taken)
	}
}

func (t *mergeThread[W, K]) mergeBlock(start int, parts [][]W) {
	r, c, ends, lossy := t.keys, t.codec, make([]int, 1, len(parts)+1), false
	for i, part := range parts {
		if at, n := ends[len(ends)-1], len(part); n > 0 {
			lossy = encode(r.keys[at:at+n], part, 1, c) || lossy
			for j := at; t.origins && j < at+n; j++ {
				r.order[j] = int64(i)
			}
			ends = append(ends, at+n)
		}
	}
	if r = r.mergeAll(t.spare, ends); t.origins {
		putOrigins(t.out, start, t.stride, r.order)
		return
	}
	if lossy && t.shared >= 0 {
		parts[t.shared] = append(t.saved[:0], parts[t.shared]...)
	}
	out := tensor.Data[W](t.out)[start:]
	if decode(out, t.stride, r.keys, c); !lossy {
		return
	}
	zeros, nans := c.specials(r.keys)
	for _, part := range parts {
		zeros, nans = restore(out, t.stride, part, lanes{1, len(part), 1}, zeros, nans, c)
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
	i, j := mergeWide(out, keys[:middle], keys[middle:])
	front, back := i+j, len(out)-1
	j, lastI, lastJ := j+middle, middle-1, len(keys)-1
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
