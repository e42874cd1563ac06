package tfcodec_test

import (
	"bytes"
	"reflect"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(text string) *tfpb.TensorProto {
	message := &tfpb.TensorProto{}
	must(0, prototext.Unmarshal([]byte(text), message))
	return message
}

// codec stands for a variable by its name.
var codec = tfcodec.Codec{
	DecodeResource: func(handle *tfpb.ResourceHandleProto) (*tensor.Tensor, error) {
		return tensor.NewObject(tensor.Resource, nil, handle.GetName(), nil), nil
	},
	EncodeResource: func(t *tensor.Tensor) (*tfpb.ResourceHandleProto, error) {
		return &tfpb.ResourceHandleProto{Name: t.Object().(string)}, nil
	},
}

const three = " tensor_shape { dim { size: 3 } } "

// contents gives what each tensor is sent on as.
var contents = map[string]string{
	`dtype: DT_FLOAT float_val: 1`:                                  "\x00\x00\x80\x3f",
	`dtype: DT_DOUBLE double_val: 2`:                                "\x00\x00\x00\x00\x00\x00\x00\x40",
	`dtype: DT_INT8 int_val: [1, -2]` + three:                       "\x01\xfe\xfe",
	`dtype: DT_UINT16 int_val: 258` + three:                         "\x02\x01\x02\x01\x02\x01",
	`dtype: DT_INT32 int_val: -2`:                                   "\xfe\xff\xff\xff",
	`dtype: DT_UINT32 uint32_val: 7`:                                "\x07\x00\x00\x00",
	`dtype: DT_INT64 int64_val: 7`:                                  "\x07\x00\x00\x00\x00\x00\x00\x00",
	`dtype: DT_UINT64 uint64_val: 7`:                                "\x07\x00\x00\x00\x00\x00\x00\x00",
	`dtype: DT_UINT8` + three:                                       "\x00\x00\x00",
	`dtype: DT_HALF half_val: 15360`:                                "\x00\x3c",
	`dtype: DT_BFLOAT16 half_val: 16256`:                            "\x80\x3f",
	`dtype: DT_COMPLEX64 scomplex_val: [1, 2]`:                      "\x00\x00\x80\x3f\x00\x00\x00\x40",
	`dtype: DT_COMPLEX128 dcomplex_val: [0, 2]`:                     string(make([]byte, 15)) + "\x40",
	`dtype: DT_BOOL bool_val: [false, true]` + three:                "\x00\x01\x01",
	`dtype: DT_BOOL tensor_content: "\x00\x01\x07"` + three:         "\x00\x01\x01",
	`dtype: DT_FLOAT tensor_shape { dim { size: 0 } }`:              "",
	`dtype: DT_STRING string_val: ["ab", "c"]` + three:              "\x02\x01\x01abcc",
	`dtype: DT_STRING tensor_content: "\x02\x00\x01abc"` + three:    "\x02\x00\x01abc",
	`dtype: DT_RESOURCE resource_handle_val { name: "v" }`:          "\x03\x1a\x01v",
	`dtype: DT_RESOURCE tensor_content: "\x03\x1a\x01v"`:            "\x03\x1a\x01v",
	`dtype: DT_INT16 tensor_content: "\x01\x02" tensor_shape { } `:  "\x01\x02",
	`dtype: DT_UINT8 int_val: [1, 2] tensor_shape {dim {size: 9}} `: "\x01\x02\x02\x02\x02\x02\x02\x02\x02",
}

const huge = " tensor_shape { dim { size: 1000000 } dim { size: 1000000 } } "

var refused = map[string]status.Code{
	``:                  status.DType,
	`dtype: DT_QINT8`:   status.DType,
	`dtype: 257`:        status.DType,
	`dtype: DT_VARIANT`: status.InvalidArgument,
	`dtype: DT_FLOAT tensor_shape { dim { size: -1 } }`:  status.InvalidArgument,
	`dtype: DT_FLOAT tensor_shape { dim { size: -2 } }`:  status.InvalidArgument,
	`dtype: DT_FLOAT tensor_shape { unknown_rank: true}`: status.InvalidArgument,
	`dtype: DT_FLOAT float_val: [1, 2]`:                  status.InvalidArgument,
	`dtype: DT_COMPLEX64 scomplex_val: 1`:                status.InvalidArgument,
	`dtype: DT_FLOAT tensor_content: "abc"` + huge:       status.InvalidArgument,
	`dtype: DT_FLOAT float_val: 1` + huge:                status.ResourceExhausted,
	`dtype: DT_STRING` + huge:                            status.ResourceExhausted,
	`dtype: DT_STRING tensor_content: "\x01a"` + huge:    status.InvalidArgument,
	`dtype: DT_STRING tensor_content: "\x05a"`:           status.InvalidArgument,
	`dtype: DT_STRING tensor_content: "\x01ab"`:          status.InvalidArgument,
	`dtype: DT_RESOURCE tensor_content: "\x01\xff"`:      status.InvalidArgument,
}

func TestEveryEncodingIsRead(t *testing.T) {
	for text, want := range contents {
		decoded := must(codec.DecodeTensor(parse(text)))
		if got := must(codec.EncodeTensor(decoded)).GetTensorContent(); string(got) != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
		decoded.Release()
	}
}

func TestBadTensorsAreRefused(t *testing.T) {
	for text, code := range refused {
		if _, err := codec.DecodeTensor(parse(text)); status.CodeOf(err) != code {
			t.Errorf("%s: got %v, want code %d", text, err, code)
		}
	}
}

func TestPaddingIsBoundedPerMessage(t *testing.T) {
	half := &tfpb.TensorProto{Dtype: tfpb.DataType_DT_UINT8, TensorShape: tfcodec.EncodeShape(tensor.Shape{tfcodec.MaxPadding/2 + 1})}
	value := &tfpb.AttrValue{Value: &tfpb.AttrValue_Tensor{Tensor: half}}
	if _, err := tfcodec.DecodeAttrs(map[string]*tfpb.AttrValue{"a": value, "b": value}); status.CodeOf(err) != status.ResourceExhausted {
		t.Errorf("got %v", err)
	}
}

func everyAttr() ops.Attrs {
	constant := tensor.Collected(tensor.Of[int32](tensor.Shape{2}, 1, 2))
	ref := ops.FuncRef{Name: "f", Attrs: ops.Attrs{"T": tensor.Bool}}
	return ops.Attrs{
		"i": int64(-3), "f": 0.5, "fine": 0.1, "b": true, "s": "\xff", "type": tensor.Float16, "shape": tensor.Shape{2, -1},
		"tensor": constant, "func": ref, "is": []int64{1}, "none": []int64{}, "fs": []float64{1, 0.1}, "bs": []bool{true},
		"ss": []string{""}, "types": []tensor.DType{tensor.Int8}, "shapes": []tensor.Shape{{}, tensor.UnknownRank},
		"tensors": []*tensor.Tensor{constant}, "funcs": []ops.FuncRef{ref},
	}
}

func TestAttrsComeBackAsTheyWent(t *testing.T) {
	want := everyAttr()
	got := must(tfcodec.DecodeAttrs(must(tfcodec.EncodeAttrs(want))))
	for name := range want {
		if graph.Fingerprint(ops.Attrs{name: got[name]}) != graph.Fingerprint(ops.Attrs{name: want[name]}) {
			t.Errorf("%s: got %v, want %v", name, got[name], want[name])
		}
	}
	if len(got) != len(want) {
		t.Errorf("got %v", got)
	}
}

func TestOpAttrsGetTensorFlowsTypes(t *testing.T) {
	op := ops.Foreign("Other", ops.Attrs{"shape": []int64{2}}, nil)
	got := must(tfcodec.DecodeAttrs(must(tfcodec.EncodeOpAttrs(op, []ops.Spec{{DType: tensor.Float32}}))))
	if want := (ops.Attrs{"shape": tensor.Shape{2}, "T": tensor.Float32}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}

func FuzzTensor(f *testing.F) {
	for text := range contents {
		f.Add(must(proto.Marshal(parse(text))))
	}
	for text := range refused {
		f.Add(must(proto.Marshal(parse(text))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		message := &tfpb.TensorProto{}
		if proto.Unmarshal(data, message) != nil {
			return
		}
		first, err := codec.DecodeTensor(message)
		if err != nil {
			return
		}
		defer first.Release()
		second := must(codec.DecodeTensor(must(codec.ViewTensor(first))))
		defer second.Release()
		if !first.Shape().Equal(second.Shape()) || !bytes.Equal(first.Bytes(), second.Bytes()) || !reflect.DeepEqual(first.Object(), second.Object()) {
			t.Errorf("%v changed on its way back", message)
		}
	})
}

func FuzzAttrs(f *testing.F) {
	f.Add(must(proto.Marshal(&tfpb.NodeDef{Attr: must(tfcodec.EncodeAttrs(everyAttr()))})))
	f.Fuzz(func(_ *testing.T, data []byte) {
		node := &tfpb.NodeDef{}
		if proto.Unmarshal(data, node) != nil {
			return
		}
		if attrs, err := tfcodec.DecodeAttrs(node.GetAttr()); err == nil {
			must(tfcodec.EncodeAttrs(attrs))
		}
	})
}
