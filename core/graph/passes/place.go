package passes

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
)

// Location is a device, or the devices of a packed value.
type Location struct {
	Device device.Name
	// Members, if not nil, stands in place of Device.
	Members device.Set
}

func locationOf(n *graph.Node) Location { return Location{n.Device, n.Members} }

// Placement is what the placer needs to know besides the graph.
type Placement struct {
	// Devices lists every device that a scope may name.
	Devices device.Set
	// Default takes the nodes that have neither a scope nor inputs.
	Default device.Name
	// Pinned puts every op without a scope on Default, rather than where its
	// inputs are. Variable accesses and identities still follow their input.
	Pinned bool
	// Soft puts a node whose scope matches nothing on Default.
	Soft bool
	// Inputs says where each argument is.
	Inputs []Location
	// PushClientInputs hands an argument that is on device.Client, and is not a
	// variable, to each task that uses it, so that it need not be sent in mid-call.
	PushClientInputs bool
}

type placer struct {
	*Placement
	frames   *graph.Frames
	resolved map[device.Name]device.Name
	// weightless marks constants without a scope, and what only hands them on. They attract nothing.
	weightless []bool
	// The rest is learnt from a first sweep, if there are loops.
	homes   map[*graph.Node]Location // of carried values, by their Enter
	workers []device.Name            // by frame: where its nodes go instead of the client
}

// Place gives every node a device, in one sweep. If there are loops a second
// one follows, which knows where their bodies make each carried value.
func Place(g *graph.Graph, frames *graph.Frames, placement *Placement) error {
	p := placer{
		Placement: placement, frames: frames,
		resolved: map[device.Name]device.Name{}, weightless: make([]bool, len(g.Nodes)),
	}
	if len(frames.All) > 1 {
		if err := p.sweep(g, false); err != nil {
			return err
		}
		p.learnLoops(g)
	}
	if err := p.sweep(g, true); err != nil {
		return err
	}
	for _, n := range g.Nodes {
		if next := n.BackEdge(); next != nil {
			if n.Members == nil && next.Members != nil || n.Members != nil && next.Members != nil && !slices.Equal(n.Members, next.Members) {
				return n.Fail(status.Invalidf("the body packs a value of the loop's state differently; pack it so before the loop"))
			}
			next.Device, next.Members = n.Device, n.Members
		}
		n.With = graph.Value{}
		n.Floating = n.Floating || p.weightless[n.ID] || n.Invariant() || p.pushed(n) || p.follows(n) ||
			n.Kind == graph.Const && len(n.After) == 0 && !n.Keep
	}
	return nil
}

func (p *placer) pushed(n *graph.Node) bool {
	return p.PushClientInputs && n.Kind == graph.Arg && n.Device == device.Client && !n.Value().IsResource()
}

// follows reports whether n is arithmetic on the client's scalars, such as a
// learning rate or a random seed. Each task that needs it repeats it, so that
// the client need not take part in the call.
func (p *placer) follows(n *graph.Node) bool {
	const maxBytes = 16
	if !p.PushClientInputs || n.Kind != graph.Compute || n.Device != device.Client || scoped(n) || n.Stateful() || n.Foreign() {
		return false
	}
	unfit := func(v graph.Value) bool {
		return !v.Node.Floating || len(v.Spec().Shape) > 0 && n.Op.Name != "StatelessRandomGetKeyCounter"
	}
	large := func(spec ops.Spec) bool { return !spec.Shape.Known() || spec.Bytes() > maxBytes }
	fixed := func(before *graph.Node) bool { return !before.Floating }
	return !slices.ContainsFunc(n.In, unfit) && !slices.ContainsFunc(n.Out, large) && !slices.ContainsFunc(n.After, fixed)
}

func (p *placer) sweep(g *graph.Graph, final bool) error {
	for _, n := range g.Nodes {
		at, err := p.locate(n)
		if err == nil && final {
			err = checkPacking(n, at)
		}
		if err != nil {
			n.Device = device.Any
			return n.Fail(err)
		}
		if n.Device, n.Members = at.Device, at.Members; at.Members != nil {
			n.Device = device.Any
		}
	}
	return nil
}

func (p *placer) locate(n *graph.Node) (Location, error) {
	switch n.Kind {
	case graph.Arg:
		return p.Inputs[n.Slot.Index], nil
	case graph.Member:
		return memberLocation(n)
	case graph.Pack:
		return packLocation(n)
	}
	anchor, bound := device.Anchor(n.In, p.asInput)
	if bound {
		return p.byVariable(n, n.In[anchor].Node)
	}
	if home, ok := p.homes[n]; ok {
		return home, nil
	}
	switch {
	case n.BackEdge() != nil:
		return locationOf(enterOf(n)), nil
	case n.Kind >= graph.Enter && n.Kind <= graph.NextIteration && n.Kind != graph.Merge:
		p.weightless[n.ID] = n.Invariant() && p.weightless[n.In[0].Node.ID]
		if n.Kind == graph.LoopCond {
			return p.offClient(n, locationOf(n.In[0].Node)), nil
		}
		return locationOf(n.In[0].Node), nil
	case n.With.Node != nil:
		return p.offClient(n, locationOf(n.With.Node)), nil
	case scoped(n):
		return p.byScope(n)
	}
	return p.offClient(n, p.byInputs(n, anchor)), nil
}

func (p *placer) asInput(v graph.Value) device.Input[device.Name] {
	input := device.Input[device.Name]{Bound: v.Node.Kind != graph.NextIteration && v.IsResource()}
	if p.attracts(v) && v.Node.Device != device.Client {
		input.Device, input.Bytes = v.Node.Device, v.Spec().Bytes()
	}
	return input
}

func (p *placer) attracts(v graph.Value) bool { return !p.weightless[v.Node.ID] }

func enterOf(merge *graph.Node) *graph.Node {
	for _, v := range merge.In {
		if v.Node.Kind != graph.NextIteration {
			return v.Node
		}
	}
	return merge
}

// scoped ignores the name that TensorFlow gives a packed value's device.
func scoped(n *graph.Node) bool { return n.Scope != device.Any && n.Scope.Type != "COMPOSITE" }

func (p *placer) byScope(n *graph.Node) (Location, error) {
	name, ok := p.resolved[n.Scope]
	if !ok {
		var err error
		name, err = p.Devices.Resolve(n.Scope, p.Default)
		if p.Soft && status.CodeOf(err) == status.NotFound {
			name, err = p.Default, nil
		}
		if err != nil {
			return Location{}, err
		}
		p.resolved[n.Scope] = name
	}
	return Location{Device: name}, nil
}

// byVariable puts n with its variable, of which a scope may select a member.
func (p *placer) byVariable(n, variable *graph.Node) (Location, error) {
	if variable.Members != nil && scoped(n) {
		return p.byScope(n)
	}
	return locationOf(variable), nil
}

// byInputs puts n with a packed input, or else with its anchor.
func (p *placer) byInputs(n *graph.Node, anchor int) Location {
	p.weightless[n.ID] = p.isWeightless(n)
	packed := slices.IndexFunc(n.In, func(v graph.Value) bool { return v.Node.Members != nil })
	switch {
	case p.Pinned && n.Kind == graph.Compute && n.Op.Name != "IdentityN":
		return Location{Device: p.Default}
	case packed >= 0:
		return locationOf(n.In[packed].Node)
	case anchor >= 0:
		return locationOf(n.In[anchor].Node)
	case slices.ContainsFunc(n.In, p.attracts):
		return Location{Device: device.Client}
	case len(n.In) > 0 || n.Kind == graph.Compute || len(n.After) == 0:
		return Location{Device: p.Default}
	}
	// A node that only joins control edges stays among them.
	among := device.Client
	for _, before := range n.After {
		if before.Members != nil {
			return Location{Device: before.Members[0]}
		}
		if among == device.Client {
			among = before.Device
		}
	}
	return Location{Device: among}
}

func (p *placer) isWeightless(n *graph.Node) bool {
	if n.Kind == graph.Const {
		return len(n.After) == 0 && !n.Keep
	}
	return (n.Kind == graph.Identity || n.Op.Name == "Fill") && !n.Keep && !slices.ContainsFunc(n.In, p.attracts)
}

// offClient keeps a loop that uses workers from waiting for the client in every iteration.
func (p *placer) offClient(n *graph.Node, at Location) Location {
	if p.workers != nil && at.Members == nil && at.Device == device.Client {
		at.Device = p.workers[p.frames.In[n.ID].Index]
	}
	return at
}

func (p *placer) learnLoops(g *graph.Graph) {
	p.workers = slices.Repeat([]device.Name{device.Client}, len(p.frames.All))
	offer := func(frame *graph.Frame, name device.Name) {
		for ; frame.Parent != nil && p.workers[frame.Index] == device.Client; frame = frame.Parent {
			p.workers[frame.Index] = name
		}
	}
	// Where the loop computes is a better place than where its inputs happen to be.
	for _, computing := range []bool{true, false} {
		for _, n := range g.Nodes {
			if n.Device == device.Client || (n.Kind == graph.Compute) != computing {
				continue
			}
			if n.Members == nil {
				offer(p.frames.Out[n.ID], n.Device)
			} else if i := slices.IndexFunc(n.Members, func(d device.Name) bool { return d != device.Client }); i >= 0 {
				offer(p.frames.Out[n.ID], n.Members[i])
			}
		}
	}
	for _, frame := range p.frames.All[1:] {
		if p.workers[frame.Index] == device.Client {
			p.workers[frame.Index] = p.workers[frame.Parent.Index]
		}
	}
	p.homes = map[*graph.Node]Location{}
	for _, n := range g.Nodes {
		if next := n.BackEdge(); next != nil && n.Members == nil {
			home := locationOf(next)
			if !scoped(next.In[0].Node) {
				home = p.offClient(n, home)
			}
			p.homes[enterOf(n)] = home
		}
	}
}

func memberLocation(n *graph.Node) (Location, error) {
	members, index := n.In[0].Node.Members, n.Op.Attrs.Int("index")
	if members == nil {
		return Location{}, status.Invalidf("selects a member of a value that is not packed")
	}
	if index < 0 || index >= len(members) {
		return Location{}, status.Invalidf("selects member %d of a packed value that has %d", index, len(members))
	}
	return Location{Device: members[index]}, nil
}

func packLocation(n *graph.Node) (Location, error) {
	members := make(device.Set, len(n.In))
	for i, v := range n.In {
		if v.Node.Members != nil {
			return Location{}, status.Invalidf("packed values cannot be nested")
		}
		members[i] = v.Node.Device
	}
	return Location{Members: members}, nil
}

// checkPacking refuses a node for which its packed inputs have no member.
func checkPacking(n *graph.Node, at Location) error {
	for i, name := range at.Members {
		if (n.Kind == graph.Pack || n.Kind == graph.Arg) && slices.Contains(at.Members[:i], name) {
			return status.Invalidf("the members of a packed value must be on distinct devices, but two are on %v", name)
		}
	}
	for i, v := range n.In {
		members := v.Node.Members
		switch {
		case members == nil || v.Node.Kind == graph.NextIteration:
		case n.Kind == graph.LoopCond || n.Kind == graph.Switch && i == 1:
			return status.Invalidf("a condition cannot be packed; use one of its members")
		case at.Members != nil && !slices.Equal(members, at.Members):
			return status.Invalidf("packed inputs must list the same devices in the same order, not [%v] and [%v]", at.Members, members)
		case at.Members == nil && !slices.Contains(members, at.Device):
			return status.Invalidf("a packed input has no member on %v; its devices are %v", at.Device, members)
		}
	}
	return nil
}
