package pjrt

import "runtime"

const (
	topologyCreate     function = 82
	compileForTopology function = 89
)

// Topology describes devices that need not be there. It lasts as long as the process.
type Topology struct {
	plugin *Plugin
	handle uintptr
}

// NewTopology takes the plugin's own options for one.
func (p *Plugin) NewTopology(options Options) (*Topology, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	args := struct {
		_, _, options uintptr // after a name
		count         int
		topology      uintptr
	}{options: pinned(&pins, options.encode(&pins)), count: len(options)}
	if err := call(p, topologyCreate, &args); err != nil {
		return nil, err
	}
	return &Topology{p, args.topology}, nil
}

// Check compiles StableHLO text as a client with such devices would, and drops the result.
func (t *Topology) Check(code []byte) error {
	var pins runtime.Pinner
	defer pins.Unpin()
	args := struct {
		topology, program, options uintptr
		optionsLength              int
		_, executable              uintptr // after a client
	}{topology: t.handle, program: program(&pins, code)}
	err := withOptions(func(options []byte) error {
		args.options, args.optionsLength = pinned(&pins, options), len(options)
		return call(t.plugin, compileForTopology, &args)
	})
	if err != nil {
		return err
	}
	return call(t.plugin, executableDestroy, &args.executable)
}
