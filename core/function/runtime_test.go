package function_test

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tfcodec"
)

type registry struct {
	gate    chan struct{}
	refuses device.Set

	mu       sync.Mutex
	attempts int64
	held     map[string]bool
}

func (r *registry) Register(c *function.Component) error {
	r.mu.Lock()
	r.attempts++
	r.mu.Unlock()
	if r.gate != nil {
		<-r.gate
	}
	if slices.Contains(r.refuses, c.Task) {
		return status.Errorf(status.Unavailable, "task %d is down", c.Task.Task)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held[c.Name] = true
	return nil
}

func (r *registry) Deregister(c *function.Component) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.held, c.Name)
}

// counts gives the attempts to register, and the components that are registered.
func (r *registry) counts() []int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return []int64{r.attempts, int64(len(r.held))}
}

func threeTasks() *graph.Function {
	b := trace("spread")
	return b.done(b.on(w2).op("Neg", b.on(w1).op("Neg", b.arg())))
}

func TestThoseWhoAskAtOnceShareOneResult(t *testing.T) {
	f := threeTasks()
	for _, refuses := range []device.Set{nil, {w0.TaskName(), w2.TaskName()}} {
		synctest.Test(t, func(t *testing.T) {
			tasks := &registry{gate: make(chan struct{}), refuses: refuses, held: map[string]bool{}}
			runtime := function.New(tasks)
			instances, errs := make([]*function.Instance, 4), make([]error, 4)
			for i := range instances {
				go func() { instances[i], errs[i] = runtime.Instantiate(f, inputsOn(w0)) }()
			}
			synctest.Wait()
			expect(t, tasks.counts(), 3, 0) // all three are under way together
			close(tasks.gate)
			synctest.Wait()
			if len(slices.Compact(slices.Clone(instances))) != 1 || len(slices.Compact(slices.Clone(errs))) != 1 {
				t.Fatalf("got %v and %v", instances, errs)
			}
			if refuses != nil {
				expectError(t, errs[0], status.Unavailable, "task 0 is down", "task 2 is down")
				expect(t, tasks.counts(), 3, 0)
				tasks.refuses = nil
				must(runtime.Instantiate(f, inputsOn(w0)))
				expect(t, tasks.counts(), 6, 3)
				return
			}
			for _, in := range instances {
				expect(t, tasks.counts(), 3, 3)
				in.Release()
			}
			expect(t, append(tasks.counts(), int64(runtime.NumInstances())), 3, 0, 0)
		})
	}
}

func TestEveryOptionTellsInstancesApart(t *testing.T) {
	runtime, f, seen := function.New(nil), threeTasks(), map[*function.Instance]string{}
	for name, change := range maps.All(map[string]func(*function.Options){
		"none":         func(*function.Options) {},
		"devices":      func(o *function.Options) { o.Devices = cluster[1:] },
		"default":      func(o *function.Options) { o.Default = w1 },
		"pinned":       func(o *function.Options) { o.Pinned = true },
		"soft":         func(o *function.Options) { o.SoftPlacement = true },
		"push":         func(o *function.Options) { o.PushClientInputs = true },
		"input":        func(o *function.Options) { o.Inputs[0].Device = w0b },
		"packed":       func(o *function.Options) { o.Inputs[0].Members = device.Set{w0, w1} },
		"outputs":      func(o *function.Options) { o.OutputDevices = []device.Name{w1} },
		"incarnations": func(o *function.Options) { o.Incarnations = map[device.Name]uint64{w0: 1} },
		"stock":        func(o *function.Options) { o.Capabilities = map[device.Name]device.Capabilities{w0.TaskName(): {}} },
	}) {
		options := inputsOn(w0)
		change(&options)
		in := must(runtime.Instantiate(f, options))
		if other, ok := seen[in]; ok || in != must(runtime.Instantiate(f, options)) {
			t.Errorf("%s shares an instance with %q, or none with itself", name, other)
		}
		seen[in] = name
	}
}

func TestLibrary(t *testing.T) {
	f, tasks := threeTasks(), &registry{held: map[string]bool{}}
	def, other := must(tfcodec.EncodeGraph(f.Name, f.Graph)), must(tfcodec.EncodeGraph(f.Name, chain(4).Graph))
	runtime := function.New(tasks)
	must(0, runtime.Add(def))
	must(0, runtime.Add(def))
	expectError(t, runtime.Add(other), status.InvalidArgument, "different function")

	must(runtime.InstantiateNamed(f.Name, nil, inputsOn(w0))).Release()
	inFlight := must(runtime.InstantiateNamed(f.Name, nil, inputsOn(w0)))
	full, bare := runtime.Clone(nil, true), runtime.Clone(nil, false)
	must(0, runtime.Remove(f.Name))
	must(0, runtime.Remove(f.Name))
	expectError(t, runtime.Remove(f.Name), status.InvalidArgument, "not registered")
	expect(t, tasks.counts(), 3, 3)
	inFlight.Release()
	expect(t, tasks.counts(), 3, 0)

	cloned := must(full.InstantiateNamed(f.Name, nil, inputsOn(w0)))
	expect(t, must(call(t.Context(), cloned, scalar(2))), 2)
	cloned.Release()
	full.Clear()
	expect(t, []int64{int64(full.NumFunctions()), int64(full.NumInstances())}, 0, 0)
	_, err := bare.InstantiateNamed(f.Name, nil, inputsOn(w0))
	expectError(t, err, status.NotFound, f.Name)
}
