// Package accel runs ops and graphs on the devices of a PJRT plugin.
//
// Both are a Program: steps, with branches and loops among them. A run takes as many steps as can
// be written in StableHLO at once, compiles them for its arguments' shapes, and launches them. A
// step that cannot be written runs on the host, and the run goes on after it.
//
// A run takes tensors from any memory, and gives them in its device's.
package accel

import (
	"cmp"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	_ "github.com/tensorwire/tensorwire/core/hlo/lower" // registers the lowerings
	"github.com/tensorwire/tensorwire/core/pjrt"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Config says which accelerators to use.
type Config struct {
	// Plugin is the path of a library.
	Plugin string
	// CPUs is the most devices to take from a plugin whose devices are only the host's CPU.
	CPUs int
	// MemoryLimit, unless 0, bounds the memory of each device.
	MemoryLimit int64
	// Sharers, unless 0, counts the workers that have equal parts of each GPU's memory.
	Sharers int
	// Observe, unless nil, sees the text of each program before it is compiled.
	Observe func(text []byte)
	Log     *slog.Logger
}

// Set is the devices of one plugin, which share what is compiled. It lasts as long as the process.
type Set struct {
	// Type is the devices' type in their names.
	Type    string
	Devices []*Device

	compiler compiler
}

// Device is an accelerator.
type Device struct {
	// Model is the plugin's name for its kind.
	Model string

	set    *Set
	handle *pjrt.Device
	// limit is 0 if the device's memory is the host's.
	limit             int64
	live, peak        atomic.Int64
	launches, hostOps atomic.Int64
	unfinished        chan launch
	// blocked has an entry for each thread that waits for a copy.
	blocked chan struct{}

	mu sync.Mutex
	// recent holds small values that came from the host, such as scalars and shapes, which tend to come again.
	recent map[string]*tensor.Tensor
}

// clientOptions keeps a GPU's plugin from taking most of its memory at once. The CPU's ignores them.
func (c Config) clientOptions() pjrt.Options {
	// Outside its pool, each process takes some for its context, libraries and code.
	const pooled, perSharer = 0.95, 0.02
	sharers := float32(max(c.Sharers, 1))
	return pjrt.Options{"preallocate": false, "memory_fraction": max(pooled-perSharer*(sharers-1), pooled/2) / sharers}
}

// Open loads a plugin, and fails if it has no device.
func Open(config Config) (*Set, error) {
	plugin, err := pjrt.Open(config.Plugin)
	if err != nil {
		return nil, err
	}
	client, err := plugin.NewClient(config.clientOptions())
	if err == nil && len(client.Devices) == 0 {
		err = status.Errorf(status.NotFound, "it lists none")
	}
	if err != nil {
		return nil, status.Prefixf(err, "the plugin %s finds no device", config.Plugin)
	}
	s := &Set{Type: typeOf(client.Platform)}
	s.compiler.start(client, config.Observe, cmp.Or(config.Log, slog.New(slog.DiscardHandler)))
	for i, handle := range client.Devices {
		if client.Platform == "cpu" && i == max(config.CPUs, 1) {
			break
		}
		d := &Device{
			Model: handle.Model, set: s, handle: handle, limit: handle.MemoryLimit(),
			unfinished: make(chan launch, maxUnfinished), blocked: make(chan struct{}, maxBlocked),
		}
		if most := config.MemoryLimit; most > 0 && (d.limit == 0 || most < d.limit) {
			d.limit = most
		}
		go d.awaitLaunches()
		s.Devices = append(s.Devices, d)
	}
	return s, nil
}

func typeOf(platform string) string {
	switch platform = strings.ToUpper(platform); platform {
	case "CUDA", "ROCM":
		return "GPU"
	case "CPU":
		return "XLA_CPU"
	}
	return platform
}

// Stats describes a device now.
type Stats struct {
	// LiveBytes and PeakBytes count tensors, and MemoryLimit is 0 if there is none.
	LiveBytes, PeakBytes, MemoryLimit int64
	// Launches counts the programs that were run, and HostOps the ops that ran on the CPU in its place.
	Launches, HostOps int64
	// Compiles counts the programs that were compiled for its set, and Programs those that are kept.
	Compiles, Programs int64
}

// Stats returns the device's figures.
func (d *Device) Stats() Stats {
	compiles, programs := d.set.compiler.counts()
	return Stats{d.live.Load(), d.peak.Load(), d.memoryLimit(), d.launches.Load(), d.hostOps.Load(), compiles, programs}
}

func (d *Device) memoryLimit() int64 { return cmp.Or(d.limit, tensor.Limit()) }

// FreeBytes implements exec.Accelerator.
func (d *Device) FreeBytes() int64 { return cmp.Or(d.memoryLimit(), 1<<62) - d.live.Load() }

// reserve counts bytes as live, if they fit with so many more that are needed for a while.
func (d *Device) reserve(bytes, scratch int64) error {
	most := d.memoryLimit()
	if most > 0 && d.FreeBytes() < bytes+scratch && bytes+scratch <= most {
		runtime.GC() // which frees the constants of programs that are gone
	}
	live := d.live.Add(bytes)
	if most > 0 && live+scratch > most && bytes+scratch > 0 {
		d.live.Add(-bytes)
		return status.Errorf(status.ResourceExhausted,
			"the accelerator has no room for %d bytes: %d of its %d are in use", bytes+scratch, live-bytes, most)
	}
	for peak := d.peak.Load(); live > peak && !d.peak.CompareAndSwap(peak, live); peak = d.peak.Load() {
	}
	return nil
}
