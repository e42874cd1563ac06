package function

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec/graphrun"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/graph/passes"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// Component is one task's share of a function. It is immutable and safe to share.
type Component struct {
	// Name is unique among all processes' components.
	Name string
	// Task is a device.Name.TaskName().
	Task device.Name
	// Args and Results are in the order that Run takes and gives them. An
	// argument that the function does not use is in no component.
	Args    []Arg
	Results []Result
	// SendsTo and ReceivesFrom list the tasks that it exchanges values with.
	SendsTo, ReceivesFrom []device.Name
	// HasEffects is set if it does more than compute its results and read variables.
	HasEffects bool
	// HasLoop is set if it takes part in a while loop, and so may never end.
	HasLoop bool
	// OnAccelerator is set if some node is.
	OnAccelerator bool
	// SmallReceived is the size of the values of up to rendezvous.SmallValue bytes that a run receives, as far as it is known.
	SmallReceived int

	bytes   int64 // see Demand
	graph   *graph.Graph
	program func() (*graphrun.Program, error)
}

// Arg is an argument of the call, or a member of one, that a component takes.
type Arg struct {
	graph.Slot
	DType tensor.DType
	// Device is the argument's own, unless Options.PushClientInputs sends it elsewhere.
	Device device.Name
	// Access says what the component does with a variable.
	Access ops.Access
}

// Result is a result of the call, or a member of one, that a component gives.
type Result struct {
	graph.Slot
	Device device.Name
	Spec   ops.Spec
}

func newComponent(name string, task device.Name, g *graph.Graph) *Component {
	c := &Component{Name: name, Task: task, graph: g, HasLoop: g.Has(graph.Enter)}
	c.program = sync.OnceValues(func() (*graphrun.Program, error) { return graphrun.Compile(g) })
	uses := g.Uses()
	for i, n := range g.Args() {
		c.Args = append(c.Args, Arg{n.Slot, n.Out[0].DType, n.Device, uses[i].Access})
	}
	for _, r := range g.Results {
		spec := r.Spec()
		spec.Value = nil
		c.Results = append(c.Results, Result{r.Slot, r.Node.Device, spec})
	}
	for _, n := range g.Nodes {
		c.countOutputs(n)
		c.OnAccelerator = c.OnAccelerator || n.Device.Accelerator()
		switch n.Kind {
		case graph.Send:
			c.SendsTo = withTask(c.SendsTo, n.Op.Attrs.Str("recv_device"))
		case graph.Recv:
			c.ReceivesFrom = withTask(c.ReceivesFrom, n.Op.Attrs.Str("send_device"))
		case graph.Compute:
			reads := n.UsesVariable() && n.Op.Access == ops.Read && !n.Foreign()
			c.HasEffects = c.HasEffects || n.Stateful() && !reads
		}
	}
	return c
}

func (c *Component) countOutputs(n *graph.Node) {
	if n.Kind != graph.Recv && (n.Kind != graph.Compute || n.UsesVariable() || n.Device.Accelerator()) {
		return
	}
	for _, out := range n.Out {
		if !out.Shape.Known() {
			continue
		}
		if c.bytes += int64(min(out.Bytes(), 1<<40)); n.Kind == graph.Recv && out.Bytes() <= rendezvous.SmallValue {
			c.SmallReceived += out.Bytes()
		}
	}
}

// Demand implements exec.Runner. The estimate is the sum of the values whose sizes are known.
func (c *Component) Demand() (bytes int64, loops bool) { return c.bytes, c.HasLoop }

func withTask(tasks []device.Name, deviceName string) []device.Name {
	if name, err := device.Parse(deviceName); err == nil && !slices.Contains(tasks, name.TaskName()) {
		return append(tasks, name.TaskName())
	}
	return tasks
}

// Graph returns the component's graph, which must not be changed.
func (c *Component) Graph() *graph.Graph { return c.graph }

// Run starts the component with a tensor for each of c.Args, and takes over
// those tensors. It calls done exactly once, perhaps before it returns and on
// any goroutine, with an owned tensor for each of c.Results or with an error.
// When ctx ends it stops with context.Cause(ctx). It does not abort transport,
// which may be nil if nothing is sent or received. See graphrun.WithMonitor
// for counting and timing its ops.
func (c *Component) Run(
	ctx context.Context, transport rendezvous.Rendezvous, args []*tensor.Tensor, done func([]*tensor.Tensor, error),
) {
	program, err := c.program()
	if err != nil {
		tensor.ReleaseAll(slices.Clone(args))
		done(nil, err)
		return
	}
	program.Run(ctx, transport, args, done)
}

// bindingsAttr carries what Load could not work out again: a slot and an access
// for each argument, and then a slot for each result.
const bindingsAttr = "_tw_bindings"

// Def returns the component as a function that a stock TensorFlow worker can also run.
func (c *Component) Def() (*tfpb.FunctionDef, error) {
	def, err := tfcodec.EncodeGraph(c.Name, c.graph)
	if err != nil {
		return nil, err
	}
	bindings, devices := []int64{}, []string{}
	for _, arg := range c.Args {
		bindings = append(bindings, int64(arg.Index), int64(arg.Member), int64(arg.Access))
		devices = append(devices, arg.Device.String())
	}
	for _, r := range c.Results {
		bindings = append(bindings, int64(r.Index), int64(r.Member))
	}
	def.Attr, err = tfcodec.EncodeAttrs(ops.Attrs{bindingsAttr: bindings, argDevicesAttr: devices, bytesAttr: c.bytes})
	return def, err
}

const (
	argDevicesAttr = "_tw_arg_devices"
	bytesAttr      = "_tw_bytes"
)

// Marshal returns Def's bytes.
func (c *Component) Marshal() ([]byte, error) {
	def, err := c.Def()
	if err != nil {
		return nil, err
	}
	const limit = 1<<31 - 1 // of any protocol buffer
	if size := proto.Size(def); size > limit {
		return nil, status.Errorf(status.ResourceExhausted,
			"function %s holds %d bytes of constants, over the limit of 2 GiB; pass them as arguments", c.Name, size)
	}
	return proto.Marshal(def)
}

// Load is the inverse of Marshal, except that results' shapes may be less
// known. home is the device of whatever names none. rewrite, unless nil, gives the graph that runs.
func Load(data []byte, home device.Name, rewrite func(*graph.Graph) (*graph.Graph, error)) (*Component, error) {
	def, err := tfcodec.UnmarshalOutline(data)
	if err != nil {
		return nil, status.Invalidf("not a function definition: %v", err)
	}
	c, err := LoadDef(def, nil, home, nil)
	if err != nil || !c.OnAccelerator || rewrite == nil {
		return c, err
	}
	g, err := rewrite(c.graph)
	if err != nil {
		return nil, err
	}
	program, err := graphrun.Compile(g)
	c.program = func() (*graphrun.Program, error) { return program, nil }
	return c, err
}

// LoadDef makes a component of a function that has been partitioned already,
// here or by TensorFlow. Calls in it are inlined, and nothing is optimised.
func LoadDef(def *tfpb.FunctionDef, attrs ops.Attrs, home device.Name, lookup tfcodec.Lookup) (*Component, error) {
	f, err := tfcodec.DecodeFunction(def, attrs, nil, lookup)
	if err != nil {
		return nil, err
	}
	g := f.Graph
	if g.Has(graph.Call) || g.Has(graph.If) || g.Has(graph.While) {
		if g, err = passes.Inline(f); err != nil {
			return nil, err
		}
	}
	for _, n := range g.Nodes {
		n.Device = n.Scope.Over(home)
	}
	args := g.Args()
	if devices := def.GetAttr()[argDevicesAttr].GetList().GetS(); len(devices) == len(args) {
		for i, text := range devices {
			name, err := device.Parse(string(text))
			if err != nil {
				return nil, err
			}
			args[i].Device = name.Over(home)
		}
	}
	c := newComponent(f.Name, home.TaskName(), g)
	c.bytes = max(c.bytes, def.GetAttr()[bytesAttr].GetI())
	c.restoreBindings(def.GetAttr()[bindingsAttr].GetList().GetI())
	if _, err := c.program(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Component) restoreBindings(bindings []int64) {
	if len(bindings) != 3*len(c.Args)+2*len(c.Results) {
		return
	}
	for i := range c.Args {
		c.Args[i].Slot = graph.Slot{Index: int(bindings[0]), Member: int(bindings[1])}
		if c.Args[i].Access == ops.Overwrite && bindings[2] == int64(ops.Update) {
			c.Args[i].Access = ops.Update // it is assigned on a branch or in a loop
		}
		bindings = bindings[3:]
	}
	for i := range c.Results {
		c.Results[i].Slot = graph.Slot{Index: int(bindings[2*i]), Member: int(bindings[2*i+1])}
	}
}
