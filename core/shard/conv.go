package shard

func init() {
	register(momentsOfPieces, "TwChannelMoments")
}

// momentsOfPieces exchanges a few numbers for each channel, where the Axes would move the whole array.
func momentsOfPieces(c *Call) []*Array {
	if x := c.In[0]; x.IsSplit() && x.Axis != 1 {
		return Decomposed(c)
	}
	return nil
}
