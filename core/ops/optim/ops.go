// Package optim defines the steps of optimizers. Each op updates a variable and its
// optimizer's state in place, in one sweep of memory and as one step among all clients.
//
// An op takes the variable, an int64 variable that counts its steps, the variables of its
// moments, the gradient, and then float64 scalars. The rules are PyTorch's. Halves are
// computed in float32 and rounded once.
package optim

import (
	"strings"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Ops gives for each op's name how many of its inputs are variables. The gradient follows them.
var Ops = map[string]int{}

// countInput is the place of the variable that counts steps.
const countInput = 1

// method is one op's rule, in both of its forms.
type method struct {
	moments, numbers string
	flags            ops.Attrs
	// rule prepares the given step, which counts from 1.
	rule func(flags ops.Attrs, step int64, numbers []float64) rule
	// formula is the rule as other ops. It replaces the variable's value and the moments.
	formula func(b *ops.Builder, f *formula)
}

func init() {
	sgd := method{"", "lr weight_decay momentum dampening", ops.Attrs{"maximize": false, "nesterov": false}, newSGD, sgdFormula}
	register("TwSGD", sgd)
	sgd.moments = "momentum_buffer"
	register("TwMomentumSGD", sgd)

	adam := method{"exp_avg exp_avg_sq", "lr weight_decay beta1 beta2 eps", ops.Attrs{"maximize": false}, newAdamW, adamWFormula}
	register("TwAdamW", adam)
	adam.moments += " max_exp_avg_sq"
	register("TwAMSGradW", adam)
}

func register(name string, m method) {
	variables := append([]string{"var", "step"}, strings.Fields(m.moments)...)
	n := len(variables)
	Ops[name] = n
	ops.Register(ops.Def{
		Name:   name,
		Inputs: strings.Join(variables, ":resource, ") + ":resource, gradient:T, " + strings.ReplaceAll(m.numbers, " ", ":float64, ") + ":float64",
		Types:  map[string]tensor.DTypeSet{"T": tensor.Floats}, Defaults: m.flags, Stateful: true, Access: ops.Update,
		Shape:     func(c *ops.Call) error { return check(c, n) },
		Kernel:    func(c *ops.Call) error { return m.run(c, n) },
		Decompose: func(b *ops.Builder, in []ops.Value) ops.Value { return m.decompose(b, in, n) },
	})
}

func check(c *ops.Call, variables int) error {
	for i, in := range c.In {
		name, want := c.InputArgs()[i].Name, c.In[variables]
		if i == countInput {
			want = ops.Spec{DType: tensor.Int64}
		}
		switch {
		case i > variables:
			if err := arg.CheckScalar(in, name); err != nil {
				return err
			}
		case in.Holds == nil:
		case in.Holds.DType != want.DType:
			return status.Errorf(status.DType, "%s holds %v, not %v", name, in.Holds.DType, want.DType)
		case !in.Holds.Shape.Compatible(want.Shape):
			return status.Invalidf("%s has shape %v, not %v", name, in.Holds.Shape, want.Shape)
		}
	}
	return nil
}
