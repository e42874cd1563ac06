package conv

import (
	"maps"
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The ops that end in an epilogue.
const convOp, scaleOp = "TwConv", "TwScaleChannels"

// The attribute "steps" lists some of these, in this order, and the op then gives
// activation((x + bias - centre) * scale + offset + addend). The op's last inputs are their
// operands: a number for each channel, but for the addend, which is shaped like the result.
var stepOrder = []string{"bias", "centre", "scale", "offset", "addend", "relu", "relu6"}

func isActivation(step string) bool { return step == "relu" || step == "relu6" }

func stepsOf(op *ops.Op) []string { return ops.Attr[[]string](op.Attrs, "steps") }

// operandSteps returns the steps that have an operand.
func operandSteps(op *ops.Op) []string {
	steps := stepsOf(op)
	if i := slices.IndexFunc(steps, isActivation); i >= 0 {
		return steps[:i]
	}
	return steps
}

func inOrder(steps []string) bool {
	last := -1
	for _, step := range steps {
		place := slices.Index(stepOrder, step)
		if place <= last {
			return false
		}
		last = place
	}
	return true
}

// Joined returns the op that does first and then next, or nil if there is none. Its inputs are
// those of first, and then those of next but for the result of first. That must be the first input
// of next, unless next is a sum, whose other input must have the same shape.
func Joined(first, next *ops.Op) *ops.Op {
	if first.Name != convOp && first.Name != scaleOp {
		return nil
	}
	var more []string
	switch next.Name {
	case scaleOp:
		more = stepsOf(next)
	case "AddV2":
		more = []string{"addend"}
	case "Relu":
		more = []string{"relu"}
	case "Relu6":
		more = []string{"relu6"}
	}
	steps := slices.Concat(stepsOf(first), more)
	if len(more) == 0 || !inOrder(steps) {
		return nil
	}
	attrs := maps.Clone(first.Attrs)
	attrs["steps"] = steps
	delete(attrs, "N")
	joined, _ := ops.Bind(first.Name, attrs)
	return joined
}

// checkSteps checks the operands against the shape of the call's result.
func checkSteps(c *ops.Call, operands []ops.Spec) error {
	steps, result := operandSteps(c.Op), c.Out[0].Shape
	if all := stepsOf(c.Op); !inOrder(all) {
		return status.Invalidf("steps must be some of %v, in that order, not %v", stepOrder, all)
	}
	if len(operands) != len(steps) {
		return status.Invalidf("needs an operand for each of %v, not %d", steps, len(operands))
	}
	for i, step := range steps {
		want := result[1:2]
		if step == "addend" {
			want = result
		}
		if !operands[i].Shape.Compatible(want) {
			return status.Invalidf("the %s must have shape %v, not %v", step, want, operands[i].Shape)
		}
	}
	return nil
}

// stepLabels returns the operands' Axes, given those of the result.
func stepLabels(op *ops.Op, result []int) (labels [][]int) {
	for _, step := range operandSteps(op) {
		if step == "addend" {
			labels = append(labels, result)
		} else {
			labels = append(labels, result[1:2])
		}
	}
	return labels
}

// addendOf lists the input that is the addend, if any. The result may overwrite it.
func addendOf(c *ops.Call) []int {
	if slices.Contains(stepsOf(c.Op), "addend") {
		return []int{len(c.In) - 1}
	}
	return nil
}

// epilogue holds the steps' operands, or nil, and the range that the activation keeps.
type epilogue[T float] struct {
	bias, centre, scale, offset, addend []T
	low, high                           T
}

func noEpilogue[T float]() epilogue[T] {
	return epilogue[T]{low: T(math.Inf(-1)), high: T(math.Inf(1))}
}

func epilogueOf[T float](op *ops.Op, operands []*tensor.Tensor) epilogue[T] {
	e := noEpilogue[T]()
	fields := [...]*[]T{&e.bias, &e.centre, &e.scale, &e.offset, &e.addend}
	for i, step := range stepsOf(op) {
		switch step {
		case "relu":
			e.low = 0
		case "relu6":
			e.low, e.high = 0, 6
		default:
			*fields[slices.Index(stepOrder, step)] = tensor.Data[T](operands[i])
		}
	}
	return e
}

func (e *epilogue[T]) addendFrom(offset int) []T {
	if e.addend == nil {
		return nil
	}
	return e.addend[offset:]
}

// formula is an epilogue for one channel.
type formula[T float] struct{ centre, scale, offset, low, high T }

func (e *epilogue[T]) of(channel int) formula[T] {
	f := formula[T]{scale: 1, low: e.low, high: e.high}
	if e.centre != nil {
		f.centre = e.centre[channel]
	}
	if e.bias != nil {
		f.centre -= e.bias[channel]
	}
	if e.scale != nil {
		f.scale = e.scale[channel]
	}
	if e.offset != nil {
		f.offset = e.offset[channel]
	}
	return f
}

// apply sets dst, which may be src or addend. addend may be nil.
func (f *formula[T]) apply(dst, src, addend []T) {
	if src = src[:len(dst)]; addend != nil {
		addend = addend[:len(dst)]
	}
	if k := kernelsFor[T](); k != nil && len(dst) >= square {
		k.affine(address(dst), address(src), address(addend), len(dst), float32(f.centre), float32(f.scale), float32(f.offset), float32(f.low), float32(f.high))
		return
	}
	for i, x := range src {
		y := (x-f.centre)*f.scale + f.offset
		if addend != nil {
			y += addend[i]
		}
		dst[i] = min(max(y, f.low), f.high)
	}
}
