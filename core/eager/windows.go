package eager

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/ops/fuse"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/ops/linalg"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The methods here take views as they are, on one device that fuses, so that a statement of slices
// and arithmetic is one op. Each returns nil for whatever is unusual or wrong, and then has done
// nothing. The caller must then use ops on values. A handle among the arguments may be a stand-in.

// View is a window on a tensor, or all of it. No method keeps the window's slices.
type View struct {
	Of     *Handle
	Window index.Window
	Whole  bool
}

// minTransposed is the elements from which a transposed window is copied in tiles, not read in place.
const minTransposed = 1 << 12

// takesViews reports whether the methods here serve views of h.
func (c *Context) takesViews(h *Handle) bool {
	return h.device.mesh == nil && h.device.fuses() && tensor.Plain.Has(h.spec.DType) && !h.borrowed() &&
		c.TakesShortcuts() && c.backlog.minSize.Load() <= defaultMinDeferred
}

func (v *View) shape() tensor.Shape {
	if v.Whole {
		return v.Of.Spec().Shape
	}
	return v.Window.Shape
}

// usable reports whether it has elements, and they are known to exist.
func (v *View) usable() bool {
	size := v.Of.Spec().Shape.Size()
	return size > 0 && (v.Whole || v.Window.Shape.Size() > 0 && v.Window.Fits(size))
}

func (v *View) transposed() bool {
	return !v.Whole && v.Window.Shape.Size() >= minTransposed && v.Window.Transposes()
}

// detached returns a window with slices of its own.
func detached(w index.Window) index.Window {
	rank := len(w.Shape)
	numbers := append(append(make([]int, 0, 2*rank), w.Shape...), w.Strides...)
	return index.Window{Offset: w.Offset, Shape: numbers[:rank:rank], Strides: numbers[rank:]}
}

// standFor returns an owned handle, which may be a stand-in, to the elements of a view.
func (c *Context) standFor(v *View, site int64) *Handle {
	if v.Whole {
		return v.Of.Retain()
	}
	if !c.takesViews(v.Of) || !v.usable() {
		return nil
	}
	source := c.resolved(v.Of)
	if source == nil {
		return nil
	}
	window := detached(v.Window)
	h, d := newStandIn(source.device, ops.Spec{DType: source.spec.DType, Shape: window.Shape}, nil, site)
	d.In, d.window, d.isWindow = append(d.In, source), window, true
	return h
}

// resolved returns an owned handle that is no stand-in, or nil if issuing h failed.
// It issues the backlog only if h is in it.
func (c *Context) resolved(h *Handle) *Handle {
	if h.deferred == nil {
		return h.Retain()
	}
	c.backlog.mu.Lock()
	defer c.backlog.mu.Unlock()
	if h.waits() && h.deferred.listed {
		c.issueBacklogLocked()
	}
	if result, err := c.resultLocked(h); err == nil {
		return result.Retain()
	}
	return nil
}

// DeferOnViews is Defer for an elementwise op on views. It sets r.Inputs.
func (c *Context) DeferOnViews(r *Request, views []View) (*Handle, error) {
	if !fuse.MayBeNode(r.Op) {
		return nil, nil
	}
	r.Inputs = r.Inputs[:0]
	defer func() { ReleaseAll(r.Inputs) }()
	for i := range views {
		if views[i].transposed() {
			return nil, nil
		}
		h := c.standFor(&views[i], r.Site)
		if h == nil {
			return nil, nil
		}
		r.Inputs = append(r.Inputs, h)
	}
	return c.Defer(r)
}

// Read returns an owned handle to the elements of a window. That of one element is a stand-in, which
// is read where it lies by the ops that are deferred with it.
func (c *Context) Read(caller Caller, v *View) (*Handle, error) {
	h := c.standFor(v, caller.Site)
	if h == nil {
		return nil, nil
	}
	defer h.Release()
	if err := c.awaitRoom(caller, h.device); err != nil {
		return nil, status.At(err, h.deferred.name(), h.device.text, caller.Site)
	}
	b := &c.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isClosed() || h.spec.Shape.Size() >= int(b.minSize.Load()) {
		c.issueBacklogLocked()
	}
	if len(h.spec.Shape) == 0 {
		c.addLocked(h)
		return h.Retain(), nil
	}
	result, err := c.resultLocked(h)
	if err != nil {
		return nil, err
	}
	return result.Retain(), nil
}

// Store is an op in place that puts a value, or else combine(old elements, value), in a view. It
// takes over both views' handles, but the target's only if it returns the one that replaces it.
//
// If the value is deferred, so is the write, until the next op. The program has usually dropped
// the value by then, and it is computed straight into its place.
func (c *Context) Store(caller Caller, target, value *View, combine *ops.Op) (*Handle, error) {
	where, shape := target.Of.device, target.shape()
	fits := c.takesViews(target.Of) && target.usable() && (target.Whole || target.Window.Distinct()) &&
		value.Of.spec.DType == target.Of.spec.DType && broadcasts(value.shape(), shape)
	var stored, base *Handle
	if fits {
		base = c.resolved(target.Of)
	}
	if base == nil {
		value.Of.Release()
		return nil, nil
	}
	var err error
	switch {
	case combine == nil:
		if stored = c.standFor(value, caller.Site); stored != nil {
			err = c.awaitRoom(caller, where)
		}
	case !target.Whole || !value.Whole || value.Of.waits():
		r := Request{Caller: caller, Op: combine, Device: where}
		stored, err = c.DeferOnViews(&r, []View{{Of: base, Window: target.Window, Whole: target.Whole}, *value})
	}
	value.Of.Release()
	if stored == nil || err != nil || !stored.isAtHandOn(where) || stored.spec.DType != base.spec.DType {
		if base.Release(); stored != nil {
			stored.Release()
		}
		if err != nil {
			err = status.At(err, storeName, where.text, caller.Site)
		}
		return nil, err
	}
	h, d := newStandIn(where, base.Spec(), nil, caller.Site)
	if d.window = (index.Window{Shape: shape}); !target.Whole {
		d.window = detached(target.Window)
	}
	d.In, d.target, d.Spec.Shape = append(d.In, stored), base, d.window.Shape
	target.Of.Release()
	return c.addStore(h), nil
}

// addStore takes over the stand-in for a write, and returns it or its result.
func (c *Context) addStore(h *Handle) *Handle {
	b := &c.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.storing {
		c.issueBacklogLocked()
	}
	c.addLocked(h)
	if value := h.deferred.In[0]; value.waits() && value.deferred.listed {
		b.storing = true
		return h
	}
	if c.issueBacklogLocked(); h.deferred.result == nil {
		return h
	}
	defer h.Release()
	return h.deferred.result.Retain()
}

func broadcasts(from, to tensor.Shape) bool {
	missing := len(to) - len(from)
	return missing >= 0 && slices.EqualFunc(from, to[missing:], func(n, m int) bool { return n == m || n == 1 })
}

// The products of a matrix and of a vector with another factor.
var (
	matrixProduct = status.Must(ops.Bind(linalg.WindowsOp, nil))
	vectorProduct = status.Must(ops.Bind(linalg.WindowsOp, ops.Attrs{"a_is_vector": true}))
	matMul        = status.Must(ops.Bind("MatMul", nil))
)

// Multiply issues the matrix product of two views, each a vector or a matrix. It sets r.Op and r.Inputs.
func (c *Context) Multiply(r *Request, a, b *View) (*Handle, error) {
	where, dtype, left, right := a.Of.device, a.Of.spec.DType, a.shape(), b.shape()
	near := b.Of.device == where && (r.Device == nil || r.Device == where) && c.takesViews(a.Of) && c.takesViews(b.Of)
	if !near || b.Of.spec.DType != dtype || !blas.Native.Has(dtype) || !a.usable() || !b.usable() ||
		min(len(left), len(right)) < 1 || max(len(left), len(right)) > 2 || left[len(left)-1] != right[0] {
		return nil, nil
	}
	r.Op, r.Inputs = matMul, r.Inputs[:0]
	defer func() { ReleaseAll(r.Inputs) }()
	numbers := make([]int, 0, 10)
	for _, v := range [...]*View{a, b} {
		source := c.resolved(v.Of)
		if source == nil {
			return nil, nil
		}
		r.Inputs = append(r.Inputs, source)
		switch shape := v.shape(); {
		case !v.Whole:
			numbers = append(append(append(numbers, v.Window.Offset), shape...), v.Window.Strides...)
		case len(shape) == 1:
			numbers = append(numbers, 0, shape[0], 1)
		default:
			numbers = append(numbers, 0, shape[0], shape[1], shape[1], 1)
		}
	}
	if !a.Whole || !b.Whole || len(left)+len(right) < 4 {
		windows, err := c.parameters(numbers, where)
		if err != nil {
			return nil, err
		}
		r.Op, r.Inputs, r.group = matrixProduct, append(r.Inputs, windows), &group{op: matMul.Name}
		if len(left) == 1 {
			r.Op = vectorProduct
		}
	}
	if !c.Overtakes(r) {
		c.IssueDeferred()
	}
	out, err := c.Execute(r, nil)
	if err != nil {
		return nil, renamed(err, matMul.Name)
	}
	return out[0], nil
}
