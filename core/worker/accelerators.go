package worker

import (
	"sync"

	"github.com/tensorwire/tensorwire/core/accel"
	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

func (s *Server) accelerators() []*accel.Device {
	if s.config.Accelerators == nil {
		return nil
	}
	return s.config.Accelerators.Devices
}

func (s *Server) describeAccelerators() (described []*wirepb.DescribeResponse_Accelerator) {
	for _, d := range s.accelerators() {
		of := d.Stats()
		described = append(described, &wirepb.DescribeResponse_Accelerator{
			Type: s.config.Accelerators.Type, Model: d.Model, MemoryLimit: of.MemoryLimit, LiveBytes: of.LiveBytes, PeakBytes: of.PeakBytes,
		})
	}
	return described
}

// addAccelerators lists them after the session's CPUs.
func (s *session) addAccelerators() {
	s.accelerators = map[string]*accel.Eager{}
	for i, d := range s.server.accelerators() {
		name := device.Name{Replica: device.Unset, Task: device.Unset, Type: s.server.config.Accelerators.Type, Index: i}.Over(s.home).String()
		s.devices, s.accelerators[name] = append(s.devices, name), &accel.Eager{Device: d, Host: s.devices[0]}
	}
}

// addAcceleratorStats adds the sums over the worker's accelerators, which count all clients' work.
func (s *Server) addAcceleratorStats(stats map[string]int64) {
	for _, d := range s.accelerators() {
		of := d.Stats()
		stats["accelerator_bytes"] += of.LiveBytes
		stats["accelerator_peak_bytes"] += of.PeakBytes
		stats["accelerator_memory_limit"] += of.MemoryLimit
		stats["accelerator_launches"] += of.Launches
		stats["accelerator_host_ops"] += of.HostOps
		stats["accelerator_compiles"], stats["accelerator_programs"] = of.Compiles, of.Programs
	}
}

func (s *session) rewriteForAccelerators(g *graph.Graph) (*graph.Graph, error) {
	return s.server.config.Accelerators.Rewrite(g, s.devices[0])
}

// followed is an accelerator whose launches for one item are followed.
type followed struct {
	*accel.Eager
	launches accel.Launches
}

func (f *followed) Run(call *ops.Call, site int64, inPlace bool, waiting func()) error {
	call.Context = accel.WithLaunches(call.Context, &f.launches)
	return f.Eager.Run(call, site, inPlace, waiting)
}

// runOnDevice has the item's op run by its device, if that is an accelerator.
func (it *item) runOnDevice() {
	if eager := it.session.accelerators[it.Device]; eager != nil {
		on := &followed{Eager: eager}
		it.On, it.launches = on, &on.launches
		it.session.launching.Store(true)
	}
}

var identity = sync.OnceValue(func() *ops.Op { return status.Must(ops.Bind("Identity", nil)) })

// receiveOnAccelerator splits a copy's second half in two: the value arrives on the host, and the item moves it on.
func (it *item) receiveOnAccelerator() {
	arrival := &exec.Job{ID: it.ID, Site: it.Site, Device: it.Device, Step: it.Step, Start: it.Start, Reporter: endsStep{}}
	arrival.Outputs = []*exec.Future{new(exec.Future)}
	it.Step, it.Start, it.Op, it.Inputs = nil, nil, identity(), append(it.Inputs, arrival.Outputs[0])
	it.runOnDevice()
	it.session.executor.Submit(arrival)
}

type endsStep struct{}

func (endsStep) Report(j *exec.Job, _ []*tensor.Tensor, _ error) { j.Step.End() }
