package tfcodec

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/proto/tfpb"
)

func TestAnOutlineLeavesAttributesForLater(t *testing.T) {
	attrs := map[string]*tfpb.AttrValue{"a": {Value: &tfpb.AttrValue_I{I: 1}}, "b": {Value: &tfpb.AttrValue_B{B: true}}}
	def := &tfpb.FunctionDef{
		Signature: &tfpb.OpDef{Name: "f"},
		NodeDef:   []*tfpb.NodeDef{{Name: "x", Op: "Abs", Input: []string{"y"}, Attr: attrs}, {Name: "y", Op: "NoOp"}},
		Ret:       map[string]string{"r": "x:y:0", "s": "y"},
	}
	data, err := proto.Marshal(def)
	if err != nil {
		t.Fatal(err)
	}
	outline, err := UnmarshalOutline(data)
	if err != nil || len(outline.GetNodeDef()) != 2 || outline.GetNodeDef()[0].GetAttr() != nil {
		t.Fatalf("got %v, %v", outline, err)
	}
	for i, node := range outline.GetNodeDef() {
		if outline.NodeDef[i], err = withAttrs(node); err != nil {
			t.Fatal(err)
		}
		outline.NodeDef[i].ProtoReflect().SetUnknown(nil)
	}
	if !proto.Equal(outline, def) {
		t.Errorf("got %v, want %v", outline, def)
	}
	for end := range data {
		_, got := UnmarshalOutline(data[:end])
		if want := proto.Unmarshal(data[:end], &tfpb.FunctionDef{}); (got == nil) != (want == nil) {
			t.Errorf("the first %d bytes gave %v, want %v", end, got, want)
		}
	}
}
