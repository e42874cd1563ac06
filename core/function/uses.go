package function

import (
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Uses returns what the component does with the variables among its arguments.
func (c *Component) Uses() []exec.Use {
	var uses []exec.Use
	for i, arg := range c.Args {
		if arg.DType == tensor.Resource {
			uses = append(uses, exec.Use{Input: i, Access: arg.Access})
		}
	}
	return uses
}
