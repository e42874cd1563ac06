package pybridge

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Operand describes an input or an output of one use of an op.
type Operand struct {
	DType tensor.DType
	Shape tensor.Shape
	// Labels has one for each axis, as ops.Axes defines them.
	Labels []int
}

// OpOperands checks a use of an op without running it, and describes its inputs and then its
// outputs. values holds for each input the number of a local tensor, or 0 if it is unknown.
func OpOperands(id int64, dtypes []tensor.DType, shapes []tensor.Shape, values []int64, site int64) (_ []Operand, err error) {
	defer guard(&err)
	c := ops.Call{Op: signature(id)}
	for i, number := range values {
		c.In = append(c.In, ops.Spec{DType: dtypes[i], Shape: shapes[i]})
		if number != 0 {
			if c.In[i].Value, err = fetch(number, site); err != nil {
				return nil, err
			}
			defer c.In[i].Value.Release()
		}
	}
	if err := c.Infer(); err != nil {
		return nil, status.At(err, c.Name, "", site)
	}
	var axes *ops.Axes
	if c.Axes != nil && !slices.ContainsFunc(c.Out, func(out ops.Spec) bool { return !out.Shape.HasRank() }) {
		axes = c.Axes(&c)
	}
	if axes == nil {
		axes = &ops.Axes{}
	}
	return append(labelled(c.In, axes.In), labelled(c.Out, axes.Out)...), nil
}

func labelled(specs []ops.Spec, labels [][]int) (operands []Operand) {
	for i, spec := range specs {
		own := slices.Repeat([]int{ops.Whole}, len(spec.Shape))
		if i < len(labels) {
			copy(own, labels[i])
		}
		operands = append(operands, Operand{spec.DType, spec.Shape, own})
	}
	return operands
}

// OpInputNames returns the name of each of a registered op's inputs, when it has so many.
func OpInputNames(id, count int64) (names []string) {
	args := signature(id).InputArgs()
	lists := 0
	for i := range args {
		if args[i].IsList() {
			lists++
		}
	}
	for i := range args {
		length := 1
		if args[i].IsList() {
			length = max(int(count)-len(args)+lists, 0) / lists
		}
		names = append(names, slices.Repeat([]string{args[i].Name}, length)...)
	}
	return names
}

// OpAxis returns the attribute "axis" of an op that has one, in a list of one.
func OpAxis(id int64) []int64 {
	if axis, ok := signature(id).Attrs["axis"].(int64); ok {
		return []int64{axis}
	}
	return nil
}
