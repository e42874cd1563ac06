// Package check defines the ops by which TensorFlow programs guard themselves.
package check

import (
	"fmt"
	"strings"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	ops.Register(ops.Def{
		Name: "Assert", Inputs: "condition:bool, data:list(T)", Defaults: ops.Attrs{"summarize": int64(3), "_message": ""}, Stateful: true,
		Shape: func(c *ops.Call) error {
			if shape := c.In[0].Shape; len(shape) > 0 && !shape.Compatible(tensor.Shape{1}) {
				return status.Invalidf("the condition must be a scalar, but has shape %v", shape)
			}
			return nil
		},
		Kernel: assert,
	})
	// It matters only while a gradient is being built, which the client does.
	ops.Register(ops.Def{
		Name: "PreventGradient", Inputs: "input:T", Outputs: "output:T", Defaults: ops.Attrs{"message": ""},
		Shape: ops.PassShapes, Axes: ops.Elementwise, Kernel: ops.PassArgs,
	})
}

// maxShown bounds the elements of one tensor in a message.
const maxShown = 100

func assert(c *ops.Call) error {
	if c.Args[0].Bytes()[0] != 0 {
		return nil
	}
	// TensorFlow has a text among the data instead, and skips this attribute.
	if message := c.Attrs.Str("_message"); message != "" {
		return status.Invalidf("%s", message)
	}
	shown := c.Attrs.Int("summarize")
	if shown < 0 || shown > maxShown {
		shown = maxShown
	}
	parts := lists.Map(c.Args[1:min(len(c.Args), maxShown)], func(t *tensor.Tensor) string { return summary(c, t, min(shown, t.Size())) })
	return status.Invalidf("assertion failed: %s", strings.Join(parts, " "))
}

func summary(c *ops.Call, t *tensor.Tensor, count int) string {
	var text string
	if elements, ok := t.Object().([]string); ok {
		text = fmt.Sprint(elements[:count])
	} else if !(tensor.Reals | tensor.Bools).Has(t.DType()) {
		return fmt.Sprintf("[%v of shape %v]", t.DType(), t.Shape())
	} else if numbers, err := ops.Apply(c.Context, "Cast", ops.Attrs{"DstT": tensor.Float64}, t.View(t.DType(), tensor.Shape{count}, 0)); err == nil {
		text = fmt.Sprint(tensor.Data[float64](numbers))
		numbers.Release()
	}
	if count < t.Size() {
		return strings.TrimSuffix(text, "]") + "...]"
	}
	return text
}
