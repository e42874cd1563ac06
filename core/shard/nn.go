package shard

func init() {
	register(alongClasses, "Softmax", "LogSoftmax", "SoftmaxCrossEntropyWithLogits", "TwMaskedSoftmax", "TwSoftmaxGrad")
	register(alongClasses, "TwNorm", "TwNormGrad", "TwNormWeightGrad")
	register(Decomposed, "BiasAddGrad")
}

// alongClasses exchanges a few numbers for each row if the classes are split, where the Axes would move all the logits.
func alongClasses(c *Call) []*Array {
	if x := c.In[0]; x.Axis == x.Rank()-1 {
		return Decomposed(c)
	}
	return nil
}
