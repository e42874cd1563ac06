package tfcodec

import (
	"cmp"
	"strings"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

func (b *body) addNode(outline *tfpb.NodeDef) error {
	message, err := withAttrs(outline)
	if err != nil {
		return status.Invalidf("in function %s, node %s has malformed attributes: %v", b.name, outline.GetName(), err)
	}
	notes := message.GetAttr()
	name := cmp.Or(string(notes[nodeAttr].GetS()), message.GetName())
	function := cmp.Or(string(notes[functionAttr].GetS()), b.name)
	d, err := b.node(message)
	if err == nil {
		d.node.Name, d.node.Function, d.node.Site = name, function, notes[siteAttr].GetI()
		d.node.Group = int(notes[groupAttr].GetI())
		err = b.define(message.GetName(), d)
	}
	if err == nil {
		return nil
	}
	// An error from a callee says where it arose already.
	if status.Convert(err).Op == "" {
		err = status.Prefixf(err, "in function %s, node %s", function, name)
	}
	return status.At(err, message.GetOp(), "", notes[siteAttr].GetI())
}

func (b *body) node(message *tfpb.NodeDef) (d decoded, err error) {
	op := message.GetOp()
	var callee *tfpb.FunctionDef
	if graph.KindOf(op) == graph.Compute && ops.Lookup(op) == nil {
		if callee = b.lookup(op); callee == nil {
			return d, status.Errorf(status.Unimplemented, "Tensorwire has no op named %q", op)
		}
	}
	in, after, err := b.inputs(message)
	if err != nil {
		return d, err
	}
	attrs, err := b.attrs.attrs(op, message.GetAttr())
	if err != nil {
		return d, err
	}
	if callee != nil {
		op, attrs = "StatefulPartitionedCall", ops.Attrs{"f": ops.FuncRef{Name: op, Attrs: attrs}}
	}
	if d.node, err = b.build(op, attrs, in); err != nil {
		return d, err
	}
	d.node.After, d.node.With, d.outputs = after, b.colocation(message), outputsOf(d.node)
	if callee != nil {
		d.outputs = lists.Map(callee.GetSignature().GetOutputArg(), func(arg *tfpb.OpDef_ArgDef) output { return output{arg.GetName(), 1} })
	}
	d.node.Scope, err = b.scope(message.GetDevice())
	return d, err
}

// inputs leaves out the back edges of a Merge.
func (b *body) inputs(message *tfpb.NodeDef) (in []graph.Value, after []*graph.Node, err error) {
	for _, reference := range message.GetInput() {
		source, known := b.byName[sourceName(reference)]
		switch control := strings.HasPrefix(reference, "^"); {
		case control && !known:
			return nil, nil, status.Invalidf("%q is not a node that can run before it", reference)
		case control:
			after = append(after, source.node)
		case known || message.GetOp() != "Merge":
			v, err := b.value(reference)
			if err != nil {
				return nil, nil, err
			}
			in = append(in, v)
		}
	}
	return in, graph.Distinct(after), nil
}

func (b *body) scope(text string) (name device.Name, err error) {
	name, ok := b.scopes[text]
	if !ok {
		if name, err = device.Parse(text); err == nil {
			b.scopes[text] = name
		}
	}
	return name, err
}

// colocation honours TensorFlow's hint where it names a node that comes earlier.
func (b *body) colocation(message *tfpb.NodeDef) graph.Value {
	for _, hint := range message.GetAttr()[colocationAttr].GetList().GetS() {
		name, _ := strings.CutPrefix(string(hint), colocationMark)
		if other, ok := b.byName[name]; ok && len(other.node.Out) > 0 {
			return other.node.Value()
		}
	}
	return graph.Value{}
}

func (b *body) build(op string, attrs ops.Attrs, in []graph.Value) (*graph.Node, error) {
	kind := graph.KindOf(op)
	if err := graph.CheckArity(kind, len(in)); err != nil {
		return nil, err
	}
	switch kind {
	case graph.Compute:
		return b.computeNode(op, attrs, in)
	case graph.Call, graph.If, graph.While:
		callees, err := lists.TryMap(calleeAttrs[kind], func(name string) (*graph.Function, error) {
			return b.callee(ops.Attr[ops.FuncRef](attrs, name))
		})
		if err != nil {
			return nil, err
		}
		return graph.NewFunctional(op, in, callees...)
	case graph.Const:
		value := ops.Attr[*tensor.Tensor](attrs, "value")
		if value == nil {
			return nil, status.Invalidf("needs a tensor as its value attribute")
		}
		return graph.NewConst(value), nil
	case graph.Switch:
		return graph.NewSwitch(in[0], in[1]), nil
	case graph.Merge:
		return graph.NewMerge(unshaped(in[0].Spec().DType), in...), nil
	case graph.Pack:
		return graph.NewNode(graph.Structural(op, nil), in, unshaped(in[0].Spec().DType)), nil
	case graph.Recv:
		if attrs.DType("tensor_type") == tensor.Invalid {
			return nil, status.Invalidf("needs the dtype attribute tensor_type")
		}
		return graph.NewNode(graph.Structural(op, attrs), nil, unshaped(attrs.DType("tensor_type"))), nil
	case graph.Send, graph.NoOp:
		return graph.NewNode(graph.Structural(op, attrs), in), nil
	case graph.Arg:
		return nil, status.Invalidf("cannot be in a function's body")
	default:
		return graph.Forward(op, attrs, in[0]), nil
	}
}

func unshaped(dtype tensor.DType) ops.Spec { return ops.Spec{DType: dtype, Shape: tensor.UnknownRank} }

// bind gives like nodes one op, whose attributes take more memory than a node does. Ranks count
// since an op remembers its decomposition for them.
func (d *decoder) bind(name string, attrs ops.Attrs, in []graph.Value) (op *ops.Op, err error) {
	key := []byte(name + graph.Fingerprint(attrs))
	for _, v := range in {
		key = append(key, byte(len(v.Spec().Shape)))
	}
	if op = d.bound[string(key)]; op == nil {
		op, err = ops.BindLeniently(name, attrs)
		d.bound[string(key)] = op
	}
	return op, err
}

func (b *body) computeNode(name string, attrs ops.Attrs, in []graph.Value) (*graph.Node, error) {
	op, err := b.bind(name, attrs, in)
	if err != nil {
		return nil, err
	}
	call := ops.Call{Op: op, In: graph.Specs(in)}
	if call.Infer() != nil {
		// Wrong shapes are an error only if the node runs, which on a branch it may not.
		call.In = lists.Map(call.In, func(s ops.Spec) ops.Spec { return unshaped(s.DType) })
		if err := call.Infer(); err != nil {
			return nil, err
		}
	}
	return graph.NewNode(op, in, call.Out...), nil
}
