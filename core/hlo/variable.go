package hlo

import "github.com/tensorwire/tensorwire/core/tensor"

// variable is one whose value is an argument of the program and, if it is written, a result.
type variable struct {
	arg int
	// holds is the type that it was made for, in which sizes may be unknown.
	holds Type
	// first and value are nil while it is unset.
	first, value *Value
	// undoes says that it was written before the end of a loop, which may yet run out of turns.
	undoes bool
}

// Variable returns the handle of a variable whose value is the host's argument i, of the given type or nil.
func (b *Builder) Variable(i int, holds Type, value *Type) *Value {
	v := &variable{arg: i, holds: holds}
	if value != nil {
		v.first = b.Arg(i, *value)
	}
	v.value, b.variables = v.first, append(b.variables, v)
	return &Value{Type: Type{DType: tensor.Resource}, b: b, variable: v}
}

// Read returns the present value of a variable.
func (b *Builder) Read(handle *Value) *Value {
	if handle.variable == nil || handle.variable.value == nil {
		Decline("the variable has no value yet")
	}
	return handle.variable.value
}

// Write stores a value in a variable. If the op fails, or any before it, the variable keeps the one that it had.
func (b *Builder) Write(handle, value *Value) {
	if handle.variable == nil {
		Decline("the resource is not a variable")
	}
	handle.variable.value = value
}
