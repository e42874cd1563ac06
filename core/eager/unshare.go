package eager

// Unshare takes over a ready local handle, unless it fails, and returns one of the same value
// whose memory nothing else has. It copies only if it must.
func (c *Context) Unshare(h *Handle) (*Handle, error) {
	value := h.value()
	if value == nil || h.soleOwner() && h.future.SoleOwner() && value.Exclusive() {
		return h, nil
	}
	own, err := value.Clone()
	if err != nil {
		return nil, err
	}
	h.Release()
	return c.Local(own), nil
}
