package passes

import (
	"slices"
	"strconv"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
)

// Part is one task's share of a graph.
type Part struct {
	Task  device.Name
	Graph *graph.Graph
}

// Transfer is a value, or a control edge, that goes from one device to another.
type Transfer struct {
	Source   *graph.Node
	Spec     ops.Spec
	From, To device.Name
	// Control is set if only the news that Source has run is sent.
	Control bool
	// InLoop is set if it is sent in every iteration.
	InLoop bool
}

type partitioner struct {
	frames       *graph.Frames
	incarnations map[device.Name]uint64
	parts        map[device.Name]*part // by task
	twins        []*graph.Node         // by ID in the whole graph
	transfers    []Transfer
	arrived      map[arrival]bool
	routes       map[route]bool
	edges        int
}

type part struct {
	Part
	// device hosts the nodes that the partitioner adds for no node in particular.
	device   device.Name
	received map[graph.Value]*graph.Node // by the whole graph's value; a control edge has index -1
	anchors  map[*graph.Frame]*graph.Node
}

type arrival struct {
	value graph.Value
	to    device.Name
}

// route says that one part sends something to another in every iteration of a frame.
type route struct {
	frame    *graph.Frame
	from, to *part
}

// Partition splits a placed graph by task, and joins the parts by _Send and
// _Recv nodes. The devices of a task share their tensors, so they need none.
func Partition(
	g *graph.Graph, frames *graph.Frames, incarnations map[device.Name]uint64,
) (parts []Part, transfers []Transfer, err error) {
	p := partitioner{
		frames: frames, incarnations: incarnations, parts: map[device.Name]*part{},
		twins: make([]*graph.Node, len(g.Nodes)), arrived: map[arrival]bool{}, routes: map[route]bool{},
	}
	for _, n := range g.Nodes {
		p.twins[n.ID] = n.Copy()
	}
	for _, n := range g.Nodes {
		if err := p.addNode(n); err != nil {
			return nil, nil, n.Fail(err)
		}
	}
	if err := p.closeLoops(g); err != nil {
		return nil, nil, err
	}
	for _, r := range g.Results {
		r.Node = p.twins[r.Node.ID]
		owner := p.partOf(r.Node.Device).Graph
		owner.Results = append(owner.Results, r)
	}
	for _, each := range p.parts {
		parts = append(parts, each.Part)
	}
	slices.SortFunc(parts, func(a, b Part) int { return device.Compare(a.Task, b.Task) })
	return parts, p.transfers, nil
}

func (p *partitioner) partOf(name device.Name) *part {
	task := name.TaskName()
	if p.parts[task] == nil {
		p.parts[task] = &part{Part{task, &graph.Graph{}}, name, map[graph.Value]*graph.Node{}, map[*graph.Frame]*graph.Node{}}
	}
	return p.parts[task]
}

// put adds a node of the partitioner's own.
func (p *partitioner) put(n, origin *graph.Node, on device.Name) *graph.Node {
	n.Device = on
	return p.partOf(on).Graph.Add(derived(n, origin))
}

func (p *partitioner) addNode(n *graph.Node) (err error) {
	twin := p.twins[n.ID]
	for i, v := range n.In {
		if twin.In[i], err = p.value(v, n.Device); err != nil {
			return err
		}
	}
	for i, before := range n.After {
		twin.After[i] = p.signal(before, n.Device)
	}
	p.partOf(n.Device).Graph.Add(twin)
	return nil
}

// value returns v as the task of a device has it.
func (p *partitioner) value(v graph.Value, on device.Name) (graph.Value, error) {
	source, local := v.Node, graph.Value{Node: p.twins[v.Node.ID], Index: v.Index}
	if source.Device == on {
		return local, nil
	}
	frame, here := p.frames.Out[source.ID], p.partOf(on)
	sameTask := p.partOf(source.Device) == here
	if key := (arrival{v, on}); !p.arrived[key] && (!sameTask || !source.Floating) {
		p.arrived[key] = true
		p.transfers = append(p.transfers, Transfer{source, v.Spec(), source.Device, on, false, frame.Parent != nil})
	}
	switch {
	case sameTask:
		return local, nil
	case v.IsResource():
		return local, status.Invalidf("needs a variable that is on %v, and a variable cannot leave its task", source.Device)
	case source.Kind == graph.Enter || source.Kind == graph.NextIteration:
		return local, status.Invalidf("must be in the task of the %s that feeds it", source.Op.Name)
	case here.received[v] == nil:
		here.received[v] = p.send(local, frame, on)
	}
	return here.received[v].Value(), nil
}

// signal returns a node in the task of a device that runs after source, and is dead if it is.
func (p *partitioner) signal(source *graph.Node, on device.Name) *graph.Node {
	here, key := p.partOf(on), graph.Value{Node: source, Index: -1}
	if p.partOf(source.Device) == here {
		return p.twins[source.ID]
	}
	if here.received[key] == nil {
		here.received[key] = p.sendSignal(p.twins[source.ID], p.frames.Out[source.ID], on)
	}
	return here.received[key]
}

func (p *partitioner) sendSignal(source *graph.Node, frame *graph.Frame, to device.Name) *graph.Node {
	token := newToken()
	token.After = []*graph.Node{source}
	p.put(token, source, source.Device)
	p.transfers = append(p.transfers, Transfer{source, token.Out[0], source.Device, to, true, frame.Parent != nil})
	// A control edge straight from a _Recv would not show that what it received is dead.
	return p.put(graph.Forward("Identity", nil, p.send(token.Value(), frame, to).Value()), source, to)
}

// send adds a _Send of v, which is in a part already, and returns the _Recv.
func (p *partitioner) send(v graph.Value, frame *graph.Frame, to device.Name) *graph.Node {
	from := v.Node.Device
	p.edges++
	p.routes[route{frame, p.partOf(from), p.partOf(to)}] = true
	attrs := ops.Attrs{
		"tensor_name": "edge_" + strconv.Itoa(p.edges) + "_" + graph.Identifier(v.Node.Name),
		"send_device": from.String(), "recv_device": to.String(),
		"send_device_incarnation": int64(p.incarnations[from]), "client_terminated": false,
	}
	p.put(graph.NewNode(graph.Structural("_Send", attrs), []graph.Value{v}), v.Node, from)
	recv := graph.NewNode(graph.Structural("_Recv", attrs), nil, v.Spec())
	if frame.Parent != nil {
		recv.After = []*graph.Node{p.anchor(p.partOf(to), frame, v.Node)}
	}
	return p.put(recv, v.Node, to)
}

// anchor returns a node that runs once in each iteration that the part makes of
// a frame: the Merge of a small loop of its own, which closeLoops completes.
func (p *partitioner) anchor(in *part, frame *graph.Frame, origin *graph.Node) *graph.Node {
	if in.anchors[frame] == nil {
		token := newToken()
		if frame.Parent.Parent != nil {
			token.After = []*graph.Node{p.anchor(in, frame.Parent, origin)}
		}
		p.put(token, origin, in.device)
		enter := p.put(graph.NewEnter(frame.Name, false, token.Value()), origin, in.device).Value()
		in.anchors[frame] = p.put(graph.NewMerge(enter.Spec(), enter, enter), origin, in.device)
	}
	return in.anchors[frame]
}

// closeLoops makes every task that shares a loop follow its condition. The
// task that has the condition in turn hears from each of them in every
// iteration, so no task gets more than an iteration or two ahead of another.
func (p *partitioner) closeLoops(g *graph.Graph) error {
	sharing := make([][]*part, len(p.frames.All))
	for _, n := range g.Nodes {
		owner := p.partOf(n.Device)
		for f := p.frames.Out[n.ID]; f.Parent != nil && !slices.Contains(sharing[f.Index], owner); f = f.Parent {
			sharing[f.Index] = append(sharing[f.Index], owner)
		}
	}
	for _, frame := range p.frames.All {
		if len(sharing[frame.Index]) < 2 {
			continue
		}
		cond := frame.Cond
		if cond == nil {
			return status.Invalidf("loop %q spans tasks but has no LoopCond", frame.Name)
		}
		leader := p.partOf(cond.Device)
		for _, member := range sharing[frame.Index] {
			merge := p.anchor(member, frame, cond)
			pred, err := p.value(cond.Value(), member.device)
			if err != nil {
				return cond.Fail(err)
			}
			if member != leader {
				// TensorFlow needs this to split the part further among the task's devices.
				pred = p.put(graph.Forward("LoopCond", nil, pred), cond, member.device).Value()
			}
			fork := p.put(graph.NewSwitch(merge.Value(), pred), cond, member.device)
			merge.In[1] = p.put(graph.Forward("NextIteration", nil, graph.Value{Node: fork, Index: 1}), cond, member.device).Value()
			if member != leader && !p.routes[route{frame, member, leader}] {
				p.sendSignal(merge, frame, cond.Device)
			}
		}
	}
	return nil
}
