package tfserver

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// unfuse undoes what a client's optimiser has done to a component for the sake
// of TensorFlow's own kernels, above all with oneDNN. It spells out fused ops
// in ordinary ones, and leaves alone any that it does not know.
func unfuse(def *tfpb.FunctionDef) {
	replaced := map[string]bool{}
	var nodes []*tfpb.NodeDef
	for _, node := range def.GetNodeDef() {
		name := strings.TrimPrefix(strings.TrimPrefix(node.GetOp(), "_MklNative"), "_Mkl")
		if isPlainFusion(node, name) {
			node.Op = "_FusedMatMul"
		} else if ops.Lookup(name) != nil && name != "_FusedMatMul" {
			node.Op = name
		} else if spelt := spellOut(node, strings.TrimPrefix(name, "_")); spelt != nil {
			nodes, replaced[node.GetName()] = append(nodes, spelt...), true
			continue
		}
		nodes = append(nodes, node)
	}
	if len(replaced) == 0 {
		return
	}
	follow := func(reference string) string {
		if name, _, _ := strings.Cut(reference, ":"); replaced[name] {
			return name + ":output:0"
		}
		return reference
	}
	def.NodeDef = nodes
	for _, node := range nodes {
		for i, input := range node.GetInput() {
			node.Input[i] = follow(input)
		}
	}
	for output, source := range def.GetRet() {
		def.Ret[output] = follow(source)
	}
}

// isPlainFusion reports whether the node is one of the common ones that our _FusedMatMul does.
func isPlainFusion(node *tfpb.NodeDef, name string) bool {
	steps := string(bytes.Join(node.GetAttr()["fused_ops"].GetList().GetS(), []byte{' '}))
	return strings.TrimPrefix(name, "_") == "FusedMatMul" && strings.HasPrefix(node.GetOp(), "_") &&
		(steps == "BiasAdd" || steps == "BiasAdd Relu")
}

// spelling holds the nodes that replace one. The first waits for all that the original did.
type spelling struct {
	original *tfpb.NodeDef
	nodes    []*tfpb.NodeDef
}

// spellOut returns nodes of which the last is an Identity with the original's name, or nil.
func spellOut(node *tfpb.NodeDef, name string) []*tfpb.NodeDef {
	data := slices.DeleteFunc(slices.Clone(node.GetInput()), func(input string) bool { return strings.HasPrefix(input, "^") })
	if len(data) == 0 || !strings.HasPrefix(node.GetOp(), "_") {
		return nil
	}
	s := spelling{original: node}
	x := s.add("Identity", append([]string{data[0]}, node.GetInput()[len(data):]...)...)
	var steps []string
	switch {
	case name == "Swish" || name == "FusedMish":
		steps, data = []string{strings.TrimPrefix(name, "Fused")}, nil
	case (name == "FusedMatMul" || name == "FusedBatchMatMulV2") && len(data) >= 2:
		x, data = s.add(strings.TrimPrefix(name, "Fused"), x, data[1]), data[2:]
		s.last().Attr = node.GetAttr()
		for _, step := range node.GetAttr()["fused_ops"].GetList().GetS() {
			steps = append(steps, string(step))
		}
	default:
		return nil
	}
	for _, step := range steps {
		if (step == "BiasAdd" || step == "Add" || step == "Mul") && len(data) > 0 {
			x, data = s.add(step, x, data[0]), data[1:]
		} else if x = s.activate(step, x); x == "" {
			return nil
		}
	}
	s.add("Identity", x)
	s.last().Name = node.GetName()
	return s.nodes
}

// activate returns "" for an unknown activation.
func (s *spelling) activate(name, x string) string {
	gelu := func(odd string) string {
		return s.add("Mul", s.add("Mul", x, s.constant(0.5)), s.add("AddV2", odd, s.constant(1)))
	}
	switch name {
	case "Relu", "Relu6", "Elu", "Tanh", "Sigmoid":
		return s.add(name, x)
	case "LeakyRelu":
		y := s.add(name, x)
		if alpha := s.original.GetAttr()["leakyrelu_alpha"]; alpha != nil {
			s.last().Attr = map[string]*tfpb.AttrValue{"alpha": alpha}
		}
		return y
	case "Swish", "_MklSwish":
		return s.add("Mul", x, s.add("Sigmoid", x))
	case "Mish":
		return s.add("Mul", x, s.add("Tanh", s.add("Softplus", x)))
	case "GeluExact":
		return gelu(s.add("Erf", s.add("Mul", x, s.constant(1/math.Sqrt2))))
	case "GeluApproximate":
		cubic := s.add("AddV2", x, s.add("Mul", s.add("Mul", s.add("Square", x), x), s.constant(0.044715)))
		return gelu(s.add("Tanh", s.add("Mul", cubic, s.constant(math.Sqrt(2/math.Pi)))))
	}
	return ""
}

func (s *spelling) last() *tfpb.NodeDef { return s.nodes[len(s.nodes)-1] }

// add appends a node of one output, and returns the reference to that.
func (s *spelling) add(op string, inputs ...string) string {
	name := s.original.GetName() + "/unfused_" + strconv.Itoa(len(s.nodes))
	s.nodes = append(s.nodes, &tfpb.NodeDef{Name: name, Op: op, Input: inputs, Device: s.original.GetDevice()})
	return name + ":" + ops.Lookup(op).OutputArgs()[0].Name + ":0"
}

// constant follows the first node, which puts it in the same branch and iteration.
func (s *spelling) constant(value float64) string {
	wide := s.add("Const", "^"+s.nodes[0].GetName())
	s.last().Attr = map[string]*tfpb.AttrValue{"value": {Value: &tfpb.AttrValue_Tensor{Tensor: &tfpb.TensorProto{
		Dtype: tfpb.DataType_DT_DOUBLE, DoubleVal: []float64{value},
	}}}}
	narrow := s.add("Cast", wide)
	s.last().Attr = map[string]*tfpb.AttrValue{"DstT": s.original.GetAttr()["T"]}
	return narrow
}
