package order

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// These ops divide sorted runs that lie on different devices at exact ranks of their merge.
//
// Each run is a tensor that is sorted along an axis. "cuts" has the shape (runs, lanes, ranks), and
// says how many of a lane's elements are known to come before each rank. A round samples every
// run from its cuts onwards, and advances the cuts as far as the samples prove to be safe. That
// leaves them short by at most runs*(step-1) in all, so a round of step 1 makes them exact.
func init() {
	ops.Register(ops.Def{
		Name: "TwSampleRun", Inputs: "run:T, cuts:int64", Outputs: "samples:T",
		Defaults: ops.Attrs{"axis": int64(-1), "index": int64(0), "step": int64(1), "count": int64(1)},
		Shape:    sampleShape, Kernel: sampleRun, Picks: true,
	})
	ops.Register(ops.Def{
		Name: "TwAdvanceCuts", Inputs: "samples:N*T, cuts:int64, sizes:int64, ranks:int64", Outputs: "advanced:int64",
		// "distinct" is for the last round on ascending runs that repeat no element. It moves
		// each cut on past the element of that rank, and its equals, as TwUniqueValues counts them.
		Defaults: ops.Attrs{"step": int64(1), "descending": false, "nans_first": false, "distinct": false, "equal_nan": false},
		Shape:    advanceShape, Kernel: advanceCuts,
	})
	ops.Register(ops.Def{
		Name: "TwCutRun", Inputs: "run:T, cuts:int64", Outputs: "parts:N*T",
		// With "whole", the part at the run's own index is all of the run, as TwMerge then takes it.
		Defaults: ops.Attrs{"axis": int64(-1), "index": int64(0), "whole": false},
		Shape:    cutShape, Kernel: laned{input: true}.denseIfUnwieldy(cutRun),
	})
}

func directionOf(attrs ops.Attrs) direction {
	switch {
	case !attrs.Bool("descending"):
		return ascending
	case attrs.Bool("nans_first"):
		return greatestFirst
	}
	return descending
}

func lanesOf(shape tensor.Shape, axis int) lanes {
	stride := shape[axis+1:].Size()
	return lanes{shape[:axis].Size() * stride, shape[axis], stride}
}

// checkCuts checks that cuts suit a tensor of that shape, whose lanes lie along the op's axis.
func checkCuts(c *ops.Call, shape, cuts tensor.Shape) error {
	axis, err := ops.Axis(c.Attrs.Int("axis"), len(shape))
	if err != nil {
		return err
	}
	want := tensor.UnknownDims(3)
	if others := slices.Concat(shape[:axis], shape[axis+1:]); others.Known() {
		want[1] = others.Size()
	}
	if !cuts.Compatible(want) {
		return status.Invalidf("cuts of shape %v do not suit shape %v along axis %d", cuts, shape, axis)
	}
	return nil
}

func checkIndex(c *ops.Call, count int) error {
	if index := c.Attrs.Int("index"); index < 0 || count != tensor.Unknown && index >= count {
		return status.Invalidf("index %d is out of range for %d", index, count)
	}
	return nil
}

func checkRun(c *ops.Call) error {
	if err := checkCuts(c, c.In[0].Shape, c.In[1].Shape); err != nil {
		return err
	}
	return checkIndex(c, c.In[1].Shape[0])
}

// ownCuts returns the lanes of the op's run, and its cuts for each.
func ownCuts(c *ops.Call) (l lanes, cuts [][]int64, err error) {
	axis, _ := ops.Axis(c.Attrs.Int("axis"), len(c.In[0].Shape))
	l, ranks := lanesOf(c.In[0].Shape, axis), c.In[1].Shape[2]
	if ranks == 0 {
		return l, nil, nil
	}
	own := tensor.Data[int64](c.Args[1])[c.Attrs.Int("index")*l.count*ranks:][:l.count*ranks]
	if slices.ContainsFunc(own, func(cut int64) bool { return cut < 0 || cut > int64(l.n) }) {
		return l, nil, status.Errorf(status.OutOfRange, "a cut is out of range for a run of %d elements", l.n)
	}
	return l, slices.Collect(slices.Chunk(own, ranks)), nil
}

func sampleShape(c *ops.Call) error {
	if err := checkRun(c); err != nil {
		return err
	}
	if c.Attrs.Int("step") < 1 || c.Attrs.Int("count") < 0 {
		return status.Invalidf("cannot take %d samples by steps of %d", c.Attrs.Int("count"), c.Attrs.Int("step"))
	}
	c.Out[0].Shape = tensor.Shape{c.In[1].Shape[1], c.In[1].Shape[2], tensor.Unknown}
	if axis, _ := ops.Axis(c.Attrs.Int("axis"), len(c.In[0].Shape)); c.In[0].Shape[axis] != tensor.Unknown {
		c.Out[0].Shape[2] = min(c.Attrs.Int("count"), c.In[0].Shape[axis]/c.Attrs.Int("step"))
	}
	return nil
}

// sampleRun gives the last element of each step, and zeros beyond the run's end.
func sampleRun(c *ops.Call) error {
	l, cuts, err := ownCuts(c)
	if err != nil {
		return err
	}
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	clear(out.Bytes())
	step, count, to := c.Attrs.Int("step"), out.Shape()[2], 0
	for lane := range cuts {
		for _, cut := range cuts[lane] {
			for k := range min(count, (l.n-int(cut))/step) {
				copyElement(out, to+k, c.Args[0], l.start(lane)+(int(cut)+(k+1)*step-1)*l.stride)
			}
			to += count
		}
	}
	return nil
}

func advanceShape(c *ops.Call) error {
	runs := len(c.In) - 3
	cuts, sizes, ranks := c.In[runs].Shape, c.In[runs+1].Shape, c.In[runs+2].Shape
	ok := runs > 0 && len(ranks) == 1 && sizes.Compatible(tensor.Shape{runs}) && cuts.Compatible(tensor.Shape{runs, tensor.Unknown, ranks[0]})
	for _, samples := range c.In[:runs] {
		ok = ok && samples.Shape.Compatible(tensor.Shape{cuts[1], cuts[2], tensor.Unknown})
	}
	if !ok || c.Attrs.Int("step") < 1 {
		return status.Invalidf("the samples of %d runs and their step do not suit cuts, sizes and ranks of shapes %v, %v and %v", runs, cuts, sizes, ranks)
	}
	c.Out[0].Shape = cuts
	return nil
}

func advanceCuts(c *ops.Call) error {
	runs, step := len(c.Args)-3, c.Attrs.Int("step")
	out, err := c.Args[runs].Clone()
	if err != nil {
		return err
	}
	c.Results[0] = out
	cuts, sizes, ranks := tensor.Data[int64](out), tensor.Data[int64](c.Args[runs+1]), tensor.Data[int64](c.Args[runs+2])
	each := len(cuts) / runs
	for at := range each {
		missing, windows, ends := int(ranks[at%len(ranks)]), make([][]byte, runs), make([]int, runs+1)
		for i, samples := range c.Args[:runs] {
			cut, count, size := int(cuts[i*each+at]), samples.Shape()[2], samples.DType().Size()
			valid := min(count, max(int(sizes[i])-cut, 0)/step)
			missing, windows[i], ends[i+1] = missing-cut, samples.Bytes()[at*count*size:][:valid*size], ends[i]+valid
		}
		// Up to step-1 unsampled elements of each other run may precede a sample.
		safe := max(missing-(runs-1)*(step-1), 0) / step
		err := firstOf(c, windows, safe, func(position int) {
			next, _ := slices.BinarySearch(ends, position+1)
			cuts[(next-1)*each+at] += int64(step)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// joined returns an owned vector of the elements that the parts hold.
func joined(dtype tensor.DType, parts [][]byte) (*tensor.Tensor, error) {
	total := 0
	for _, part := range parts {
		total += len(part)
	}
	all, err := tensor.New(dtype, tensor.Shape{total / dtype.Size()})
	if err == nil {
		rest := all.Bytes()
		for _, part := range parts {
			rest = rest[tensor.Copy(rest, part):]
		}
	}
	return all, err
}

// firstOf visits the positions of the n samples that come first among the joined windows.
func firstOf(c *ops.Call, windows [][]byte, n int, visit func(position int)) error {
	g := groups{equalNaN: c.Attrs.Bool("equal_nan")}
	defer g.release()
	all, err := g.hold(joined(c.In[0].DType, windows))
	if err != nil {
		return err
	}
	order, err := g.hold(sorted(all, 0, directionOf(c.Attrs), true))
	if err != nil {
		return err
	}
	if c.Attrs.Bool("distinct") {
		if err := g.find(all, false); err != nil {
			return err
		}
		for n++; n < all.Size() && !g.startsGroup(n); {
			n++
		}
	}
	for _, position := range tensor.Data[int64](order)[:min(n, all.Size())] {
		visit(int(position))
	}
	return nil
}

func cutShape(c *ops.Call) error {
	if err := checkRun(c); err != nil {
		return err
	}
	if ranks := c.In[1].Shape[2]; ranks != tensor.Unknown && ranks != len(c.Out)+1 {
		return status.Invalidf("%d cuts do not give %d parts", ranks, len(c.Out))
	}
	return unknownLengths(c)
}

// cutRun gives vectors that hold what lies between two cuts of each lane in turn. They are views where
// they can be, but for the one at the run's own index: that stays here, and must not keep the rest alive.
func cutRun(c *ops.Call) error {
	l, cuts, err := ownCuts(c)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(cuts, func(lane []int64) bool { return !slices.IsSorted(lane) }) {
		return status.Invalidf("the cuts must not fall")
	}
	x, size := c.Args[0], c.In[0].DType.Size()
	for part := range c.Out {
		if part == c.Attrs.Int("index") && c.Attrs.Bool("whole") {
			c.Results[part] = x.Reshaped(tensor.Shape{x.Size()})
			continue
		}
		total := 0
		for _, lane := range cuts {
			total += int(lane[part+1] - lane[part])
		}
		if l.count == 1 && total > 0 && (part != c.Attrs.Int("index") || total == l.n) {
			c.Results[part] = x.View(x.DType(), tensor.Shape{total}, int(cuts[0][part])*size)
			continue
		}
		out, err := c.AllocShape(part, tensor.Shape{total})
		if err != nil {
			return err
		}
		to := 0
		for lane, cut := range cuts {
			if n := int(cut[part+1] - cut[part]); n > 0 {
				from := strided.Window{Tensor: x, Offset: l.start(lane) + int(cut[part])*l.stride, Strides: []int{l.stride}}
				strided.Copy(strided.Window{Tensor: out, Offset: to, Strides: []int{1}}, from, tensor.Shape{n})
				to += n
			}
		}
	}
	return nil
}
