package hlo

import (
	"maps"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Lowering writes an op, and returns its results. It must give what the op's kernel gives, to
// rounding, and fail where that fails. The shape rule has passed, but it has seen the elements only
// of constants, and of the inputs that the lowering has asked for.
type Lowering func(c *Call) []*Value

// lowerings is written only while packages are initialised.
var lowerings = map[string]Lowering{}

// Register gives ops their lowering, which is used in place of any decomposition. Call it from init.
func Register(lowering Lowering, names ...string) {
	for _, name := range names {
		if lowerings[name] != nil {
			panic("op lowered twice: " + name)
		}
		lowerings[name] = lowering
	}
}

// RegisterOne is Register for ops of one result.
func RegisterOne(lowering func(c *Call) *Value, names ...string) {
	Register(func(c *Call) []*Value { return []*Value{lowering(c)} }, names...)
}

// Names lists the ops that have a lowering, in order.
func Names() []string { return slices.Sorted(maps.Keys(lowerings)) }

// Call is one use of an op in a program.
type Call struct {
	*Builder
	Op    *ops.Op
	Attrs ops.Attrs
	In    []*Value

	inferred ops.Call
}

func (v *Value) spec() ops.Spec {
	spec := ops.Spec{DType: v.DType, Shape: v.Shape}
	if v.variable != nil {
		holds := v.variable.holds
		spec.Holds = &ops.Spec{DType: holds.DType, Shape: holds.Shape}
	}
	return spec
}

// Step is Lower for one of the program's own ops, whose writes take effect together or not at all.
func (b *Builder) Step(op *ops.Op, in []*Value) []*Value {
	before := map[*variable]*Value{}
	for _, v := range in {
		if v.variable != nil {
			before[v.variable] = v.variable.value
		}
	}
	results := b.Lower(op, in...)
	for _, v := range in {
		if old, listed := before[v.variable]; listed && v.variable.value != old {
			v.variable.value = b.unlessFailed(v.variable.value, old)
			delete(before, v.variable)
		}
	}
	return results
}

// Apply is Lower for an op of one result, by its name.
func (b *Builder) Apply(name string, attrs ops.Attrs, in ...*Value) *Value {
	return b.Lower(status.Must(ops.Bind(name, attrs)), in...)[0]
}

// Lower writes an op by its lowering, or else by its decomposition.
func (b *Builder) Lower(op *ops.Op, in ...*Value) []*Value {
	c, lowering := b.call(op, in), lowerings[op.Name]
	if lowering == nil {
		lowering = (*Call).Decomposed
	}
	results := slices.Clone(lowering(c))
	if !slices.EqualFunc(results, c.inferred.Out, func(v *Value, want ops.Spec) bool { return v.DType == want.DType && v.Shape.Compatible(want.Shape) }) {
		panic(status.Convert(status.Errorf(status.Internal, "the lowering of %s gives %v, not %v", op.Name, Types(results), c.inferred.Out)))
	}
	c.addRecipes(results)
	c.noteArithmetic(results)
	return results
}

// Foresee returns the type that Apply would give, and writes nothing.
func (b *Builder) Foresee(name string, attrs ops.Attrs, in ...*Value) Type {
	return b.call(status.Must(ops.Bind(name, attrs)), in).Out(0)
}

func (b *Builder) call(op *ops.Op, in []*Value) *Call {
	c := &Call{Builder: b, Op: op, Attrs: op.Attrs, In: in, inferred: ops.Call{Op: op, In: lists.Map(in, (*Value).spec)}}
	for i, v := range in {
		if tensor.Indices.Has(v.DType) {
			c.inferred.In[i].Value = c.Constant(i)
		}
	}
	c.infer()
	return c
}

func (c *Call) infer() {
	if err := c.inferred.Infer(); err != nil {
		panic(status.Convert(err))
	}
}

func (c *Call) addRecipes(results []*Value) {
	recipes := lists.Map(c.In, func(v *Value) *recipe { return v.recipe })
	if c.Op.Stateful || slices.Contains(recipes, nil) {
		return
	}
	fixed := !slices.ContainsFunc(recipes, func(r *recipe) bool { return !r.fixed })
	for i, v := range results {
		if v.recipe == nil && v.variable == nil && v.Bytes() <= maxHostBytes {
			twin := *v
			twin.recipe = &recipe{op: c.Op, in: recipes, result: i, fixed: fixed}
			results[i] = &twin
		}
	}
}

// Decomposed writes the op by its decomposition.
func (c *Call) Decomposed() []*Value {
	if c.Op.Decompose == nil {
		Decline("%s has no lowering", c.Op.Name)
	}
	return c.follow(c.Op.Decompose, c.inferred.In, c.In)
}

// Compose writes a part of the op, which f computes from in.
func (c *Call) Compose(f ops.Decomposition, in ...*Value) *Value {
	return c.follow(f, lists.Map(in, (*Value).spec), in)[0]
}

func (c *Call) follow(f ops.Decomposition, specs []ops.Spec, in []*Value) []*Value {
	steps, values := status.Must(ops.Build(c.Op, f, specs)), slices.Clone(in)
	pick := func(v ops.Value) *Value { return values[v.Index] }
	for _, step := range steps.Steps {
		values = append(values, c.Lower(step.Op, lists.Map(step.In, pick)...)...)
	}
	return lists.Map(steps.Results, pick)
}

// Constant returns the elements of input i if they are the same in every run, and else nil.
func (c *Call) Constant(i int) *tensor.Tensor {
	if r := c.In[i].recipe; r == nil || !r.fixed {
		return nil
	}
	return c.fix(c.In[i])
}

// Elements returns those of a small input, which the shape rule then checks. Other elements need
// another compile, so this is for axes and sizes, and never for offsets, indices or operands.
func (c *Call) Elements(i int) *tensor.Tensor {
	if c.inferred.In[i].Value == nil {
		c.inferred.In[i].Value = c.fix(c.In[i])
		c.infer()
	}
	return c.inferred.In[i].Value
}

// Ints is Elements for an int32 or int64 input.
func (c *Call) Ints(i int) []int {
	ints, _ := c.Elements(i).Ints()
	return ints
}

// DType returns that of output i.
func (c *Call) DType(i int) tensor.DType { return c.inferred.Out[i].DType }

// Outputs counts the op's outputs.
func (c *Call) Outputs() int { return len(c.inferred.Out) }

// Out returns the type of output i. If that depends on small inputs, any elements that give the same type share a compile.
func (c *Call) Out(i int) Type {
	known := func() bool { return c.inferred.Out[i].Shape.Known() }
	if !known() {
		c.vet(c.unseen(1, tensor.Indices))
	}
	if !known() {
		c.vet(c.unseen(0, tensor.Plain))
	}
	if !known() {
		Decline("the shape of its result depends on data")
	}
	return Type{c.inferred.Out[i].DType, c.inferred.Out[i].Shape}
}

// Vetted reports whether the shape rule sees the elements of the listed inputs before each run.
// Otherwise the lowering has to Require what that would have checked.
func (c *Call) Vetted(inputs ...int) bool {
	inputs = slices.DeleteFunc(slices.Clone(inputs), func(i int) bool { return c.inferred.In[i].Value != nil })
	if len(inputs) > 0 && (!c.Eager || slices.ContainsFunc(inputs, func(i int) bool { return c.In[i].recipe == nil })) {
		return false
	}
	c.vet(inputs)
	return true
}

// unseen lists the inputs from first on, of such dtypes, whose elements the host could show to the shape rule.
func (c *Call) unseen(first int, dtypes tensor.DTypeSet) (inputs []int) {
	for i := first; i < len(c.In); i++ {
		if c.inferred.In[i].Value == nil && c.In[i].recipe != nil && dtypes.Has(c.In[i].DType) {
			inputs = append(inputs, i)
		}
	}
	return inputs
}

func (c *Call) vet(inputs []int) {
	if len(inputs) > 0 {
		c.inferred.Out = slices.Clone(c.fixShapes(c.Op, slices.Clone(c.inferred.In), c.In, inputs))
	}
}

func init() {
	RegisterOne(func(c *Call) *Value { return c.Literal(ops.Attr[*tensor.Tensor](c.Attrs, "value")) }, "Const")
	Register(func(c *Call) []*Value { return c.In[:c.Outputs()] }, "Identity", "IdentityN", "StopGradient", "NoOp")
}
