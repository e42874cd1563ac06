package eager

import "github.com/tensorwire/tensorwire/core/tensor"

// TakesShortcuts reports whether ops may be left out, as they may not while a profile counts them.
func (c *Context) TakesShortcuts() bool { return c.profile.Load() == nil }

// Readable returns h's value if a shortcut (see ops.ShortcutBytes) may stand in
// for an op on it, and otherwise nil. The value is valid while h is owned.
func (c *Context) Readable(h *Handle) *tensor.Tensor {
	if !c.TakesShortcuts() || !tensor.Plain.Has(h.spec.DType) {
		return nil
	}
	return h.value()
}

// Writable is Readable for a value that may be overwritten, since only the caller can see it.
// No one must gain ownership of h until the write is over.
func (c *Context) Writable(h *Handle) *tensor.Tensor {
	t := c.Readable(h)
	if t == nil || !h.soleOwner() || !h.future.SoleOwner() || !t.Exclusive() && !h.writesThrough {
		return nil
	}
	h.releaseMirrors()
	return t
}
