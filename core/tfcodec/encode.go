package tfcodec

import (
	"maps"
	"strconv"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// The attributes that carry what a NodeDef has no field for.
const (
	siteAttr       = "_tw_site"
	functionAttr   = "_tw_function"
	nodeAttr       = "_tw_node"
	groupAttr      = "_tw_group"
	colocationAttr = "_class"
	colocationMark = "loc:@"
)

// EncodeGraph converts g to a function whose arguments are g.Args().
func EncodeGraph(name string, g *graph.Graph) (*tfpb.FunctionDef, error) {
	signature := &tfpb.OpDef{Name: name}
	def := &tfpb.FunctionDef{Signature: signature, Ret: map[string]string{}, ControlRet: map[string]string{}}
	names := make(nodeNames, len(g.Nodes))
	for _, n := range g.Nodes {
		if n.Kind == graph.Arg {
			names[n.ID] = "arg" + strconv.Itoa(len(signature.InputArg))
			signature.InputArg = append(signature.InputArg, encodeArg(names[n.ID], n.Out[0]))
		} else {
			names[n.ID] = "n" + strconv.Itoa(n.ID) + "_" + graph.Identifier(n.Name)
		}
	}
	for _, n := range g.Nodes {
		if n.Kind == graph.Arg {
			continue
		}
		message, err := names.encodeNode(n)
		if err != nil {
			return nil, n.Fail(err)
		}
		def.NodeDef = append(def.NodeDef, message)
		if n.Stateful() {
			output := "effect" + strconv.Itoa(len(signature.ControlOutput))
			signature.IsStateful, signature.ControlOutput = true, append(signature.ControlOutput, output)
			def.ControlRet[output] = names[n.ID]
		}
	}
	for i, r := range g.Results {
		output := "result" + strconv.Itoa(i)
		signature.OutputArg = append(signature.OutputArg, encodeArg(output, r.Spec()))
		def.Ret[output] = names.reference(r.Value)
	}
	return def, nil
}

func encodeArg(name string, spec ops.Spec) *tfpb.OpDef_ArgDef {
	arg := &tfpb.OpDef_ArgDef{Name: name, Type: tfpb.DataType(spec.DType)}
	if held := spec.Holds; held != nil {
		arg.HandleData = []*tfpb.ResourceHandleProto_DtypeAndShape{{Dtype: tfpb.DataType(held.DType), Shape: EncodeShape(held.Shape)}}
	}
	return arg
}

// nodeNames holds the nodes' unique names by ID.
type nodeNames []string

func (names nodeNames) reference(v graph.Value) string {
	if v.Node.Kind == graph.Arg {
		return names[v.Node.ID]
	}
	index := v.Index
	for _, output := range outputsOf(v.Node) {
		if index < output.length {
			return names[v.Node.ID] + ":" + output.name + ":" + strconv.Itoa(index)
		}
		index -= output.length
	}
	return names[v.Node.ID]
}

// output is one output argument of an op, which may be a list.
type output struct {
	name   string
	length int
}

func outputsOf(n *graph.Node) []output {
	switch {
	case n.Kind == graph.Switch:
		return []output{{"output_false", 1}, {"output_true", 1}}
	case n.Kind == graph.Merge:
		return []output{{"output", 1}, {"value_index", 1}}
	case n.Kind == graph.Recv:
		return []output{{"tensor", 1}}
	case n.Foreign():
		if given := ops.Attr[[]string](n.Op.Attrs, "_output_names"); len(given) == len(n.Out) {
			return lists.Map(given, func(name string) output { return output{name, 1} })
		}
	case n.Kind == graph.Compute:
		return declaredOutputs(n)
	}
	return []output{{"output", len(n.Out)}}
}

func declaredOutputs(n *graph.Node) []output {
	args := n.Op.OutputArgs()
	outputs, rest, open := make([]output, len(args)), len(n.Out), 0
	for i := range args {
		outputs[i] = output{args[i].Name, args[i].Len(n.Op.Attrs)}
		if outputs[i].length < 0 {
			open++
		} else {
			rest -= outputs[i].length
		}
	}
	for i := range outputs {
		if outputs[i].length < 0 {
			outputs[i].length = rest / open
		}
	}
	return outputs
}

func (names nodeNames) encodeNode(n *graph.Node) (message *tfpb.NodeDef, err error) {
	message = &tfpb.NodeDef{Name: names[n.ID], Op: n.Op.Name, Device: n.Scope.String()}
	if n.Device.Full() {
		message.Device = n.Device.String()
	}
	for _, v := range n.In {
		message.Input = append(message.Input, names.reference(v))
	}
	for _, before := range n.After {
		message.Input = append(message.Input, "^"+names[before.ID])
	}
	if n.Kind == graph.Compute {
		message.Attr, err = EncodeOpAttrs(n.Op, graph.Specs(n.In))
	} else {
		message.Attr, err = EncodeAttrs(structuralAttrs(n))
	}
	if err != nil {
		return nil, err
	}
	notes := ops.Attrs{siteAttr: n.Site, functionAttr: n.Function, nodeAttr: n.Name}
	if n.Group != 0 {
		notes[groupAttr] = int64(n.Group)
	}
	if n.With.Node != nil {
		notes[colocationAttr] = []string{colocationMark + names[n.With.Node.ID]}
	}
	for name, value := range notes {
		if message.Attr[name], err = encodeAttr(value); err != nil {
			return nil, status.Prefixf(err, "attribute %s", name)
		}
	}
	return message, nil
}

func structuralAttrs(n *graph.Node) ops.Attrs {
	attrs := ops.Attrs{}
	maps.Copy(attrs, n.Op.Attrs)
	dtypes := func(specs []ops.Spec) []tensor.DType {
		return lists.Map(specs, func(s ops.Spec) tensor.DType { return s.DType })
	}
	for i, name := range calleeAttrs[n.Kind] {
		attrs[name] = ops.FuncRef{Name: n.Callees[i].Name}
	}
	switch n.Kind {
	case graph.If:
		attrs["Tcond"] = n.In[0].Spec().DType
		fallthrough
	case graph.Call:
		attrs["Tin"], attrs["Tout"] = dtypes(graph.Specs(n.Operands())), dtypes(n.Out)
	case graph.While:
		attrs["T"], attrs["parallel_iterations"] = dtypes(n.Out), int64(1)
	case graph.Recv:
		attrs["tensor_type"] = n.Out[0].DType
	case graph.Const:
		attrs["dtype"] = n.Out[0].DType
	case graph.NoOp, graph.LoopCond:
	case graph.Merge:
		attrs["N"] = int64(len(n.In))
		fallthrough
	default:
		attrs["T"] = n.In[0].Spec().DType
	}
	return attrs
}

// calleeAttrs names the attributes that hold graph.Node.Callees.
var calleeAttrs = map[graph.Kind][]string{
	graph.Call: {"f"}, graph.If: {"then_branch", "else_branch"}, graph.While: {"cond", "body"},
}
