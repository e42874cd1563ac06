package variable

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// SequenceOp runs ops that read a variable, compute and write it, as one step
// among all its clients. If one fails, the variable keeps its value.
//
// Values are numbered from 0: the resource, args, and then each step's results.
// Step i takes the next arities[i] of the numbers in operands. lengths may give that
// of each arg which lists sizes or axes, and else -1. A decomposition does not
// know sizes, and would lose the ranks that follow from these.
const SequenceOp = "TwUpdateVariableBy"

// sequenceEffects lists the only steps that may be stateful.
var sequenceEffects = []string{
	"Assert", "ReadVariableOp", ReadPartOp, "AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp", UpdateOp,
}

func init() {
	ops.Register(ops.Def{
		Name: SequenceOp, Inputs: "resource:resource, args:list(Targs)", Stateful: true, Slow: true, Access: ops.Update,
		Sequence: "steps",
		Required: ops.Attrs{"dtype": tensor.Invalid, "steps": []string{}, "arities": []int64{}, "operands": []int64{}},
		Defaults: ops.Attrs{"lengths": []int64{}},
		Shape: func(c *ops.Call) error {
			_, err := ops.Build(c.Op, buildSequence, c.In)
			return err
		},
		Kernel: with(runSequence), Decompose: buildSequence,
	})
}

// buildSequence checks the steps as it adds them.
func buildSequence(b *ops.Builder, in []ops.Value) ops.Value {
	if slices.ContainsFunc(in[1:], func(arg ops.Value) bool { return !tensor.Plain.Has(arg.DType) }) {
		b.Must(status.Errorf(status.DType, "args must hold numbers"))
	}
	values, arities, operands := slices.Clone(in), b.Of.Attrs.Ints("arities"), b.Of.Attrs.Ints("operands")
	for i, length := range b.Of.Attrs.Ints("lengths") {
		if length >= 0 && i+1 < len(in) && !in[i+1].Shape.Known() {
			values[i+1] = b.Op("Reshape", in[i+1], b.Ints(length))
		}
	}
	if len(arities) != len(b.Of.Sequenced) {
		b.Must(status.Invalidf("has %d arities for %d steps", len(arities), len(b.Of.Sequenced)))
	}
	for i, step := range b.Of.Sequenced {
		if step.Kernel == nil || step.Stateful && !slices.Contains(sequenceEffects, step.Name) {
			b.Must(status.Invalidf("%s cannot be a step of an update", step.Name))
		}
		n := arities[i]
		if n < 0 || n > int64(len(operands)) || slices.ContainsFunc(operands[:n], func(k int64) bool { return k < 0 || k >= int64(len(values)) }) {
			b.Must(status.Invalidf("step %d lacks an operand", i))
		}
		values = append(values, b.Add(step, lists.Map(operands[:n], func(k int64) ops.Value { return values[k] })...)...)
		operands = operands[n:]
	}
	if len(operands) > 0 {
		b.Must(status.Invalidf("has operands that no step takes"))
	}
	return ops.Value{}
}

// runSequence lends the value to a variable that only the steps can reach.
func runSequence(c *ops.Call, v *Variable) (err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.value == nil {
		return errUnset
	}
	lent := &Variable{spec: v.spec, value: v.value}
	defer func() { v.value = lent.value }()
	steps := c.Sequenced
	// Only the last step may overwrite the value, since nothing can fail after it.
	if slices.ContainsFunc(steps[:max(len(steps)-1, 0)], func(step *ops.Op) bool { return step.Access != ops.Read }) {
		before := v.value.Retain()
		defer func() {
			if err != nil {
				before, lent.value = lent.value, before
			}
			before.Release()
		}()
	}

	values := append([]*tensor.Tensor{tensor.NewObject(tensor.Resource, nil, lent, func() {})}, retained(c.Args[1:])...)
	defer func() { tensor.ReleaseAll(values) }()
	operands, uses := c.Attrs.Ints("operands"), map[int64]int{}
	for _, k := range operands {
		uses[k]++
	}
	for i, n := range c.Attrs.Ints("arities") {
		args := make([]*tensor.Tensor, n)
		for j, k := range operands[:n] {
			if uses[k]--; uses[k] > 0 {
				args[j] = values[k].Retain()
			} else {
				args[j], values[k] = values[k], nil
			}
		}
		operands = operands[n:]
		results, err := steps[i].Apply(c.Context, args...)
		if err != nil {
			return err
		}
		values = append(values, results...)
	}
	return nil
}
