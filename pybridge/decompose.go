package pybridge

import (
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Decomposition shows how an op is computed from others. Values are numbered as by ops.Builder.
type Decomposition struct {
	Steps   []DecompositionStep
	Results []int
	// Constants holds a new tensor for each Const, which the caller owns.
	Constants []int64
}

// DecompositionStep is one op of a Decomposition.
type DecompositionStep struct {
	Name   string
	Attrs  []Attr
	Inputs []int
}

// Decompose shows the decomposition of a bound op, for inputs of those dtypes and ranks.
func Decompose(id int64, dtypes []tensor.DType, ranks []int64) (shown Decomposition, err error) {
	defer guard(&err)
	op, specs := signature(id), make([]ops.Spec, len(dtypes))
	if op.Decompose == nil {
		return shown, status.Errorf(status.Unimplemented, "%s has no decomposition", op.Name)
	}
	for i, dtype := range dtypes {
		specs[i] = ops.Spec{DType: dtype, Shape: tensor.UnknownDims(int(ranks[i]))}
	}
	b, err := ops.Build(op, op.Decompose, specs)
	if err != nil {
		return shown, err
	}
	number := func(v ops.Value) int { return v.Index }
	for _, step := range b.Steps {
		next := DecompositionStep{Name: step.Op.Name, Inputs: lists.Map(step.In, number)}
		for name, value := range step.Op.Given() {
			switch value := value.(type) {
			case bool:
				next.Attrs = append(next.Attrs, Attr{Name: name, Kind: "bool", Ints: []int64{map[bool]int64{true: 1}[value]}})
			case int64:
				next.Attrs = append(next.Attrs, Attr{Name: name, Kind: "int", Ints: []int64{value}})
			case tensor.DType:
				next.Attrs = append(next.Attrs, Attr{Name: name, Kind: "dtype", Ints: []int64{int64(value)}})
			case *tensor.Tensor:
				own, err := value.Clone()
				if err != nil {
					return shown, err
				}
				shown.Constants = append(shown.Constants, store(client.Local(own)))
			default:
				return shown, status.Errorf(status.Unimplemented, "cannot show attribute %s of %s", name, step.Op.Name)
			}
		}
		shown.Steps = append(shown.Steps, next)
	}
	shown.Results = lists.Map(b.Results, number)
	return shown, nil
}
