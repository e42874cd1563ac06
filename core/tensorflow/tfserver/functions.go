package tfserver

import (
	"context"
	"encoding/binary"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// functions holds what a session's client and the other tasks have registered.
type functions struct {
	session *session

	mu      sync.Mutex
	library *function.Runtime
	// components has a library for each, since it comes with its own copies of its callees.
	components map[string]*function.Runtime
	// plans holds a use of the instances that were called, by function and then by planKey.
	plans map[string]map[string]*function.Instance
}

func (f *functions) init(s *session) {
	f.session, f.library = s, function.New(registrar{s})
	f.components, f.plans = map[string]*function.Runtime{}, map[string]map[string]*function.Instance{}
}

func (f *functions) lookup(name string) *tfpb.FunctionDef {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.library.Lookup(name)
}

func (f *functions) register(item *tfpb.RegisterFunctionOp) error {
	def := item.GetFunctionDef()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !item.GetIsComponentFunction() {
		return f.library.Add(def)
	}
	name := def.GetSignature().GetName()
	renameOneDNNOps(def)
	if own := f.components[name]; own != nil {
		return own.Add(def)
	}
	own := function.New(nil)
	if err := own.Add(def); err != nil {
		return err
	}
	for _, callee := range item.GetLibrary().GetFunction() {
		if own.Lookup(callee.GetSignature().GetName()) == nil {
			renameOneDNNOps(callee)
			if err := own.Add(callee); err != nil {
				return err
			}
		}
	}
	f.components[name] = own
	return nil
}

func (f *functions) remove(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if own := f.components[name]; own != nil {
		err := own.Remove(name)
		if own.Lookup(name) == nil {
			delete(f.components, name)
		}
		return err
	}
	err := f.library.Remove(name)
	if f.library.Lookup(name) == nil {
		f.dropPlansLocked(name)
	}
	return err
}

func (f *functions) dropPlansLocked(name string) {
	for _, in := range f.plans[name] {
		in.Release()
	}
	delete(f.plans, name)
}

// forgetPlans makes each function be planned anew, for a cluster that has changed.
func (f *functions) forgetPlans() { f.renew(true) }

func (f *functions) close() { f.renew(false) }

func (f *functions) renew(keepLibrary bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	old := f.library
	f.library = old.Clone(registrar{f.session}, keepLibrary)
	old.Clear()
	for name := range f.plans {
		f.dropPlansLocked(name)
	}
}

// ownAttrs returns those of an operation's attributes that its function may take.
func ownAttrs(op *tfpb.Operation, def *tfpb.FunctionDef) (ops.Attrs, error) {
	if len(def.GetSignature().GetAttr()) == 0 {
		return nil, nil
	}
	return tfcodec.DecodeAttrs(op.GetAttrs())
}

// errUnknown has the text by which ClusterCoordinator knows of a restarted worker.
func errUnknown(name string) error {
	return status.Errorf(status.NotFound,
		"%.200q is neither a type of a primitive operation nor a name of a function registered in this context", name)
}

func (f *functions) component(op *tfpb.Operation, on device.Name) (*function.Component, error) {
	f.mu.Lock()
	library := f.components[op.GetName()]
	if library == nil {
		library = f.library
	}
	f.mu.Unlock()
	def := library.Lookup(op.GetName())
	if def == nil {
		return nil, errUnknown(op.GetName())
	}
	attrs, err := ownAttrs(op, def)
	if err != nil {
		return nil, err
	}
	return library.Component(op.GetName(), attrs, on)
}

// plan returns a function placed for a call on a device, and the caller releases it.
func (f *functions) plan(op *tfpb.Operation, on device.Name, inputs []operand) (*function.Instance, error) {
	name := op.GetName()
	def := f.lookup(name)
	if def == nil {
		return nil, errUnknown(name)
	}
	attrs, err := ownAttrs(op, def)
	if err != nil {
		return nil, err
	}
	key := planKey(op, attrs, on, inputs)
	f.mu.Lock()
	in, library := f.plans[name][string(key)], f.library
	if in != nil {
		defer f.mu.Unlock()
		return in.Retain(), nil
	}
	f.mu.Unlock()
	if in, err = library.InstantiateNamed(name, attrs, f.session.options(op, def, on, inputs)); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.library == library && library.Lookup(name) == def && f.plans[name][string(key)] == nil {
		if f.plans[name] == nil {
			f.plans[name] = map[string]*function.Instance{}
		}
		f.plans[name][string(key)] = in.Retain()
	}
	return in, nil
}

// planKey covers all that options takes from a call, and is much cheaper to make.
func planKey(op *tfpb.Operation, attrs ops.Attrs, on device.Name, inputs []operand) []byte {
	key := binary.AppendUvarint(make([]byte, 0, 256), uint64(on.Index))
	key = appendPlaces(key, inputs)
	if attrs != nil {
		key = append(key, graph.Fingerprint(attrs)...)
	}
	return append(key, callConfig(op)...)
}

func appendPlaces(key []byte, operands []operand) []byte {
	key = binary.AppendUvarint(key, uint64(len(operands)))
	for _, o := range operands {
		key = append(append(append(append(key, o.device.Job...), '/'), o.device.Type...), '/')
		for _, n := range [...]int{o.device.Replica, o.device.Task, o.device.Index} {
			key = binary.AppendVarint(key, int64(n))
		}
		key = appendPlaces(key, o.members)
	}
	return key
}

func callConfig(op *tfpb.Operation) []byte { return op.GetAttrs()["config_proto"].GetS() }

func (s *session) options(op *tfpb.Operation, def *tfpb.FunctionDef, on device.Name, inputs []operand) function.Options {
	c := s.cluster.Load()
	options := function.Options{
		Devices: c.all, Default: on, Pinned: true, SoftPlacement: s.softPlacement,
		Incarnations: c.incarnations, Capabilities: c.capabilities, OutputDevices: outputDevices(def, on),
	}
	if config, data := new(tfpb.ConfigProto), callConfig(op); len(data) > 0 && proto.Unmarshal(data, config) == nil {
		options.SoftPlacement = config.GetAllowSoftPlacement()
	}
	for i, o := range inputs {
		input := function.Input{Device: o.device, Spec: tracedSpec(def, i)}
		for _, member := range o.members {
			input.Members = append(input.Members, member.device)
		}
		options.Inputs = append(options.Inputs, input)
	}
	return options
}

// tracedSpec returns the shape that an argument was traced with, if the function tells. It lets ops be fused.
func tracedSpec(def *tfpb.FunctionDef, i int) ops.Spec {
	args, shapes := def.GetSignature().GetInputArg(), def.GetArgAttr()[uint32(i)].GetAttr()["_output_shapes"].GetList().GetShape()
	if i < len(args) && len(shapes) == 1 {
		dtype, _ := tfcodec.DecodeDType(args[i].GetType())
		if shape, err := tfcodec.DecodeShape(shapes[0]); err == nil && tensor.Plain.Has(dtype) {
			return ops.Spec{DType: dtype, Shape: shape}
		}
	}
	return ops.Spec{}
}

// outputDevices follows TensorFlow: a result that was made under a device
// scope stays there, and any other goes to the device that was called.
func outputDevices(def *tfpb.FunctionDef, on device.Name) []device.Name {
	nodes := make(map[string]*tfpb.NodeDef, len(def.GetNodeDef()))
	for _, node := range def.GetNodeDef() {
		nodes[node.GetName()] = node
	}
	source := func(reference string) *tfpb.NodeDef {
		name, _, _ := strings.Cut(reference, ":")
		return nodes[name]
	}
	devices := make([]device.Name, len(def.GetSignature().GetOutputArg()))
	for i, arg := range def.GetSignature().GetOutputArg() {
		node := source(def.GetRet()[arg.GetName()])
		for hops := 0; hops < graph.MaxDepth && node.GetOp() == "Identity" && node.GetDevice() == "" && len(node.GetInput()) > 0; hops++ {
			node = source(node.GetInput()[0])
		}
		if devices[i] = on; node.GetDevice() != "" {
			devices[i] = device.Any
		}
	}
	return devices
}

// cleanupTimeout bounds a request that only frees something on another task.
const cleanupTimeout = time.Minute

// cleanUpOn has another task finish items, without waiting. If it cannot, it frees the same when its context ends.
func (s *session) cleanUpOn(task device.Name, items ...*tfpb.QueueItem) {
	go func() {
		ctx, cancel := context.WithTimeout(s.ctx, cleanupTimeout)
		defer cancel()
		_, _ = s.ask(ctx, task, items...)
	}()
}

// registrar puts components on the other tasks.
type registrar struct{ *session }

func (r registrar) Register(c *function.Component) error {
	if c.Task == r.home.TaskName() {
		return nil
	}
	def, err := c.Def()
	if err != nil {
		return err
	}
	_, err = r.ask(r.ctx, c.Task, &tfpb.QueueItem{Item: &tfpb.QueueItem_RegisterFunction{
		RegisterFunction: &tfpb.RegisterFunctionOp{FunctionDef: def, IsComponentFunction: true},
	}})
	return err
}

func (r registrar) Deregister(c *function.Component) {
	if c.Task != r.home.TaskName() {
		r.cleanUpOn(c.Task, &tfpb.QueueItem{Item: &tfpb.QueueItem_RemoveFunction{RemoveFunction: &tfpb.RemoveFunctionOp{FunctionName: c.Name}}})
	}
}

// renameOneDNNOps gives the usual names back to the ops that a client's optimiser has meant for oneDNN.
func renameOneDNNOps(def *tfpb.FunctionDef) {
	for _, node := range def.GetNodeDef() {
		name, marked := strings.CutPrefix(node.GetOp(), "_Mkl")
		name = strings.Replace(strings.TrimPrefix(name, "Native"), "FusedMatMul", "_FusedMatMul", 1)
		if marked && ops.Lookup(name) != nil {
			node.Op = name
		}
	}
}
