package pjrt

import (
	"runtime"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/status"
)

// Executable is a program that can run on any of its client's devices.
type Executable struct {
	// ScratchBytes is what a run takes besides its arguments and results, as far as the plugin says.
	ScratchBytes int64

	plugin *Plugin
	handle uintptr
}

func numberField(number protowire.Number, value int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(value))
}

func messageField(number protowire.Number, parts ...[]byte) []byte {
	var message []byte
	for _, part := range parts {
		message = append(message, part...)
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), message)
}

// compileOptions is XLA's CompileOptionsProto. It asks for one replica that is bound to no device,
// for every rounding to a narrow float that the program spells out, and for extremes that keep NaNs.
func compileOptions(alsoOff ...string) []byte {
	const build, anyDevice, overrides = 3, 4, 7
	const ordinal, replicas, partitions = 1, 4, 5
	const name, value, flag = 1, 2, 2
	options := messageField(build, numberField(ordinal, -1), numberField(replicas, 1), numberField(partitions, 1))
	options = append(options, numberField(anyDevice, 1)...)
	for _, off := range append(alsoOff, "xla_allow_excess_precision", "xla_cpu_enable_fast_min_max", "xla_gpu_enable_fast_min_max") {
		options = append(options, messageField(overrides, messageField(name, []byte(off)), messageField(value, numberField(flag, 0)))...)
	}
	return options
}

// withOptions calls compile with the usual options. The CUDA plugin 0.10 refuses some products that it
// has fused with their inputs, so a refusal gets a second try, which leaves all products to cuBLAS.
func withOptions(compile func(options []byte) error) error {
	err := compile(compileOptions())
	if err != nil && status.CodeOf(err) != status.ResourceExhausted && compile(compileOptions("xla_gpu_enable_triton_gemm")) == nil {
		return nil
	}
	return err
}

// program returns the address of the struct that holds StableHLO text.
func program(pins *runtime.Pinner, code []byte) uintptr {
	const format = "mlir"
	return address(pins, newSized([4]uintptr{pinned(pins, code), uintptr(len(code)), pinned(pins, []byte(format)), uintptr(len(format))}))
}

// Compile takes StableHLO text, and blocks its thread for as long as the compiler takes.
func (c *Client) Compile(code []byte) (*Executable, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	args := struct {
		client, program, options uintptr
		optionsLength            int
		executable               uintptr
	}{client: c.handle, program: program(&pins, code)}
	err := withOptions(func(options []byte) error {
		args.options, args.optionsLength = pinned(&pins, options), len(options)
		return call(c.plugin, clientCompile, &args)
	})
	if err != nil {
		return nil, err
	}
	e := &Executable{plugin: c.plugin, handle: args.executable}
	if unloaded := (struct{ loaded, executable uintptr }{loaded: e.handle}); call(c.plugin, loadedExecutable, &unloaded) == nil {
		stats := struct {
			executable uintptr
			_          [4]int64
			scratch    int64
		}{executable: unloaded.executable}
		if call(c.plugin, executableMemoryStats, &stats) == nil {
			e.ScratchBytes = stats.scratch
		}
		_ = call(c.plugin, executableDestroy, &unloaded.executable)
	}
	return e, nil
}

// Start launches the program, and returns its results and the event of its end. An argument that
// the program aliases to a result is donated, unless its position is listed in kept.
func (e *Executable) Start(on *Device, args []Buffer, kept []int64, results int) ([]Buffer, Event, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	options := newSized(struct {
		_, _, _, _ uintptr // callbacks
		_          int32
		kept       uintptr
		keptCount  int
	}{kept: pinned(&pins, kept), keptCount: len(kept)})
	in, out := lists.Map(args, func(b Buffer) uintptr { return b.handle }), make([]uintptr, results+1)
	// Arguments, results and events each come as a list with an entry for each device.
	perDevice := &[3]uintptr{pinned(&pins, in), pinned(&pins, out)}
	execute := struct {
		executable, options, args uintptr
		devices, argCount         int
		results, events, device   uintptr
	}{
		e.handle, address(&pins, options), address(&pins, &perDevice[0]), 1, len(args),
		address(&pins, &perDevice[1]), address(&pins, &perDevice[2]), on.handle,
	}
	if err := call(e.plugin, loadedExecute, &execute); err != nil {
		return nil, Event{}, err
	}
	return lists.Map(out[:results], func(handle uintptr) Buffer { return Buffer{e.plugin, handle} }), Event{e.plugin, perDevice[2]}, nil
}

// Free gives up the program.
func (e *Executable) Free() { _ = call(e.plugin, loadedDestroy, &e.handle) }
