package accel

import (
	"sync"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Eager runs one client's ops on a device, each by itself. It implements exec.Accelerator.
type Eager struct {
	*Device
	// Host is the name of the CPU that runs what the device cannot.
	Host string

	mu       sync.Mutex
	programs map[eagerKey]*Program
}

type eagerKey struct {
	op              *ops.Op
	inputs, outputs int
	// inPlace is the dtype of the first input, if the op replaces that.
	inPlace tensor.DType
}

// maxEagerPrograms bounds the ops that an Eager remembers. What was compiled for them outlasts that.
const maxEagerPrograms = 4096

func (e *Eager) program(key eagerKey) *Program {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.programs[key] == nil {
		if e.programs == nil || len(e.programs) == maxEagerPrograms {
			e.programs = map[eagerKey]*Program{}
		}
		e.programs[key] = e.newProgram(key)
	}
	return e.programs[key]
}

func slotRange(first, count int) []slot {
	slots := make([]slot, count)
	for i := range slots {
		slots[i] = slot(first + i)
	}
	return slots
}

// newProgram makes an op in place an update of a variable, which has the same rule for a failure.
func (e *Eager) newProgram(key eagerKey) *Program {
	only := &step{op: key.op, in: slotRange(0, key.inputs), out: slotRange(key.inputs, key.outputs)}
	p := &Program{device: e.Device, eager: true, slots: key.inputs + key.outputs + 1}
	p.root = &block{takes: slotRange(0, key.inputs), steps: []*step{only}, results: only.out}
	if key.inPlace != tensor.Invalid {
		attrs := ops.Attrs{"dtype": key.inPlace}
		only.in[0] = slot(p.slots - 1)
		read := &step{op: status.Must(ops.Bind("ReadVariableOp", attrs)), in: []slot{0}, out: only.in[:1]}
		write := &step{op: status.Must(ops.Bind("AssignVariableOp", attrs)), in: []slot{0, only.out[0]}}
		p.root.steps, p.root.results = []*step{read, only, write}, nil
	}
	p.root.prepare()
	return p
}

// Run implements exec.Accelerator.
func (e *Eager) Run(call *ops.Call, site int64, inPlace bool, waiting func()) (err error) {
	defer status.Recover(&err)
	key := eagerKey{op: call.Op, inputs: len(call.Args), outputs: len(call.Out)}
	r := &run{ctx: call.Context, name: call.Device, host: e.Host, label: call.Name, site: site, waiting: waiting}
	if !inPlace || len(call.Out) != 1 || !tensor.Plain.Has(call.Out[0].DType) || call.Out[0].DType != call.Args[0].DType() {
		call.Results, err = r.program(e.program(key), call.Args)
		return err
	}
	key.inPlace = call.Args[0].DType()
	target := variable.New(key.inPlace, tensor.UnknownRank)
	defer target.Release()
	swap := func(value *tensor.Tensor) *tensor.Tensor {
		_ = variable.Exchange([]*tensor.Tensor{target}, func(places []**tensor.Tensor) error { // it is a variable
			value, *places[0] = *places[0], value
			return nil
		})
		return value
	}
	swap(call.Args[0])
	call.Args[0] = target.Retain()
	if _, err = r.program(e.program(key), call.Args); err != nil {
		call.Args[0] = swap(nil)
		return err
	}
	call.Results = lists.Map(call.Out, func(ops.Spec) *tensor.Tensor { return swap(nil) })
	return nil
}
