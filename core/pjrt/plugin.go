// Package pjrt calls a plugin through PJRT, XLA's C interface to a device.
//
// A plugin gives a table of functions. Each takes one struct, which starts with its own size and
// holds both arguments and results, and returns an error or null. The structs are declared here,
// in Go, where they are used. Handles are C pointers, kept as integers.
package pjrt

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// Returns the plugin's table, or null and a reason for the caller to free.
static void* open_plugin(const char* path, char** reason) {
	void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	void* get = library ? dlsym(library, "GetPjrtApi") : NULL;
	if (!get) {
		*reason = strdup(dlerror());
		return NULL;
	}
	return ((void* (*)(void))get)();
}

static uintptr_t call(uintptr_t function, void* args) { return ((uintptr_t (*)(void*))function)(args); }
*/
import "C"

import (
	"runtime"
	"strings"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/status"
)

// function is a place in the table.
type function int

const (
	errorDestroy          function = 0
	errorMessage          function = 1
	errorCode             function = 2
	pluginInitialize      function = 3
	eventDestroy          function = 5
	eventIsReady          function = 6
	eventAwait            function = 8
	clientCreate          function = 10
	clientPlatformName    function = 12
	clientDevices         function = 16 // the addressable ones
	clientCompile         function = 20
	clientBufferFromHost  function = 22
	descriptionKind       function = 26
	deviceDescription     function = 29
	deviceMemoryStats     function = 34
	executableDestroy     function = 40
	loadedDestroy         function = 50
	loadedExecutable      function = 51
	loadedExecute         function = 55
	bufferDestroy         function = 58
	bufferIsDeleted       function = 68
	bufferCopyToDevice    function = 69
	bufferToHost          function = 70
	executableMemoryStats function = 96
	functionsUsed                  = executableMemoryStats + 1
)

// Plugin is a loaded library. It stays loaded for the life of the process.
type Plugin struct {
	size, _, _, _ uintptr
	major, minor  int32
	functions     [functionsUsed]uintptr
}

// Open loads the plugin at a path.
func Open(path string) (*Plugin, error) {
	name, reason := C.CString(path), new(*C.char)
	defer C.free(unsafe.Pointer(name))
	p := (*Plugin)(C.open_plugin(name, reason))
	if p == nil {
		defer C.free(unsafe.Pointer(*reason))
		return nil, status.Errorf(status.NotFound, "cannot load a PJRT plugin: %s", C.GoString(*reason))
	}
	if p.major != 0 || p.size < unsafe.Sizeof(*p) {
		return nil, status.Errorf(status.FailedPrecondition, "%s has version %d.%d of PJRT, which Tensorwire cannot use", path, p.major, p.minor)
	}
	return p, call(p, pluginInitialize, &struct{}{})
}

// sized is a struct as PJRT takes it. The fields that later versions add fall in the padding, and so are zero.
type sized[T any] struct {
	size, _ uintptr
	fields  T
	_       [16]uintptr
}

func newSized[T any](fields T) *sized[T] {
	return &sized[T]{size: unsafe.Sizeof(sized[T]{}), fields: fields}
}

func invoke[T any](p *Plugin, f function, fields *T) uintptr {
	args := newSized(*fields)
	failure := C.call(C.uintptr_t(p.functions[f]), unsafe.Pointer(args))
	*fields = args.fields
	return uintptr(failure)
}

// call returns the function's error, whose codes are ours too.
func call[T any](p *Plugin, f function, fields *T) error {
	failure := invoke(p, f, fields)
	if failure == 0 {
		return nil
	}
	defer invoke(p, errorDestroy, &failure)
	code := struct {
		failure uintptr
		code    status.Code
	}{failure: failure}
	invoke(p, errorCode, &code)
	message := text{owner: failure}
	invoke(p, errorMessage, &message)
	return status.Errorf(code.code, "%s", message.String())
}

// text is the struct of the functions that give a string of their owner's.
type text struct {
	owner  uintptr
	data   *byte
	length int
}

func (t text) String() string { return strings.Clone(unsafe.String(t.data, t.length)) }

// pinned returns the address of a slice's elements, which stay there until pins is unpinned.
func pinned[T any](pins *runtime.Pinner, items []T) uintptr {
	if len(items) == 0 {
		return 0
	}
	return address(pins, &items[0])
}

func address[T any](pins *runtime.Pinner, item *T) uintptr {
	pins.Pin(item)
	return uintptr(unsafe.Pointer(item))
}

// Options holds a plugin's settings, each a string, an int64, a float32 or a bool.
type Options map[string]any

type namedValue struct {
	size, _    uintptr
	name       uintptr
	nameLength int
	kind       int32
	value      uint64
	length     int
}

func (o Options) encode(pins *runtime.Pinner) (values []namedValue) {
	for name, value := range o {
		v := namedValue{size: unsafe.Sizeof(namedValue{}), name: pinned(pins, []byte(name)), nameLength: len(name), length: 1}
		switch at := unsafe.Pointer(&v.value); value := value.(type) {
		case string:
			v.kind, v.value, v.length = 0, uint64(pinned(pins, []byte(value))), len(value)
		case int64:
			v.kind, *(*int64)(at) = 1, value
		case float32:
			v.kind, *(*float32)(at) = 3, value
		case bool:
			v.kind, *(*bool)(at) = 4, value
		}
		values = append(values, v)
	}
	return values
}

// Event is the end of some work on a device.
type Event struct {
	plugin *Plugin
	handle uintptr
}

// Ready reports whether Await would return at once.
func (e Event) Ready() bool {
	args := struct {
		event uintptr
		ready bool
	}{event: e.handle}
	return call(e.plugin, eventIsReady, &args) != nil || args.ready
}

// Await blocks its thread until the work has ended, and frees the event.
func (e Event) Await() error {
	defer e.Free()
	return call(e.plugin, eventAwait, &e.handle)
}

// Free gives up the event. The work goes on.
func (e Event) Free() { _ = call(e.plugin, eventDestroy, &e.handle) }
