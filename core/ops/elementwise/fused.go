package elementwise

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/cloops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// FusedOp evaluates a small program of elementwise ops a cache-sized block at a time, so
// that no intermediate value goes to memory. Its result has the bits that the ops would give
// one by one. Every step is computed at the size that all the inputs broadcast to.
const FusedOp = "TwFused"

// MaxFused bounds a program's steps, and its inputs.
const MaxFused = cloops.Most

// Step is one op of a fused program.
type Step struct {
	Op string
	// Operands numbers the program's inputs first, and then its steps.
	Operands []int
	// Result is the dtype that the op gives.
	Result tensor.DType
}

func init() {
	ops.Register(ops.Def{
		Name: FusedOp, Inputs: "inputs:list(Tin)", Outputs: "output:Tout",
		Required: ops.Attrs{"ops": []string{}, "operands": []int64{}, "results": []tensor.DType{}},
		Shape: func(c *ops.Call) error {
			var steps [MaxFused]step
			if _, _, err := compile(c, c.In, steps[:0]); err != nil {
				return err
			}
			return ops.BroadcastShape(c)
		},
		Kernel: runFused,
	})
}

// FusedAttrs returns the attributes of a FusedOp whose result is that of the last of its steps.
func FusedAttrs(steps []Step) ops.Attrs {
	var (
		names    []string
		operands []int64
		results  []tensor.DType
	)
	for _, s := range steps {
		names, results = append(names, s.Op), append(results, s.Result)
		for _, operand := range s.Operands {
			operands = append(operands, int64(operand))
		}
	}
	return ops.Attrs{"ops": names, "operands": operands, "results": results, "Tout": results[len(results)-1]}
}

// Fusable reports whether the op, with these dtypes, can be a Step.
func Fusable(op string, operands []tensor.DType, result tensor.DType) bool {
	if len(operands) != Arity(op) || len(operands) == 0 {
		return false
	}
	d, f := operands[len(operands)-1], functions[op]
	if f == nil {
		return tensor.Plain.Has(d) && tensor.Plain.Has(result)
	}
	if !f.types.Has(d) || f.shape != nil || f.check != nil && tensor.Integers.Has(d) {
		return false
	}
	for i, operand := range operands {
		if operand != dtypeOf(&f.def.InputArgs()[i], d) {
			return false
		}
	}
	return result == dtypeOf(&f.def.OutputArgs()[0], d)
}

func dtypeOf(arg *ops.Arg, t tensor.DType) tensor.DType {
	if arg.TypeAttr != "" {
		return t
	}
	return arg.DType
}

// Arity counts the operands of a Step. It is 0 for an op that is not elementwise.
func Arity(op string) int {
	if f := functions[op]; f != nil {
		return len(f.def.InputArgs())
	}
	return int(bit(op == "Cast"))
}

// compile checks the call's program, which has those inputs, and appends its steps.
func compile(c *ops.Call, inputs []ops.Spec, steps []step) (_ []step, costly bool, _ error) {
	names, operands := ops.Attr[[]string](c.Attrs, "ops"), c.Attrs.Ints("operands")
	results := ops.Attr[[]tensor.DType](c.Attrs, "results")
	if len(names) == 0 || len(names) > MaxFused || len(inputs) > MaxFused {
		return nil, false, status.Invalidf("takes 1 to %d ops and at most as many inputs", MaxFused)
	}
	if len(results) != len(names) || results[len(results)-1] != c.Out[0].DType {
		return nil, false, status.Invalidf("needs a result dtype for each op, the last of them Tout")
	}
	dtypes := make([]tensor.DType, 0, 2*MaxFused)
	for i := range inputs {
		dtypes = append(dtypes, inputs[i].DType)
	}
	for i, name := range names {
		var (
			next step
			in   [maxInputs]tensor.DType
		)
		n := Arity(name)
		for j := range n {
			if j >= len(operands) || operands[j] < 0 || operands[j] >= int64(len(dtypes)) {
				return nil, false, status.Invalidf("op %d, %s, needs operands among the inputs and earlier ops", i, name)
			}
			next.operands[j], in[j] = int(operands[j]), dtypes[operands[j]]
		}
		if !Fusable(name, in[:n], results[i]) {
			return nil, false, status.Invalidf("op %d, %q, cannot be fused to give %v from its operands", i, name, results[i])
		}
		if n == 1 {
			next.operands[1] = next.operands[0] // loops may step through a second input that they do not read
		}
		if f := functions[name]; f != nil {
			next.code, costly = f.code(in[n-1]), costly || f.costly
		} else {
			next.code = castCode(in[0], results[i])
		}
		steps, dtypes, operands = append(steps, next), append(dtypes, results[i]), operands[n:]
	}
	if len(operands) > 0 {
		return nil, false, status.Invalidf("has %d operands too many", len(operands))
	}
	return steps, costly, nil
}

func runFused(c *ops.Call) error {
	steps, costly, err := compile(c, c.In, make([]step, 0, MaxFused))
	if err != nil {
		return err
	}
	every := make([]int, len(c.Args), MaxFused)
	for i := range every {
		every[i] = i
	}
	out, err := c.Reuse(0, every...)
	if err == nil {
		evaluate(steps, costly, out, c.Args)
	}
	return err
}
