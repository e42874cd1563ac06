package tfcodec

import (
	"maps"
	"strconv"
	"strings"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// Lookup returns the definition of a function, or nil.
type Lookup func(name string) *tfpb.FunctionDef

// DecodeFunction converts def, bound to attrs, and the functions that it calls.
// args, unless nil, tells what is known of the arguments; one with an Invalid
// dtype tells nothing. An op that Tensorwire lacks gives Unimplemented.
func DecodeFunction(def *tfpb.FunctionDef, attrs ops.Attrs, args []ops.Spec, lookup Lookup) (f *graph.Function, err error) {
	defer status.Recover(&err)
	if lookup == nil {
		lookup = func(string) *tfpb.FunctionDef { return nil }
	}
	d := decoder{lookup: lookup, padding: MaxPadding, callees: map[string]*graph.Function{}, scopes: map[string]device.Name{}, bound: map[string]*ops.Op{}}
	return d.function(def, attrs, args)
}

// decoder holds what is shared by a function and its callees.
type decoder struct {
	lookup       Lookup
	padding      allowance
	callees      map[string]*graph.Function // by name and attributes
	scopes       map[string]device.Name
	bound        map[string]*ops.Op // see bind
	depth, nodes int
}

func (d *decoder) callee(ref ops.FuncRef) (f *graph.Function, err error) {
	key := strconv.Quote(ref.Name) + graph.Fingerprint(ref.Attrs)
	if f = d.callees[key]; f != nil {
		return f, nil
	}
	def := d.lookup(ref.Name)
	if def == nil {
		return nil, status.Errorf(status.NotFound, "no function named %q is registered", ref.Name)
	}
	d.callees[key], err = d.function(def, ref.Attrs, nil)
	return d.callees[key], err
}

// body is one function as it is being decoded.
type body struct {
	*decoder
	name   string
	attrs  attrDecoder
	graph  *graph.Graph
	byName map[string]decoded
}

type decoded struct {
	node    *graph.Node
	outputs []output
}

func (d *decoder) function(def *tfpb.FunctionDef, attrs ops.Attrs, args []ops.Spec) (*graph.Function, error) {
	name := def.GetSignature().GetName()
	d.depth++
	defer func() { d.depth-- }()
	if d.depth > graph.MaxDepth {
		return nil, graph.TooDeep(name)
	}
	if d.nodes += 1 + len(def.GetNodeDef()) + len(def.GetSignature().GetInputArg()); d.nodes > graph.MaxNodes {
		return nil, graph.TooLarge(name)
	}
	b := body{decoder: d, name: name, graph: &graph.Graph{}, byName: map[string]decoded{}}
	order, err := b.signatureAndOrder(def, attrs, args)
	if err != nil {
		return nil, status.Prefixf(err, "function %s", name)
	}
	for _, message := range order {
		if err := b.addNode(message); err != nil {
			return nil, err
		}
	}
	if err := b.finish(def, order); err != nil {
		return nil, status.Prefixf(err, "function %s", name)
	}
	if _, err := graph.Verify(b.graph); err != nil {
		return nil, err
	}
	return graph.NewFunction(name, b.graph)
}

func (b *body) signatureAndOrder(def *tfpb.FunctionDef, attrs ops.Attrs, args []ops.Spec) ([]*tfpb.NodeDef, error) {
	b.attrs = attrDecoder{padding: &b.padding, bound: ops.Attrs{}}
	for _, attr := range def.GetSignature().GetAttr() {
		if attr.GetDefaultValue() != nil {
			value, err := b.attrs.value(attr.GetDefaultValue())
			if err != nil {
				return nil, err
			}
			b.attrs.bound[attr.GetName()] = value
		}
	}
	maps.Copy(b.attrs.bound, attrs)
	inputs := def.GetSignature().GetInputArg()
	if args != nil && len(args) != len(inputs) {
		return nil, status.Invalidf("takes %d arguments, not %d", len(inputs), len(args))
	}
	for i, arg := range inputs {
		spec, err := b.argSpec(arg)
		if err == nil && args != nil && args[i].DType != tensor.Invalid {
			err = graph.Fits(args[i], spec)
			spec, spec.Value = args[i], nil
		}
		if err != nil {
			return nil, status.Prefixf(err, "argument %s", arg.GetName())
		}
		n := graph.NewNode(graph.Structural("_Arg", nil), nil, spec)
		n.Name, n.Function, n.Slot = arg.GetName(), b.name, graph.Slot{Index: i, Member: graph.Whole}
		if err := b.define(arg.GetName(), decoded{node: n}); err != nil {
			return nil, err
		}
	}
	return sortNodes(def.GetNodeDef())
}

func (b *body) argSpec(arg *tfpb.OpDef_ArgDef) (spec ops.Spec, err error) {
	spec.Shape = tensor.UnknownRank
	switch {
	case arg.GetNumberAttr() != "" || arg.GetTypeListAttr() != "":
		return spec, status.Invalidf("is a list, and a function's arguments and results must be single tensors")
	case arg.GetTypeAttr() == "":
		spec.DType, err = DecodeDType(arg.GetType())
	default:
		if spec.DType = b.attrs.bound.DType(arg.GetTypeAttr()); spec.DType == tensor.Invalid {
			err = status.Invalidf("needs the dtype attribute %s", arg.GetTypeAttr())
		}
	}
	if data := arg.GetHandleData(); spec.DType == tensor.Resource && len(data) == 1 {
		dtype, dtypeErr := DecodeDType(data[0].GetDtype())
		if shape, shapeErr := DecodeShape(data[0].GetShape()); dtypeErr == nil && shapeErr == nil {
			spec.Holds = &ops.Spec{DType: dtype, Shape: shape}
		}
	}
	return spec, err
}

func (b *body) define(name string, d decoded) error {
	if _, taken := b.byName[name]; taken {
		return status.Invalidf("has two nodes or arguments named %q", name)
	}
	// A few bytes can ask for a node with thousands of outputs.
	if b.nodes += d.node.Weight() - 1; b.nodes > graph.MaxNodes {
		return graph.TooLarge(b.name)
	}
	b.byName[name] = d
	b.graph.Add(d.node)
	return nil
}

// value resolves "arg", "node:output" or "node:output:index".
func (b *body) value(reference string) (graph.Value, error) {
	name, rest, _ := strings.Cut(reference, ":")
	source, known := b.byName[name]
	if known && source.node.Kind == graph.Arg && (rest == "" || rest == "0") {
		return source.node.Value(), nil
	}
	outputName, position, indexed := strings.Cut(rest, ":")
	offset := 0
	for _, output := range source.outputs {
		if output.name == outputName {
			index, err := strconv.Atoi(position)
			if !indexed && output.length == 1 || err == nil && index >= 0 && index < output.length {
				return graph.Value{Node: source.node, Index: offset + index}, nil
			}
		}
		offset += output.length
	}
	return graph.Value{}, status.Invalidf("%q is not an argument or the output of a node", reference)
}

func (b *body) finish(def *tfpb.FunctionDef, order []*tfpb.NodeDef) error {
	for _, message := range order {
		if n := b.byName[message.GetName()].node; n.Kind == graph.Merge {
			if err := b.closeMerge(n, message); err != nil {
				return err
			}
		}
	}
	for i, arg := range def.GetSignature().GetOutputArg() {
		want, err := b.argSpec(arg)
		if err != nil {
			return status.Prefixf(err, "result %s", arg.GetName())
		}
		v, err := b.value(def.GetRet()[arg.GetName()])
		if err == nil {
			err = graph.Fits(v.Spec(), ops.Spec{DType: want.DType, Shape: tensor.UnknownRank})
		}
		if err != nil {
			return status.Prefixf(err, "result %s", arg.GetName())
		}
		b.graph.Results = append(b.graph.Results, graph.Result{Value: v, Slot: graph.Slot{Index: i, Member: graph.Whole}})
	}
	for _, name := range def.GetControlRet() {
		source, ok := b.byName[name]
		if !ok {
			return status.Invalidf("must run %q, which is not a node", name)
		}
		source.node.Keep = source.node.Keep || source.node.Kind != graph.Arg && !source.node.Stateful()
	}
	return nil
}

// closeMerge gives a Merge all its inputs, now that those from later nodes exist.
func (b *body) closeMerge(n *graph.Node, message *tfpb.NodeDef) error {
	n.In = nil
	for _, reference := range message.GetInput() {
		if strings.HasPrefix(reference, "^") {
			continue
		}
		v, err := b.value(reference)
		if err == nil {
			err = graph.Fits(v.Spec(), n.Out[0])
		}
		if err != nil {
			return status.Prefixf(err, "node %s", n.Name)
		}
		n.In = append(n.In, v)
	}
	return nil
}

func sourceName(reference string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(reference, "^"), ":")
	return name
}

// sortNodes puts each node after its inputs, back edges excepted, and otherwise keeps their order.
func sortNodes(nodes []*tfpb.NodeDef) ([]*tfpb.NodeDef, error) {
	const unseen, open, placed = 0, 1, 2
	index := make(map[string]int, len(nodes))
	for i, n := range nodes {
		index[n.GetName()] = i
	}
	order := make([]*tfpb.NodeDef, 0, len(nodes))
	state, nextInput := make([]uint8, len(nodes)), make([]int, len(nodes))
	var stack []int
	for root := range nodes {
		if state[root] == unseen {
			state[root], stack = open, append(stack, root)
		}
		for len(stack) > 0 {
			top := stack[len(stack)-1]
			inputs := nodes[top].GetInput()
			if nextInput[top] == len(inputs) {
				state[top], order, stack = placed, append(order, nodes[top]), stack[:len(stack)-1]
				continue
			}
			source, isNode := index[sourceName(inputs[nextInput[top]])]
			nextInput[top]++
			switch {
			case !isNode || nodes[source].GetOp() == "NextIteration" && nodes[top].GetOp() == "Merge":
			case state[source] == open:
				return nil, status.Invalidf("node %s depends on itself", nodes[source].GetName())
			case state[source] == unseen:
				state[source], stack = open, append(stack, source)
			}
		}
	}
	return order, nil
}
