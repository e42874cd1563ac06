package optim

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// formula holds the values of one step, in the dtype that it is computed in.
type formula struct {
	gradient ops.Value
	// values is the variable's value, and then the moments.
	values []ops.Value
	// step and numbers are float64.
	step    ops.Value
	numbers []ops.Value
}

func (m *method) decompose(b *ops.Builder, in []ops.Value, variables int) ops.Value {
	stored := in[variables].DType
	wide := stored
	if stored != tensor.Float64 {
		wide = tensor.Float32
	}
	count := b.Op("AddV2", b.With("ReadVariableOp", ops.Attrs{"dtype": tensor.Int64}, in[countInput]), b.Int(1))
	f := formula{gradient: b.Cast(in[variables], wide), step: b.Cast(count, tensor.Float64), numbers: in[variables+1:]}
	if b.Of.Attrs.Bool("maximize") {
		f.gradient = b.Op("Neg", f.gradient)
	}
	handles := slices.Concat(in[:countInput], in[countInput+1:variables])
	for _, handle := range handles {
		f.values = append(f.values, b.Cast(b.With("ReadVariableOp", ops.Attrs{"dtype": stored}, handle), wide))
	}
	m.formula(b, &f)
	for i, handle := range handles {
		b.All("AssignVariableOp", nil, handle, b.Cast(f.values[i], stored))
	}
	b.All("AssignVariableOp", nil, in[countInput], count)
	return ops.Value{}
}

// scaled multiplies x by a float64.
func scaled(b *ops.Builder, by, x ops.Value) ops.Value { return b.Op("Mul", b.Cast(by, x.DType), x) }

func oneMinus(b *ops.Builder, x ops.Value) ops.Value { return b.Op("Sub", b.Like(x, 1), x) }

func sgdFormula(b *ops.Builder, f *formula) {
	lr, decay, momentum, dampening := f.numbers[0], f.numbers[1], f.numbers[2], f.numbers[3]
	g := b.Where(b.Op("Equal", decay, b.Like(decay, 0)), f.gradient, b.Op("AddV2", f.gradient, scaled(b, decay, f.values[0])))
	if len(f.values) > 1 {
		moving := b.Op("AddV2", scaled(b, momentum, f.values[1]), scaled(b, oneMinus(b, dampening), g))
		f.values[1] = b.Where(b.Op("Equal", f.step, b.Like(f.step, 1)), g, moving)
		if b.Of.Attrs.Bool("nesterov") {
			g = b.Op("AddV2", g, scaled(b, momentum, f.values[1]))
		} else {
			g = f.values[1]
		}
	}
	f.values[0] = b.Op("Sub", f.values[0], scaled(b, lr, g))
}

func adamWFormula(b *ops.Builder, f *formula) {
	lr, decay, beta1, beta2, eps, g := f.numbers[0], f.numbers[1], f.numbers[2], f.numbers[3], f.numbers[4], f.gradient
	mean := b.Op("AddV2", f.values[1], scaled(b, oneMinus(b, beta1), b.Op("Sub", g, f.values[1])))
	square := b.Op("AddV2", scaled(b, beta2, f.values[2]), b.Op("Mul", scaled(b, oneMinus(b, beta2), g), g))
	f.values[1], f.values[2] = mean, square
	if len(f.values) > 3 {
		square = b.Op("Maximum", square, f.values[3])
		f.values[3] = square
	}
	unbias2 := b.Op("Rsqrt", oneMinus(b, b.Op("Pow", beta2, f.step)))
	size := b.Op("RealDiv", lr, oneMinus(b, b.Op("Pow", beta1, f.step)))
	divisor := b.Op("AddV2", scaled(b, unbias2, b.Op("Sqrt", square)), b.Cast(eps, g.DType))
	f.values[0] = b.Op("Sub", scaled(b, oneMinus(b, b.Op("Mul", lr, decay)), f.values[0]), b.Op("RealDiv", scaled(b, size, mean), divisor))
}
