package function

import (
	"fmt"
	"strings"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph/passes"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
)

// Input says where an argument is.
type Input struct {
	Device device.Name
	// Members, if not nil, makes the argument packed, and stands in place of Device.
	Members device.Set
	// Spec is optional, and only for a function of the library, which knows no
	// shapes by itself. A variable brings its dtype and shape in Spec.Holds.
	Spec ops.Spec
}

// Options says how to instantiate a function.
type Options struct {
	// Devices lists those that a scope may name. Default and the inputs' need not be among them.
	Devices device.Set
	// Default takes nodes that have neither scope nor inputs. The zero value means device.Client.
	Default device.Name
	// Pinned runs every op without a scope on Default instead of where its inputs
	// are, as TensorFlow does with a function called on a worker. Variable
	// accesses still run where the variable is.
	Pinned bool
	// SoftPlacement puts a node whose scope matches no device on Default.
	SoftPlacement bool
	// Inputs has an entry for each argument.
	Inputs []Input
	// PushClientInputs makes each component that uses an argument held by
	// device.Client, other than a variable, take it directly. The caller then
	// uploads it with the call, and the client may need no component.
	PushClientInputs bool
	// OutputDevices, unless nil, has a full or partial name for each result.
	// device.Any leaves one where it is made.
	OutputDevices []device.Name
	// Incarnations holds those of the devices, by full name.
	Incarnations map[device.Name]uint64
	// Capabilities is by device.Name.TaskName(). A task that is not listed has device.Builtin.
	Capabilities map[device.Name]device.Capabilities
	// Optimizations is passes.Standard() if nil.
	Optimizations *passes.Optimizations
}

func (o *Options) config() (*passes.Config, error) {
	config := &passes.Config{
		Placement: passes.Placement{Default: o.Default, Pinned: o.Pinned, Soft: o.SoftPlacement, PushClientInputs: o.PushClientInputs},
		Outputs:   o.OutputDevices, Incarnations: o.Incarnations, Capabilities: o.Capabilities, Optimizations: o.Optimizations,
	}
	if config.Default == (device.Name{}) {
		config.Default = device.Client
	}
	all := append(device.Set{config.Default}, o.Devices...)
	for i, input := range o.Inputs {
		config.Inputs = append(config.Inputs, passes.Location{Device: input.Device, Members: input.Members})
		switch {
		case input.Members == nil:
			all = append(all, input.Device)
		case len(input.Members) == 0:
			return nil, status.Invalidf("argument %d is packed, but has no members", i)
		}
		all = append(all, input.Members...)
	}
	seen := map[device.Name]bool{}
	for _, name := range all {
		if !name.Full() {
			return nil, status.Invalidf("%q is not the full name of a device", name)
		}
		if !seen[name] {
			seen[name], config.Devices = true, append(config.Devices, name)
		}
	}
	return config, nil
}

// specs is never nil, so that a wrong number of arguments is noticed.
func (o *Options) specs() []ops.Spec {
	return lists.Map(o.Inputs, func(input Input) ops.Spec { return input.Spec })
}

// key is the same only for options that mean the same.
func (o *Options) key() string {
	var key strings.Builder
	fmt.Fprintf(&key, "%v|%v|%v %v %v|%v %q|%v|%v|%p", o.Devices, o.Default, o.Pinned, o.SoftPlacement, o.PushClientInputs,
		o.OutputDevices == nil, o.OutputDevices, o.Incarnations, o.Capabilities, o.Optimizations)
	for _, input := range o.Inputs {
		fmt.Fprintf(&key, "|%v %v [%v]", input.Device, input.Members == nil, input.Members)
		for spec := &input.Spec; spec != nil; spec = spec.Holds {
			fmt.Fprintf(&key, " %v%v", spec.DType, spec.Shape)
		}
	}
	return key.String()
}
