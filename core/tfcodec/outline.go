package tfcodec

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// The numbers of FunctionDef.node_def and NodeDef.attr.
const (
	nodeField protowire.Number = 3
	attrField protowire.Number = 5
)

// UnmarshalOutline reads a function for DecodeFunction, and keeps data, which must not change.
// The nodes' attributes stay bytes, as unknown fields, until each node's turn comes: all of them
// as messages would take several times the memory of the graph that they describe.
func UnmarshalOutline(data []byte) (*tfpb.FunctionDef, error) {
	def := &tfpb.FunctionDef{}
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		var err error
		if number == nodeField && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(data)
			fields, _ := protowire.ConsumeBytes(data[tag:])
			node, split := &tfpb.NodeDef{}, startOfAttrs(fields)
			err = proto.Unmarshal(fields[:split], node)
			node.ProtoReflect().SetUnknown(fields[split:])
			def.NodeDef = append(def.NodeDef, node)
		} else {
			err = proto.UnmarshalOptions{Merge: true}.Unmarshal(data[:size], def)
		}
		if err != nil {
			return nil, err
		}
		data = data[size:]
	}
	return def, nil
}

// startOfAttrs returns the place from which a node's fields are all attributes.
func startOfAttrs(fields []byte) (start int) {
	for at := 0; at < len(fields); {
		number, _, size := protowire.ConsumeField(fields[at:])
		if size < 0 {
			return len(fields)
		}
		if at += size; number != attrField {
			start = at
		}
	}
	return start
}

// withAttrs returns a node with any attributes that UnmarshalOutline left as bytes.
func withAttrs(node *tfpb.NodeDef) (*tfpb.NodeDef, error) {
	rest := node.ProtoReflect().GetUnknown()
	if len(rest) == 0 {
		return node, nil
	}
	whole := proto.CloneOf(node)
	return whole, proto.UnmarshalOptions{Merge: true}.Unmarshal(rest, whole)
}
