package pybridge

import "C"

import (
	"sync"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/ops"
)

// These are the ops on views that _c/window.c issues. They return 0 when they do not apply.

// operand is the C struct Operand.
type operand struct {
	number int64
	window
}

func operandsAt(address, count int64) []operand {
	return unsafe.Slice((*operand)(unsafe.Add(nil, address)), count)
}

func (o *operand) viewOf(h *eager.Handle) eager.View {
	if o.rank < 0 {
		return eager.View{Of: h, Whole: true}
	}
	return eager.View{Of: h, Window: o.picks()}
}

// viewing spares those ops their allocations.
type viewing struct {
	request eager.Request
	views   [3]eager.View // as many as _c/window.c passes
	inputs  [3]*eager.Handle
}

var viewings = sync.Pool{New: func() any { return new(viewing) }}

// onViews returns the number of what issue makes of the operands at an address.
func onViews(address, count, device, site int64, issue func(*eager.Request, []eager.View) (*eager.Handle, error)) (result int64) {
	defer guardNumber(&result)
	where, err := deviceOrNil(device)
	if err != nil {
		return fail(err)
	}
	v := viewings.Get().(*viewing)
	views, operands := v.views[:0], operandsAt(address, count)
	defer func() {
		for i := range views {
			views[i].Of.Release()
		}
		viewings.Put(v)
	}()
	for i := range operands {
		h, err := loadAsIs(operands[i].number)
		if err != nil {
			return fail(err)
		}
		views = append(views, operands[i].viewOf(h))
	}
	v.request = eager.Request{Caller: caller(site), Inputs: v.inputs[:0], Device: where}
	switch h, err := issue(&v.request, views); {
	case err != nil:
		return fail(err)
	case h == nil:
		return 0
	default:
		return store(h)
	}
}

// goExecuteOnViews is goExecute for an elementwise op on the operands at an address.
//
//export goExecuteOnViews
func goExecuteOnViews(op, address, count, device, site int64) int64 {
	return onViews(address, count, device, site, func(r *eager.Request, views []eager.View) (*eager.Handle, error) {
		r.Op = signature(op)
		return client.DeferOnViews(r, views)
	})
}

// goMultiply returns the matrix product of the two operands at an address.
//
//export goMultiply
func goMultiply(address, device, site int64) int64 {
	return onViews(address, 2, device, site, func(r *eager.Request, views []eager.View) (*eager.Handle, error) {
		return client.Multiply(r, &views[0], &views[1])
	})
}

// goRead returns the elements of the window at an address.
//
//export goRead
func goRead(address, site int64) int64 {
	return onViews(address, 1, -1, site, func(r *eager.Request, views []eager.View) (*eager.Handle, error) {
		return client.Read(r.Caller, &views[0])
	})
}

// goStore stores the second operand at an address in the first, or else what an op, unless that is
// negative, makes of both. It returns 1 if it has.
//
//export goStore
func goStore(address, combine, site int64) (result int64) {
	defer guardNumber(&result)
	var op *ops.Op
	if combine >= 0 {
		op = signature(combine)
	}
	operands := operandsAt(address, 2)
	source, err := loadAsIs(operands[1].number)
	if err != nil {
		return fail(err)
	}
	value, taken := operands[1].viewOf(source), false
	err = replaceAfter(lockSlot, operands[0].number, func(h *eager.Handle) (*eager.Handle, error) {
		target := operands[0].viewOf(h)
		next, err := client.Store(caller(site), &target, &value, op)
		if taken = true; next == nil {
			return h, err
		}
		result = 1
		return next, nil
	})
	if !taken {
		source.Release()
	}
	if err != nil {
		return fail(err)
	}
	return result
}
