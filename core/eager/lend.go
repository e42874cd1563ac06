package eager

import "github.com/tensorwire/tensorwire/core/tensor"

// Lend takes over a ready local handle, unless it fails, and returns one of the same value whose
// memory another library may write to. Nothing else has that memory, and since it counts as
// borrowed, nothing else will.
func (c *Context) Lend(h *Handle) (*Handle, error) {
	value := h.value()
	if value == nil || value.Borrowed() {
		return h, nil
	}
	var err error
	if h.soleOwner() && h.future.SoleOwner() && value.Exclusive() {
		value.Retain()
	} else if value, err = value.Clone(); err != nil {
		return nil, err
	}
	lent, err := tensor.Borrow(value.DType(), value.Shape(), value.Bytes(), value.Release)
	if err != nil {
		value.Release()
		return nil, err
	}
	h.Release()
	return c.Local(lent), nil
}
