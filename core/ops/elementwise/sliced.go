package elementwise

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// SlicedOp is FusedOp for a program that reads slices of the op's inputs where they lie. See Sliced.
const SlicedOp = "TwFusedSlices"

// Sliced describes a call of SlicedOp.
type Sliced struct {
	// Steps take Reads as the program's inputs.
	Steps []Step
	Reads []Read
	// Size is the shape of each read, and of what is computed.
	Size tensor.Shape
	// Margins, unless nil, has for each axis how many zeros the result has before and after that.
	Margins []int
}

// Read is a slice of one of the op's inputs. It has a start and a step for each axis of Size, of
// which the input has the last ones. A step of 0 repeats an element.
type Read struct {
	Source      int
	Start, Step []int
}

// slicedParameters counts the inputs that follow the sources.
const slicedParameters = 4

func init() {
	ops.Register(ops.Def{
		Name: SlicedOp, Inputs: "inputs:list(Tin), starts:int64, steps:int64, size:int64, margins:int64", Outputs: "output:Tout",
		Required: ops.Attrs{"ops": []string{}, "operands": []int64{}, "results": []tensor.DType{}, "sources": []int64{}},
		Shape:    slicedShape, Kernel: runSliced,
	})
}

// Attrs returns the op's attributes, which no size or bound changes.
func (s *Sliced) Attrs() ops.Attrs {
	attrs := FusedAttrs(s.Steps)
	attrs["sources"] = lists.Map(s.Reads, func(r Read) int64 { return int64(r.Source) })
	return attrs
}

// Parameters returns the elements of the vectors that follow the sources among the op's inputs.
func (s *Sliced) Parameters() [][]int {
	var starts, steps []int
	for _, r := range s.Reads {
		starts, steps = append(starts, r.Start...), append(steps, r.Step...)
	}
	margins := make([]int, 2*len(s.Size))
	copy(margins, s.Margins)
	return [][]int{starts, steps, s.Size, margins}
}

// SlicedOf describes an inferred call, or gives nil if a parameter is unknown.
func SlicedOf(c *ops.Call) *Sliced {
	s, _ := readSliced(c)
	if s == nil {
		return nil
	}
	operands := lists.Map(c.Attrs.Ints("operands"), func(n int64) int { return int(n) })
	results := ops.Attr[[]tensor.DType](c.Attrs, "results")
	for i, name := range ops.Attr[[]string](c.Attrs, "ops") {
		s.Steps, operands = append(s.Steps, Step{name, operands[:Arity(name)], results[i]}), operands[Arity(name):]
	}
	return s
}

// readSliced gives all but the steps.
func readSliced(c *ops.Call) (*Sliced, error) {
	var given [slicedParameters][]int
	for i, in := range c.In[len(c.In)-slicedParameters:] {
		var known bool
		if given[i], known = in.Ints(); !known {
			return nil, nil
		}
	}
	starts, steps, sources := given[0], given[1], c.Attrs.Ints("sources")
	s, rank := &Sliced{Size: given[2], Margins: given[3]}, len(given[2])
	if len(starts) != len(sources)*rank || len(steps) != len(starts) || len(s.Margins) != 2*rank {
		return nil, status.Invalidf("needs two margins for each axis, and a start and a step for each axis of each source")
	}
	if slices.ContainsFunc(slices.Concat(given[2:]...), func(n int) bool { return n < 0 || n > arg.MaxSize }) {
		return nil, status.Invalidf("size %v or margins %v are out of range", tensor.Tuple(s.Size), tensor.Tuple(s.Margins))
	}
	for i, source := range sources {
		s.Reads = append(s.Reads, Read{int(source), starts[i*rank:][:rank], steps[i*rank:][:rank]})
	}
	return s, nil
}

func compileSliced(c *ops.Call) (_ []step, costly bool, _ error) {
	var reads []ops.Spec
	for _, source := range c.Attrs.Ints("sources") {
		if source < 0 || source >= int64(len(c.In)-slicedParameters) {
			return nil, false, status.Invalidf("has no input %d to read", source)
		}
		reads = append(reads, c.In[source])
	}
	return compile(c, reads, nil)
}

func slicedShape(c *ops.Call) error {
	if _, _, err := compileSliced(c); err != nil {
		return err
	}
	s, err := readSliced(c)
	if s == nil {
		return err
	}
	for i, r := range s.Reads {
		if shape := c.In[r.Source].Shape; !r.within(shape, s.Size) {
			return status.Errorf(status.OutOfRange, "slice %d, of size %v, is out of range for shape %v", i, s.Size, shape)
		}
	}
	c.Out[0].Shape = make(tensor.Shape, len(s.Size))
	for axis, n := range s.Size {
		c.Out[0].Shape[axis] = s.Margins[2*axis] + n + s.Margins[2*axis+1]
	}
	return nil
}

func (r Read) within(source, size tensor.Shape) bool {
	missing := len(size) - len(source)
	if missing < 0 || !source.Known() || slices.Contains(size, 0) {
		return missing >= 0
	}
	for axis, n := range source {
		start, step, further := r.Start[missing+axis], r.Step[missing+axis], size[missing+axis]-1
		if start < 0 || start >= n || step > 0 && further > (n-1-start)/step || step < 0 && further > -(start/step) {
			return false
		}
	}
	return true
}

func (r Read) window(t *tensor.Tensor, size tensor.Shape) strided.Window {
	w, missing := strided.Window{Tensor: t, Strides: make([]int, len(size))}, len(size)-len(t.Shape())
	for axis, stride := range strided.Whole(t).Strides {
		if w.Offset += r.Start[missing+axis] * stride; size[missing+axis] > 1 {
			w.Strides[missing+axis] = r.Step[missing+axis] * stride
		}
	}
	return w
}

func runSliced(c *ops.Call) error {
	steps, costly, err := compileSliced(c)
	if err != nil {
		return err
	}
	s, _ := readSliced(c) // which the shape rule has checked
	p := &program{steps: steps, costly: costly, shape: s.Size}
	for _, r := range s.Reads {
		p.inputs = append(p.inputs, r.window(c.Args[r.Source], s.Size))
	}
	return p.fill(c, s.Margins)
}
