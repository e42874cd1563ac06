package function

import (
	"cmp"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/lists"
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

// ArgUsers returns, for each of c.Args, the device whose nodes use it, or its own if those of several do.
func (c *Component) ArgUsers() []device.Name {
	users := map[*graph.Node]device.Name{}
	for _, n := range c.graph.Nodes {
		for _, v := range n.In {
			if v.Node.Kind != graph.Arg {
				continue
			}
			if user, used := users[v.Node]; !used {
				users[v.Node] = n.Device
			} else if user != n.Device {
				users[v.Node] = v.Node.Device
			}
		}
	}
	return lists.Map(c.graph.Args(), func(arg *graph.Node) device.Name { return cmp.Or(users[arg], arg.Device) })
}
