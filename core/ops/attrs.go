package ops

import "github.com/tensorwire/tensorwire/core/tensor"

// Attrs holds an op's attributes by TensorFlow's names, and is not changed
// once bound. A value is an int64, float64, bool, string, tensor.DType,
// tensor.Shape, FuncRef or tensor.Collected *tensor.Tensor, or a slice of one
// of those. The getters give the zero value for a missing or mistyped one.
type Attrs map[string]any

// FuncRef names a function of the library, with the attributes to instantiate it with.
type FuncRef struct {
	Name  string
	Attrs Attrs
}

// Attr returns the attribute if it is a T.
func Attr[T any](a Attrs, name string) T {
	value, _ := a[name].(T)
	return value
}

// Bool returns a bool attribute.
func (a Attrs) Bool(name string) bool { return Attr[bool](a, name) }

// Int returns an int attribute.
func (a Attrs) Int(name string) int { return int(Attr[int64](a, name)) }

// Float returns a float attribute.
func (a Attrs) Float(name string) float64 {
	if n, ok := a[name].(int64); ok {
		return float64(n)
	}
	return Attr[float64](a, name)
}

// Str returns a string attribute.
func (a Attrs) Str(name string) string { return Attr[string](a, name) }

// DType returns a type attribute.
func (a Attrs) DType(name string) tensor.DType { return Attr[tensor.DType](a, name) }

// Ints returns a list(int) attribute.
func (a Attrs) Ints(name string) []int64 { return Attr[[]int64](a, name) }

// Shape returns a shape attribute, which may also be given as a list of ints,
// and UnknownRank if there is none.
func (a Attrs) Shape(name string) tensor.Shape {
	switch value := a[name].(type) {
	case tensor.Shape:
		return value
	case []int64:
		shape := make(tensor.Shape, len(value))
		for i, n := range value {
			shape[i] = int(n)
		}
		return shape
	}
	return tensor.UnknownRank
}
