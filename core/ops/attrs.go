package ops

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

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
func (a Attrs) Float(name string) float64 { return Attr[float64](a, name) }

// Str returns a string attribute.
func (a Attrs) Str(name string) string { return Attr[string](a, name) }

// DType returns a type attribute.
func (a Attrs) DType(name string) tensor.DType { return Attr[tensor.DType](a, name) }

// Ints returns a list(int) attribute.
func (a Attrs) Ints(name string) []int64 { return Attr[[]int64](a, name) }

// Shape returns a shape attribute.
func (a Attrs) Shape(name string) tensor.Shape { return Attr[tensor.Shape](a, name) }

// Has reports whether the op has an attribute of that name.
func (d *Def) Has(attr string) bool { return d.attrTypes[attr] != nil }

// Pick returns those of attrs that the op has.
func (d *Def) Pick(attrs Attrs) Attrs {
	picked := maps.Clone(attrs)
	maps.DeleteFunc(picked, func(name string, _ any) bool { return !d.Has(name) })
	return picked
}

// check returns attrs with each value in its declared type, or an error that names every fault.
// It lets through names that start with "_", which are notes, and whatever nested ops have.
func (d *Def) check(attrs Attrs, nested map[string]*Op, lenient bool) (Attrs, error) {
	checked, code := make(Attrs, len(attrs)), status.InvalidArgument
	var faults []string
	for name, value := range attrs {
		want, known := d.attrTypes[name]
		if checked[name] = value; known {
			if checked[name] = coerce(value, want); checked[name] == nil {
				faults, code = append(faults, fmt.Sprintf("attribute %s must be %s, not %s",
					name, describe(want), describe(reflect.TypeOf(value)))), status.DType
			}
		}
		known = known || d.Sequence != "" && strings.Contains(name, ".")
		for _, op := range nested {
			known = known || op.Has(name)
		}
		if !known && !lenient && !strings.HasPrefix(name, "_") {
			faults = append(faults, fmt.Sprintf("has no attribute %s, only %v", name, slices.Sorted(maps.Keys(d.attrTypes))))
		}
	}
	for name := range d.Required {
		if attrs[name] == nil {
			faults = append(faults, "needs the attribute "+name)
		}
	}
	if slices.Sort(faults); faults != nil {
		return nil, status.At(status.Errorf(code, "%s", strings.Join(faults, "; ")), d.Name, "", 0)
	}
	return checked, nil
}

// coerce returns value as the wanted type, or nil. An int may stand for a float, a list of ints
// for a shape, and an empty list, whose type neither Python nor the wire tells, for any list.
func coerce(value any, want reflect.Type) any {
	if reflect.TypeOf(value) == want {
		return value
	}
	switch value := value.(type) {
	case int64:
		if want.Kind() == reflect.Float64 {
			return float64(value)
		}
	case []int64:
		if want == reflect.TypeFor[tensor.Shape]() {
			return ShapeOfInts(value)
		}
		if want.Kind() == reflect.Slice && len(value) == 0 {
			return reflect.MakeSlice(want, 0, 0).Interface()
		}
	}
	return nil
}

// ShapeOfInts returns the shape with those sizes.
func ShapeOfInts(sizes []int64) tensor.Shape {
	return lists.Map(sizes, func(n int64) int { return int(n) })
}

// describe spells a type for people, as in "list of int".
func describe(t reflect.Type) string {
	return strings.ToLower(typeWords.Replace(fmt.Sprint(t)))
}

var typeWords = strings.NewReplacer("[]", "list of ", "64", "", "*", "", "tensor.", "", "ops.FuncRef", "function")
