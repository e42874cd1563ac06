package function_test

import (
	"context"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

func TestAFunctionThatTensorFlowTraced(t *testing.T) {
	checkLeaks(t)
	library, runtime := &tfpb.FunctionDefLibrary{}, function.New(nil)
	must(0, proto.Unmarshal(must(os.ReadFile("testdata/tensorflow.pb")), library))
	for _, def := range library.Function {
		must(0, runtime.Add(def))
	}
	options := inputsOn(w2, w0, w0)
	options.Default, options.Pinned = w0, true
	in := must(runtime.InstantiateNamed(library.Function[len(library.Function)-1].Signature.Name, nil, options))
	args := function.Values{{newVariable(tensor.Of[float32](nil, 0))}, {tensor.Of[float32](nil, 1)}, {tensor.Of[int32](nil, 3)}}
	defer args.Release()
	results := must(overTheWire(in).Call(t.Context(), args))
	defer results.Release()
	if high, low := tensor.Data[float32](results[0][0])[0], tensor.Data[float32](results[1][0])[0]; high != 3 || low != 8 || len(in.Components) != 3 {
		t.Errorf("got %v and %v from %d components", high, low, len(in.Components))
	}
}

func parseDef(text string) *tfpb.FunctionDef {
	def := &tfpb.FunctionDef{}
	must(0, prototext.Unmarshal([]byte(text), def))
	return def
}

const polymorphic = `
signature { name: "twice" input_arg { name: "x" type_attr: "T" } output_arg { name: "doubled" type_attr: "T" } attr { name: "T" type: "type" } }
node_def { name: "sum" op: "AddV2" input: ["x", "x"] attr { key: "T" value { placeholder: "T" } } }
ret { key: "doubled" value: "sum:z:0" }`

// loweredLoop doubles x while it is below 5, and sends each x and then a dead token.
const loweredLoop = `
signature { name: "part" input_arg { name: "x" type: DT_INT64 } output_arg { name: "y" type: DT_INT64 } }
node_def { name: "next" op: "NextIteration" input: "call:doubled:0" }
node_def { name: "merge" op: "Merge" input: ["enter:output:0", "next:output:0"] }
node_def { name: "enter" op: "Enter" input: "x" attr { key: "frame_name" value { s: "while" } } }
node_def { name: "five" op: "Const" input: "^merge" attr { key: "value" value { tensor { dtype: DT_INT64 int64_val: 5 } } } }
node_def { name: "less" op: "Less" input: ["merge:output:0", "five:output:0"] }
node_def { name: "cond" op: "LoopCond" input: "less:z:0" }
node_def { name: "switch" op: "Switch" input: ["merge:output:0", "cond:output:0"] }
node_def { name: "call" op: "twice" input: "switch:output_true:0" attr { key: "T" value { type: DT_INT64 } } }
node_def { name: "send" op: "_HostSend" input: "switch:output_true:0" attr { key: "tensor_name" value { s: "edge" } } }
node_def { name: "exit" op: "Exit" input: "switch:output_false:0" }
ret { key: "y" value: "exit:output:0" }`

func TestALoweredLoopUsesTensorFlowsKeys(t *testing.T) {
	checkLeaks(t)
	runtime := function.New(nil)
	must(0, runtime.Add(parseDef(polymorphic)))
	must(0, runtime.Add(parseDef(loweredLoop)))
	var table rendezvous.Table
	var got []int64
	note := func(t *tensor.Tensor, _ error) {
		if got = append(got, -1); t != nil {
			got[len(got)-1] = tensor.Data[int64](t)[0]
		}
		t.Release()
	}
	ended := make(chan []*tensor.Tensor, 1)
	must(runtime.Component("part", nil, w0)).Run(t.Context(), &table, []*tensor.Tensor{scalar(2)},
		func(results []*tensor.Tensor, _ error) { ended <- results })
	note((<-ended)[0], nil)
	for i := range int64(3) {
		table.Recv(rendezvous.Edge{Key: rendezvous.Key{Name: "edge", Frame: 6315961604705615773, Iteration: i}}, note)
	}
	expect(t, got, 8, 2, 4, -1)
}

var refusedDefs = []struct {
	text  string
	code  status.Code
	words string
}{
	{`signature { name: "f" } node_def { name: "a" op: "Conv9D" }`, status.Unimplemented, `"Conv9D"`},
	{`signature { name: "f" input_arg { name: "x" type: DT_FLOAT number_attr: "N" } }`, status.InvalidArgument, "is a list"},
	{`signature { name: "f" } node_def { name: "a" op: "f" }`, status.InvalidArgument, "calls itself"},
	{`signature { name: "f" } node_def { name: "a" op: "NoOp" input: "^a" }`, status.InvalidArgument, "depends on itself"},
	{`signature { name: "f" } node_def { name: "a" op: "Neg" input: "b:y:0" }`, status.InvalidArgument, `"b:y:0"`},
	{`signature { name: "f" } node_def { name: "a" op: "NoOp" } node_def { name: "a" op: "NoOp" }`, status.InvalidArgument, "two nodes"},
	{`signature { name: "f" } node_def { name: "a" op: "While" }`, status.NotFound, "no function"},
	{`signature { name: "f" input_arg { name: "x" type: DT_INT64 } } node_def { name: "a" op: "Exit" input: "x" }`, status.InvalidArgument, "outside any loop"},
	{`signature { name: "f" output_arg { name: "y" type: DT_FLOAT } }`, status.InvalidArgument, "result y"},
	{polymorphic, status.InvalidArgument, "attribute T"},
}

func TestBadDefinitionsAreAcceptedUntilTheyAreUsed(t *testing.T) {
	for _, c := range refusedDefs {
		runtime, def := function.New(nil), parseDef(c.text)
		must(0, runtime.Add(def))
		_, err := runtime.Component(def.Signature.Name, nil, w0)
		expectError(t, err, c.code, c.words)
	}
}

func TestNodesWithManyOutputsCountForMore(t *testing.T) {
	def := parseDef(`signature { name: "f" input_arg { name: "x" type: DT_FLOAT } }`)
	attrs := must(tfcodec.EncodeAttrs(ops.Attrs{"num": int64(ops.MaxListLength)}))
	for i := range 10_000 {
		def.NodeDef = append(def.NodeDef, &tfpb.NodeDef{Name: strconv.Itoa(i), Op: "Unpack", Input: []string{"x"}, Attr: attrs})
	}
	_, err := function.LoadDef(def, nil, w0, nil)
	expectError(t, err, status.ResourceExhausted, "nodes")
}

// FuzzFunctionDef loads, instantiates and runs whatever it can.
func FuzzFunctionDef(f *testing.F) {
	f.Add(must(proto.Marshal(parseDef(loweredLoop))))
	for _, c := range refusedDefs {
		f.Add(must(proto.Marshal(parseDef(c.text))))
	}
	for _, name := range []string{"cond", "while"} {
		b := trace(name)
		results, _ := plans[name](b)
		options := inputsOn(w0)
		options.Devices, options.Default, options.SoftPlacement = nil, w0, true
		f.Add(must(instantiate(b.done(results...), options).Components[0].Marshal()))
	}
	twice := parseDef(polymorphic)
	f.Fuzz(func(t *testing.T, data []byte) {
		runtime, def := function.New(nil), &tfpb.FunctionDef{}
		if proto.Unmarshal(data, def) != nil || runtime.Add(def) != nil || runtime.Add(twice) != nil {
			return
		}
		name, attrs := def.Signature.Name, ops.Attrs{"T": tensor.Int64}
		c, loadErr := runtime.Component(name, attrs, w0)
		in, err := runtime.InstantiateNamed(name, attrs, inputsOn(w0))
		if status.CodeOf(loadErr) == status.Internal || status.CodeOf(err) == status.Internal {
			t.Fatal(loadErr, err)
		}
		var runnable []*function.Instance
		if loadErr == nil && len(c.Args) == 1 {
			c.Args[0].Index, c.Args[0].Member = 0, -1
			for i := range c.Results {
				c.Results[i].Index, c.Results[i].Member = i, -1
			}
			runnable = append(runnable, &function.Instance{Components: []*function.Component{c}, NumArgs: 1, NumResults: len(c.Results)})
		}
		for _, in := range slices.DeleteFunc(append(runnable, in), func(in *function.Instance) bool { return in == nil }) {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			args := function.Values{{scalar(1)}}
			results, err := in.Call(ctx, args)
			cancel()
			append(results, args...).Release()
			if status.CodeOf(err) == status.Internal {
				t.Fatal(err)
			}
		}
	})
}
