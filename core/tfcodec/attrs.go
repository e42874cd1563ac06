package tfcodec

import (
	"maps"
	"math"
	"strings"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// TensorFlow's float attributes have 32 bits. One that needs more also travels
// as doubles, under its name with this prefix, which TensorFlow ignores.
const exactPrefix = "_exact_"

// maxAttrDepth bounds how deep functions' attributes may hold further functions.
const maxAttrDepth = 16

// EncodeAttrs converts attributes.
func EncodeAttrs(attrs ops.Attrs) (map[string]*tfpb.AttrValue, error) {
	messages := make(map[string]*tfpb.AttrValue, len(attrs))
	for name, value := range attrs {
		var err error
		if messages[name], err = encodeAttr(value); err != nil {
			return nil, status.Prefixf(err, "attribute %s", name)
		}
		if exact := beyondFloat32(value); exact != nil {
			messages[exactPrefix+name] = &tfpb.AttrValue{Value: &tfpb.AttrValue_Tensor{Tensor: &tfpb.TensorProto{
				Dtype: tfpb.DataType_DT_DOUBLE, TensorShape: EncodeShape(tensor.Shape{len(exact)}), DoubleVal: exact,
			}}}
		}
	}
	return messages, nil
}

// EncodeOpAttrs converts the attributes of op as TensorFlow wants them for these
// inputs: with the dtypes and lengths that they imply, and each of its proper type.
func EncodeOpAttrs(op *ops.Op, inputs []ops.Spec) (map[string]*tfpb.AttrValue, error) {
	full, err := op.FullAttrs(inputs)
	if err != nil {
		return nil, err
	}
	typed := make(ops.Attrs, len(full)+1)
	if op.IsForeign() && len(inputs) > 0 {
		typed["T"] = inputs[0].DType // the usual name; TensorFlow ignores it where it is not
	}
	maps.Copy(typed, full)
	if sizes, ok := typed["shape"].([]int64); ok { // of a foreign op
		typed["shape"] = ops.ShapeOfInts(sizes)
	}
	return EncodeAttrs(typed)
}

func beyondFloat32(value any) []float64 {
	values, _ := value.([]float64)
	if f, ok := value.(float64); ok {
		values = []float64{f}
	}
	for _, f := range values {
		if float64(float32(f)) != f && !math.IsNaN(f) {
			return values
		}
	}
	return nil
}

func encodeAttr(value any) (message *tfpb.AttrValue, err error) {
	message = &tfpb.AttrValue{}
	switch value := value.(type) {
	case int64:
		message.Value = &tfpb.AttrValue_I{I: value}
	case float64:
		message.Value = &tfpb.AttrValue_F{F: float32(value)}
	case bool:
		message.Value = &tfpb.AttrValue_B{B: value}
	case string:
		message.Value = &tfpb.AttrValue_S{S: []byte(value)}
	case tensor.DType:
		message.Value = &tfpb.AttrValue_Type{Type: tfpb.DataType(value)}
	case tensor.Shape:
		message.Value = &tfpb.AttrValue_Shape{Shape: EncodeShape(value)}
	case *tensor.Tensor:
		wrapper := &tfpb.AttrValue_Tensor{}
		wrapper.Tensor, err = encodeConstant(value)
		message.Value = wrapper
	case ops.FuncRef:
		wrapper := &tfpb.AttrValue_Func{}
		wrapper.Func, err = encodeFuncRef(value)
		message.Value = wrapper
	default:
		wrapper := &tfpb.AttrValue_List{}
		wrapper.List, err = encodeList(value)
		message.Value = wrapper
	}
	return message, err
}

func encodeConstant(t *tensor.Tensor) (*tfpb.TensorProto, error) {
	defer t.Retain().Release()
	return Codec{}.EncodeTensor(t)
}

func encodeFuncRef(ref ops.FuncRef) (*tfpb.NameAttrList, error) {
	attrs, err := EncodeAttrs(ref.Attrs)
	return &tfpb.NameAttrList{Name: ref.Name, Attr: attrs}, err
}

func encodeList(value any) (list *tfpb.AttrValue_ListValue, err error) {
	list = &tfpb.AttrValue_ListValue{}
	switch value := value.(type) {
	case []int64:
		list.I = value
	case []bool:
		list.B = value
	case []float64:
		list.F = lists.Map(value, func(f float64) float32 { return float32(f) })
	case []string:
		list.S = lists.Map(value, func(s string) []byte { return []byte(s) })
	case []tensor.DType:
		list.Type = lists.Map(value, func(d tensor.DType) tfpb.DataType { return tfpb.DataType(d) })
	case []tensor.Shape:
		list.Shape = lists.Map(value, EncodeShape)
	case []*tensor.Tensor:
		list.Tensor, err = lists.TryMap(value, encodeConstant)
	case []ops.FuncRef:
		list.Func, err = lists.TryMap(value, encodeFuncRef)
	default:
		err = status.Invalidf("a %T cannot be an attribute", value)
	}
	return list, err
}

// DecodeAttrs converts attributes, leaving out those that start with "_". An empty list becomes an []int64.
func DecodeAttrs(messages map[string]*tfpb.AttrValue) (ops.Attrs, error) {
	return DecodeOpAttrs("", messages)
}

// DecodeOpAttrs is DecodeAttrs, but also keeps those starting with "_" that the op has.
func DecodeOpAttrs(op string, messages map[string]*tfpb.AttrValue) (ops.Attrs, error) {
	padding := allowance(MaxPadding)
	return attrDecoder{padding: &padding}.attrs(op, messages)
}

type attrDecoder struct {
	padding *allowance
	// bound holds what placeholders stand for.
	bound ops.Attrs
	depth int
}

func (d attrDecoder) attrs(op string, messages map[string]*tfpb.AttrValue) (ops.Attrs, error) {
	attrs, def := make(ops.Attrs, len(messages)), ops.Lookup(op)
	for name, message := range messages {
		if strings.HasPrefix(name, "_") && (def == nil || !def.Has(name)) { // TensorFlow's notes to itself
			continue
		}
		value, err := d.value(message)
		if err != nil {
			return nil, status.Prefixf(err, "attribute %s", name)
		}
		switch short := value.(type) {
		case float64:
			if exact := messages[exactPrefix+name].GetTensor().GetDoubleVal(); len(exact) == 1 {
				value = exact[0]
			}
		case []float64:
			if exact := messages[exactPrefix+name].GetTensor().GetDoubleVal(); len(exact) == len(short) {
				value = exact
			}
		}
		attrs[name] = value
	}
	return attrs, nil
}

func (d attrDecoder) value(message *tfpb.AttrValue) (any, error) {
	switch value := message.GetValue().(type) {
	case *tfpb.AttrValue_I:
		return value.I, nil
	case *tfpb.AttrValue_F:
		return float64(value.F), nil
	case *tfpb.AttrValue_B:
		return value.B, nil
	case *tfpb.AttrValue_S:
		return string(value.S), nil
	case *tfpb.AttrValue_Type:
		return DecodeDType(value.Type)
	case *tfpb.AttrValue_Shape:
		return DecodeShape(value.Shape)
	case *tfpb.AttrValue_Tensor:
		return d.constant(value.Tensor)
	case *tfpb.AttrValue_Func:
		return d.funcRef(value.Func)
	case *tfpb.AttrValue_Placeholder:
		if bound, ok := d.bound[value.Placeholder]; ok {
			return bound, nil
		}
		return nil, status.Invalidf("stands for the function's attribute %q, which was not given", value.Placeholder)
	}
	return d.list(message.GetList())
}

func (d attrDecoder) constant(message *tfpb.TensorProto) (*tensor.Tensor, error) {
	t, err := Codec{}.decodeTensor(message, d.padding)
	if err != nil {
		return nil, err
	}
	return tensor.Collected(t), nil
}

func (d attrDecoder) funcRef(message *tfpb.NameAttrList) (ops.FuncRef, error) {
	if d.depth++; d.depth > maxAttrDepth {
		return ops.FuncRef{}, status.Invalidf("nests functions more than %d deep", maxAttrDepth)
	}
	attrs, err := d.attrs("", message.GetAttr())
	return ops.FuncRef{Name: message.GetName(), Attrs: attrs}, err
}

func (d attrDecoder) list(list *tfpb.AttrValue_ListValue) (any, error) {
	switch {
	case len(list.GetS()) > 0:
		return lists.Map(list.GetS(), func(s []byte) string { return string(s) }), nil
	case len(list.GetF()) > 0:
		return lists.Map(list.GetF(), func(f float32) float64 { return float64(f) }), nil
	case len(list.GetB()) > 0:
		return list.GetB(), nil
	case len(list.GetType()) > 0:
		return lists.TryMap(list.GetType(), DecodeDType)
	case len(list.GetShape()) > 0:
		return lists.TryMap(list.GetShape(), DecodeShape)
	case len(list.GetTensor()) > 0:
		return lists.TryMap(list.GetTensor(), d.constant)
	case len(list.GetFunc()) > 0:
		return lists.TryMap(list.GetFunc(), d.funcRef)
	}
	return append([]int64{}, list.GetI()...), nil
}
