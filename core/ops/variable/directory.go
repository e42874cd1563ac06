package variable

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// anonymousName is the shared_name by which TensorFlow asks for a fresh variable.
	anonymousName      = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
	anonymousContainer = "Anonymous"
)

var anonymousMade atomic.Int64

// Address is how a handle that travels by value names its variable.
type Address struct{ Device, Container, Name string }

// Directory finds variables by address. It lists an anonymous variable while
// that has handles, and a named one also while it has a value. The zero value is ready.
type Directory struct {
	mu        sync.Mutex
	variables map[Address]*Variable
	closed    bool
}

// Scope holds the directories of one TensorFlow client. Our own clients have
// none: their handles never travel by value, and each of their variables is fresh.
type Scope struct {
	Anonymous, Named *Directory
	// Container is that of the named variables which give none.
	Container string
}

type scopeKey struct{}

// WithScope returns a context whose kernels list the variables that they make in scope.
func WithScope(ctx context.Context, scope *Scope) context.Context {
	return context.WithValue(ctx, scopeKey{}, scope)
}

func makeHandle(c *ops.Call) (err error) {
	spec := *c.Out[0].Holds
	var scope *Scope
	if c.Context != nil {
		scope, _ = c.Context.Value(scopeKey{}).(*Scope)
	}
	switch name := c.Attrs.Str("shared_name"); {
	case scope == nil:
		c.Results[0] = New(spec.DType, spec.Shape)
	case name == "" || name == anonymousName:
		name = "_AnonymousVar" + strconv.FormatInt(anonymousMade.Add(1), 10)
		c.Results[0], err = scope.Anonymous.open(Address{c.Device, anonymousContainer, name}, spec)
	default:
		c.Results[0], err = scope.Named.open(Address{c.Device, cmp.Or(c.Attrs.Str("container"), scope.Container), name}, spec)
	}
	return err
}

// Find returns an owned handle for the variable at an address, or nil.
func (s *Scope) Find(address Address) *tensor.Tensor {
	d := s.Named
	if address.Container == anonymousContainer {
		d = s.Anonymous
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if v := d.variables[address]; v != nil {
		return d.handleLocked(v)
	}
	return nil
}

// open returns an owned handle, and makes the variable if there is none.
func (d *Directory) open(address Address, spec ops.Spec) (*tensor.Tensor, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	v := d.variables[address]
	switch {
	case v == nil:
		v = &Variable{spec: spec, address: address, directory: d}
		if d.variables == nil {
			d.variables = map[Address]*Variable{}
		}
		d.variables[address] = v
	case v.spec.DType != spec.DType || !v.spec.Shape.Compatible(spec.Shape):
		return nil, status.Invalidf("variable %q holds %v of shape %v, not %v of shape %v",
			address.Name, v.spec.DType, v.spec.Shape, spec.DType, spec.Shape)
	}
	return d.handleLocked(v), nil
}

func (d *Directory) handleLocked(v *Variable) *tensor.Tensor {
	v.handles++
	return tensor.NewObject(tensor.Resource, nil, v, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		v.handles--
		d.dropUnusedLocked(v)
	})
}

func (d *Directory) dropUnusedLocked(v *Variable) {
	if v.handles == 0 && (d.closed || v.address.Container == anonymousContainer || !v.HasValue()) {
		delete(d.variables, v.address)
		v.Clear()
	}
}

// Close frees each variable as soon as it has no handle, named or not.
func (d *Directory) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	for _, v := range d.variables {
		d.dropUnusedLocked(v)
	}
}

// Address returns where the variable is listed, and whether it is.
func (v *Variable) Address() (Address, bool) { return v.address, v.directory != nil }
