package ops

import "slices"

// Whole labels an axis of which the op needs all at once.
const Whole = -1

// Axes says how the axes of an op's inputs and outputs relate, by a label for each, as
// "mk,kn->mn" does. The op can be done a range of any one label at a time. An axis of size 1
// broadcasts along its label, and the labels that a list leaves out are Whole.
type Axes struct {
	In, Out [][]int
	// Combine names the op that joins the results for two ranges of a label that no output has.
	Combine string
}

// Labels counts from 0 up to n.
func Labels(n int) []int {
	labels := make([]int, n)
	for i := range labels {
		labels[i] = i
	}
	return labels
}

// Elementwise is the Axes of ops that broadcast all their inputs together.
func Elementwise(c *Call) *Axes {
	all := Labels(len(c.Out[0].Shape))
	axes := &Axes{Out: slices.Repeat([][]int{all}, len(c.Out))}
	for _, in := range c.In {
		axes.In = append(axes.In, all[max(len(all)-len(in.Shape), 0):])
	}
	return axes
}

// Along is the Axes of ops whose outputs have the first input's axes, and that work along some of them.
func Along(c *Call, whole ...int) *Axes {
	labels := Labels(len(c.In[0].Shape))
	for _, axis := range whole {
		labels[(axis+len(labels))%len(labels)] = Whole
	}
	return &Axes{In: [][]int{labels}, Out: slices.Repeat([][]int{labels}, len(c.Out))}
}

// Stacked makes the Axes of ops on each item of a stack, whose items have that rank in the first input.
func Stacked(itemRank int) func(*Call) *Axes {
	return func(c *Call) *Axes {
		stack := [][]int{Labels(max(len(c.In[0].Shape)-itemRank, 0))}
		return &Axes{In: slices.Repeat(stack, len(c.In)), Out: slices.Repeat(stack, len(c.Out))}
	}
}
