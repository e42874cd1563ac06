package function

import (
	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// definition is a function of the library. All but def is guarded by Runtime.mu.
type definition struct {
	def           *tfpb.FunctionDef
	registrations int
	// instances and components live as long as the definition.
	instances  map[*Instance]bool
	components map[componentKey]*Component
}

type componentKey struct {
	attrs string
	home  device.Name
}

// Add puts def, which must not change afterwards, into the library. Its body is
// not looked at until it is used, so it may hold ops that Tensorwire lacks.
// Adding the same again needs another Remove.
func (r *Runtime) Add(def *tfpb.FunctionDef) error {
	name := def.GetSignature().GetName()
	if name == "" {
		return status.Invalidf("a function needs a name")
	}
	if ops.Lookup(name) != nil || graph.KindOf(name) != graph.Compute {
		return status.Invalidf("a function cannot be named %q, which is an op", name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch d := r.library[name]; {
	case d == nil:
		r.library[name] = &definition{def: def, registrations: 1}
	case proto.Equal(d.def, def):
		d.registrations++
	default:
		return status.Invalidf("a different function named %q is registered already", name)
	}
	return nil
}

// Remove undoes one Add. After the last, the function's instances go once they have no other users.
func (r *Runtime) Remove(name string) error {
	r.mu.Lock()
	d := r.library[name]
	if d == nil {
		r.mu.Unlock()
		return status.Invalidf("cannot remove function %q, which is not registered", name)
	}
	var instances map[*Instance]bool
	if d.registrations--; d.registrations == 0 {
		delete(r.library, name)
		instances = d.instances
	}
	r.mu.Unlock()
	for in := range instances {
		in.Release()
	}
	return nil
}

// Clear removes every function from the library.
func (r *Runtime) Clear() {
	r.mu.Lock()
	library := r.library
	r.library = map[string]*definition{}
	r.mu.Unlock()
	for _, d := range library {
		for in := range d.instances {
			in.Release()
		}
	}
}

// Lookup returns the library's function of that name, or nil.
func (r *Runtime) Lookup(name string) *tfpb.FunctionDef {
	d, err := r.definition(name)
	if err != nil {
		return nil
	}
	return d.def
}

// NumFunctions counts the functions of the library.
func (r *Runtime) NumFunctions() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.library)
}

func (r *Runtime) definition(name string) (*definition, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d := r.library[name]; d != nil {
		return d, nil
	}
	return nil, status.Errorf(status.NotFound, "no function named %q is registered", name)
}

// InstantiateNamed is Instantiate for a function of the library, bound to attrs.
// The library is a user too, so the instance outlasts the caller's Release
// until the function is removed.
func (r *Runtime) InstantiateNamed(name string, attrs ops.Attrs, options Options) (*Instance, error) {
	d, err := r.definition(name)
	if err != nil {
		return nil, err
	}
	in, err := r.instantiate(instanceKey{d, graph.Fingerprint(attrs) + options.key()}, &options, func() (*graph.Function, error) {
		return tfcodec.DecodeFunction(d.def, attrs, options.specs(), r.Lookup)
	})
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.library[name] == d && !d.instances[in] {
		if d.instances == nil {
			d.instances = map[*Instance]bool{}
		}
		d.instances[in] = true
		in.users++
	}
	return in, nil
}

// Component is LoadDef for a function of the library, and remembers the result.
func (r *Runtime) Component(name string, attrs ops.Attrs, home device.Name) (*Component, error) {
	d, err := r.definition(name)
	if err != nil {
		return nil, err
	}
	key := componentKey{home: home}
	if len(d.def.GetSignature().GetAttr()) > 0 {
		key.attrs = graph.Fingerprint(attrs)
	} else {
		attrs = nil
	}
	r.mu.Lock()
	c := d.components[key]
	r.mu.Unlock()
	if c != nil {
		return c, nil
	}
	if c, err = LoadDef(d.def, attrs, home, r.Lookup); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if d.components == nil {
		d.components = map[componentKey]*Component{}
	}
	d.components[key] = c
	return c, nil
}
