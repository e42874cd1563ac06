package hlo

import "fmt"

// A program cannot stop. So it notes the first check that fails, and goes on without writing anything.

// Failure makes the error of a check, from the number that the check noted.
type Failure func(detail int64) error

// state is what a branch or loop hands on besides its values and variables. Each part is nil until it is needed.
type state struct {
	// failed is 0, outOfTurns, or 1 more than the index of the check that failed first.
	failed, detail *Value
	// ok holds while failed is 0.
	ok *Value
	// budget is the work that loops may still do.
	budget *Value
}

// Require makes the op fail unless ok holds everywhere. detail is nil, or an int64 scalar that fail gets.
// The caller of a program with a check has to wait for it, so prefer what the shape rule can check.
func (b *Builder) Require(ok, detail *Value, fail Failure) {
	b.failures = append(b.failures, fail)
	b.noteFailure(ok.All(), len(b.failures), detail)
}

func (b *Builder) noteFailure(ok *Value, code int, detail *Value) {
	if detail == nil {
		detail = b.Int(0)
	}
	failed := ok.Pick(b.Int(0), b.Int(code))
	if b.ok != nil {
		ok, failed, detail = ok.And(b.ok), b.ok.Pick(failed, b.failed), b.ok.Pick(detail, b.detail)
	}
	b.ok, b.failed, b.detail = ok, failed, detail
}

// update marks result as what a write made of x, which it left alone if a check had failed.
func (x *Value) update(result *Value) *Value {
	result.base, result.updated, result.onlyIf = x, true, x.b.ok
	return result
}

// UpdateSlice replaces the block of x that DynamicSlice would take. It can work in place, so call Require first.
func (x *Value) UpdateSlice(block *Value, starts ...*Value) *Value {
	if block.Bytes() == 0 {
		return x
	}
	if ok := x.b.ok; ok != nil {
		block = ok.Pick(block, x.DynamicSlice(block.Shape, starts...))
	}
	return x.update(x.b.Emit("dynamic_update_slice", x.Type, "", append([]*Value{x, block}, starts...)...))
}

// Scatter is StableHLO's, which skips an update that is out of range. numbers holds the fields of its
// dimension numbers, and indices are signed. It can work in place, so call Require first.
func (x *Value) Scatter(indices, updates *Value, numbers string, unique bool, combine func(old, update *Value) *Value) *Value {
	if updates.Bytes() == 0 {
		return x
	}
	b := x.b
	if b.ok != nil {
		indices = b.ok.Pick(indices, indices.Like(-1))
	}
	scalar := Type{DType: x.DType}
	body := b.Region([]Type{scalar, scalar}, func(args []*Value) []*Value { return []*Value{combine(args[0], args[1])} })
	attrs := fmt.Sprintf("scatter_dimension_numbers = #stablehlo.scatter<%s>, unique_indices = %v", numbers, unique)
	return x.update(b.EmitAll("scatter", []Type{x.Type}, attrs, []*Value{x, indices, updates}, body)[0])
}

// unlessFailed gives next, or old if a check has failed. It avoids a copy where the updates have seen to that.
func (b *Builder) unlessFailed(next, old *Value) *Value {
	if b.ok == nil {
		return next
	}
	if old == nil || !next.Same(old.Type) {
		Decline("would change a variable's shape after a check")
	}
	for v := next; v != nil && (v.name == old.name || !v.updated || v.onlyIf == b.ok); v = v.base {
		if v.name == old.name {
			return next
		}
	}
	return b.ok.Pick(next, old)
}
