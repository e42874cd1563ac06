// Package function instantiates functions: it places and partitions them into
// a Component for each task, registers those, and shares the result among all
// who ask for the same. A client and a worker use the same Runtime.
package function

import (
	"crypto/rand"
	"strconv"
	"strings"
	"sync"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/graph/passes"
	"github.com/tensorwire/tensorwire/core/status"
)

// Registrar makes components runnable on their tasks, this process's included.
// It is called concurrently, and may block.
type Registrar interface {
	Register(*Component) error
	// Deregister undoes a Register that succeeded.
	Deregister(*Component)
}

// Runtime holds a library of functions and a cache of instances. It is safe for concurrent use.
type Runtime struct {
	registrar Registrar

	mu        sync.Mutex
	library   map[string]*definition
	instances map[instanceKey]*Instance
}

type instanceKey struct {
	// source is a *graph.Function or a *definition.
	source  any
	options string
}

// Instance is a function that is ready to be called. It is immutable and safe to share.
type Instance struct {
	// Components has one for each task that takes part, in the order of their names. It may be empty.
	Components []*Component
	// NumArgs and NumResults count a packed one once.
	NumArgs, NumResults int
	// HasEffects and HasLoop are set if they are for some component.
	HasEffects, HasLoop bool
	// Warnings tells of optimisations that failed and were left out.
	Warnings []string

	runtime *Runtime
	key     instanceKey
	// optimizations stays reachable, since key holds its address.
	optimizations *passes.Optimizations
	ready         chan struct{}
	err           error // set before ready is closed
	users         int   // guarded by runtime.mu
}

// New returns an empty runtime. registrar may be nil if all components run in this process.
func New(registrar Registrar) *Runtime {
	return &Runtime{registrar: registrar, library: map[string]*definition{}, instances: map[instanceKey]*Instance{}}
}

// Instantiate returns f placed, partitioned and registered, and the caller must
// Release it once its calls have ended. Those who ask for the same function
// and options share one instance, or one error if they ask at the same time.
func (r *Runtime) Instantiate(f *graph.Function, options Options) (*Instance, error) {
	return r.instantiate(instanceKey{f, options.key()}, &options, func() (*graph.Function, error) { return f, nil })
}

func (r *Runtime) instantiate(key instanceKey, options *Options, load func() (*graph.Function, error)) (*Instance, error) {
	r.mu.Lock()
	in, shared := r.instances[key]
	if !shared {
		in = &Instance{runtime: r, key: key, optimizations: options.Optimizations, ready: make(chan struct{})}
		r.instances[key] = in
	}
	in.users++
	r.mu.Unlock()
	if !shared {
		if in.err = in.build(options, load); in.err != nil {
			r.mu.Lock()
			delete(r.instances, key)
			r.mu.Unlock()
		}
		close(in.ready)
	}
	<-in.ready
	if in.err != nil {
		return nil, in.err
	}
	return in, nil
}

func (in *Instance) build(options *Options, load func() (*graph.Function, error)) (err error) {
	defer status.Recover(&err)
	f, err := load()
	if err != nil {
		return err
	}
	config, err := options.config()
	if err != nil {
		return err
	}
	plan, err := passes.MakePlan(f, config)
	if err != nil {
		return err
	}
	in.NumArgs, in.NumResults, in.Warnings = len(f.Args), len(f.Graph.Results), plan.Warnings
	// Several clients and workers may register components on one task.
	prefix := graph.Identifier(f.Name) + "_" + rand.Text()[:16] + "_"
	for i, part := range plan.Parts {
		c := newComponent(prefix+strconv.Itoa(i), part.Task, part.Graph)
		in.Components = append(in.Components, c)
		in.HasEffects, in.HasLoop = in.HasEffects || c.HasEffects, in.HasLoop || c.HasLoop
	}
	return in.runtime.register(in.Components)
}

// register registers all the components or none.
func (r *Runtime) register(components []*Component) error {
	if r.registrar == nil {
		return nil
	}
	errs := inParallel(components, r.registrar.Register)
	var registered []*Component
	var joint *status.Error
	var messages []string
	for i, err := range errs {
		if err == nil {
			registered = append(registered, components[i])
			continue
		}
		if joint == nil {
			first := status.Convert(err)
			joint = &status.Error{Code: first.Code, Site: first.Site}
		}
		messages = append(messages, "on "+components[i].Task.String()+": "+err.Error())
	}
	if joint == nil {
		return nil
	}
	r.deregister(registered)
	joint.Msg = "cannot register the function " + strings.Join(messages, "; and ")
	return joint
}

func (r *Runtime) deregister(components []*Component) {
	if r.registrar != nil {
		inParallel(components, func(c *Component) error { r.registrar.Deregister(c); return nil })
	}
}

func inParallel(components []*Component, do func(*Component) error) []error {
	errs := make([]error, len(components))
	var group sync.WaitGroup
	for i, c := range components {
		group.Go(func() {
			defer status.Recover(&errs[i])
			errs[i] = do(c)
		})
	}
	group.Wait()
	return errs
}

// Retain adds a user, such as a call in flight, and returns the instance.
func (in *Instance) Retain() *Instance {
	in.runtime.mu.Lock()
	in.users++
	in.runtime.mu.Unlock()
	return in
}

// Release drops a user. After the last it deregisters the components, and waits for that.
func (in *Instance) Release() {
	r := in.runtime
	r.mu.Lock()
	in.users--
	last := in.users == 0
	if last {
		delete(r.instances, in.key)
	}
	r.mu.Unlock()
	if last {
		r.deregister(in.Components)
	}
}

// NumInstances counts the instances that have users.
func (r *Runtime) NumInstances() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.instances)
}

// Clone returns a runtime without instances, whose library is a copy of r's or empty.
func (r *Runtime) Clone(registrar Registrar, withLibrary bool) *Runtime {
	twin := New(registrar)
	if withLibrary {
		r.mu.Lock()
		defer r.mu.Unlock()
		for name, d := range r.library {
			twin.library[name] = &definition{def: d.def, registrations: d.registrations}
		}
	}
	return twin
}
