package ops

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Decomposition computes an op from other ops, and returns its first result, if it has one.
// It may rely on the inputs' dtypes and ranks, but not on their sizes or values.
type Decomposition func(b *Builder, in []Value) Value

// Value is an input of a decomposition, or a result of one of its steps.
type Value struct {
	Spec
	// Index numbers the inputs first, and then each step's results.
	Index int
}

// Step is one op of a decomposition.
type Step struct {
	Op *Op
	In []Value
}

// Builder records a decomposition. A method that fails ends it, and Build returns the error.
type Builder struct {
	// Of is the op that is being decomposed.
	Of    *Op
	Steps []Step
	// Results holds the op's results. A decomposition appends any after the first.
	Results []Value

	inputs []Spec
	uses   []int // how many steps and results take each value
}

// Build records how f computes op from such inputs.
func Build(op *Op, f Decomposition, inputs []Spec) (b *Builder, err error) {
	defer status.Recover(&err)
	b = &Builder{Of: op, Results: make([]Value, min(len(op.out), 1)), inputs: inputs}
	first := f(b, b.number(inputs))
	copy(b.Results, []Value{first})
	for _, step := range append(b.Steps, Step{In: b.Results}) {
		for _, v := range step.In {
			b.uses[v.Index]++
		}
	}
	return b, nil
}

func (b *Builder) number(specs []Spec) []Value {
	values := make([]Value, len(specs))
	for i, spec := range specs {
		values[i], b.uses = Value{spec, len(b.uses)}, append(b.uses, 0)
	}
	return values
}

// Must ends the decomposition if there is an error.
func (*Builder) Must(err error) {
	if err != nil {
		panic(status.Convert(err))
	}
}

// Add appends a bound op, and returns its results.
func (b *Builder) Add(op *Op, in ...Value) []Value {
	c := Call{Op: op, In: lists.Map(in, func(v Value) Spec { return v.Spec })}
	b.Must(c.Infer())
	b.Steps = append(b.Steps, Step{op, in})
	return b.number(c.Out)
}

// All appends an op by its name, and returns its results.
func (b *Builder) All(name string, attrs Attrs, in ...Value) []Value {
	op, err := Bind(name, attrs)
	b.Must(err)
	return b.Add(op, in...)
}

// With is All for an op of one result.
func (b *Builder) With(name string, attrs Attrs, in ...Value) Value {
	return b.All(name, attrs, in...)[0]
}

// Op is With for an op that needs no attributes.
func (b *Builder) Op(name string, in ...Value) Value { return b.With(name, nil, in...) }

// Where picks from yes or no.
func (b *Builder) Where(condition, yes, no Value) Value { return b.Op("SelectV2", condition, yes, no) }

// Cast converts x, unless it has the dtype.
func (b *Builder) Cast(x Value, dtype tensor.DType) Value {
	if x.DType == dtype {
		return x
	}
	return b.With("Cast", Attrs{"DstT": dtype}, x)
}

// Shape gives the sizes of x, as int64.
func (b *Builder) Shape(x Value) Value { return b.With("Shape", Attrs{"out_type": tensor.Int64}, x) }

// Size gives the size of one axis of x, which may count from the end.
func (b *Builder) Size(x Value, axis int64) Value {
	return b.With("StridedSlice", Attrs{"shrink_axis_mask": int64(1)}, b.Shape(x), b.Ints(axis), b.Ints(axis+1), b.Ints(1))
}

// Range counts from 0 up to n, an int64.
func (b *Builder) Range(n Value) Value { return b.Op("Range", b.Int(0), n, b.Int(1)) }

// Int gives an int64 scalar.
func (b *Builder) Int(n int64) Value { return constant(b, nil, n) }

// Ints gives an int64 vector.
func (b *Builder) Ints(ns ...int64) Value { return constant(b, tensor.Shape{len(ns)}, ns...) }

// Like gives a scalar of the dtype of x.
func (b *Builder) Like(x Value, number float64) Value {
	return b.Cast(constant(b, nil, number), x.DType)
}

// constant borrows Go's memory, so that a recording needs no releasing.
func constant[T int64 | float64](b *Builder, shape tensor.Shape, values ...T) Value {
	t, err := tensor.Borrow(tensor.DTypeOf[T](), shape, tensor.BytesOf(values), func() {})
	b.Must(err)
	return b.With("Const", Attrs{"dtype": t.DType(), "value": t})
}

// Passes is the decomposition of an op that gives its input i.
func Passes(i int) Decomposition {
	return func(b *Builder, in []Value) Value { return b.Op("Identity", in[i]) }
}

// DecomposedShape is the shape rule that an op's decomposition implies.
func DecomposedShape(c *Call) error {
	b, err := Build(c.Op, c.Decompose, c.In)
	if err == nil {
		for i := range c.Out {
			c.Out[i].Shape = b.Results[i].Shape
		}
	}
	return err
}

// RunDecomposed is the kernel that runs an op's decomposition. The last step to use a value may overwrite it.
func RunDecomposed(c *Call) (err error) {
	b := c.recorded.Load()
	if b == nil || !slices.EqualFunc(b.inputs, c.In, func(x, y Spec) bool { return x.DType == y.DType && len(x.Shape) == len(y.Shape) }) {
		general := lists.Map(c.In, func(in Spec) Spec { return Spec{DType: in.DType, Shape: tensor.UnknownDims(len(in.Shape))} })
		if b, err = Build(c.Op, c.Decompose, general); err != nil {
			return err
		}
		c.recorded.Store(b)
	}
	values, uses := make([]*tensor.Tensor, 0, len(b.uses)), slices.Clone(b.uses)
	defer func() { tensor.ReleaseAll(values) }()
	for _, t := range c.Args {
		values = append(values, t.Retain())
	}
	take := func(in []Value) (owned []*tensor.Tensor) {
		for _, v := range in {
			owned = append(owned, values[v.Index].Retain())
			if uses[v.Index]--; uses[v.Index] == 0 {
				values[v.Index].Release()
				values[v.Index] = nil
			}
		}
		return owned
	}
	for _, step := range b.Steps {
		if step.Op.Name == "Const" {
			values = append(values, Attr[*tensor.Tensor](step.Op.Attrs, "value").Retain())
			continue
		}
		results, err := step.Op.Apply(c.Context, take(step.In)...)
		if err != nil {
			return err
		}
		values = append(values, results...)
	}
	copy(c.Results, take(b.Results))
	return nil
}
