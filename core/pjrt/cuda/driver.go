package cuda

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

// Returns the library, or null and a reason for the caller to free.
static void* open_library(const char* path, char** reason) {
	void* library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
	if (!library) *reason = strdup(dlerror());
	return library;
}

// Returns the driver's status, or -1 if it lacks a function.
static int ask_driver(void* driver, int* version, int* gpus, const char** reason) {
	int (*get_version)(int*) = dlsym(driver, "cuDriverGetVersion");
	int (*init)(unsigned) = dlsym(driver, "cuInit");
	int (*count)(int*) = dlsym(driver, "cuDeviceGetCount");
	int (*describe)(int, const char**) = dlsym(driver, "cuGetErrorString");
	if (!get_version || !init || !count || !describe) return -1;
	int status = get_version(version);
	if (!status) status = init(0);
	if (!status) status = count(gpus);
	if (status) describe(status, reason);
	return status;
}
*/
import "C"

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/status"
)

const (
	// VisibleVariable lists the GPUs that the driver shows. It is read once, by CountGPUs or the plugin.
	VisibleVariable = "CUDA_VISIBLE_DEVICES"

	leastVersion = 13000
	noDevice     = 100 // one of the driver's statuses
)

func open(path string) (unsafe.Pointer, error) {
	name, reason := C.CString(path), new(*C.char)
	defer C.free(unsafe.Pointer(name))
	library := C.open_library(name, reason)
	if library == nil {
		defer C.free(unsafe.Pointer(*reason))
		return nil, errors.New(C.GoString(*reason))
	}
	return library, nil
}

// CountGPUs starts the driver, and returns how many GPUs it shows. It fails if the plugin could use none.
func CountGPUs() (int, error) {
	unfit := func(format string, args ...any) (int, error) {
		return 0, status.Errorf(status.FailedPrecondition, format, args...)
	}
	driver, err := open("libcuda.so.1")
	if err != nil {
		return unfit("NVIDIA's driver is not installed, or this container was given no GPU (%v)", err)
	}
	var version, gpus C.int
	var reason *C.char
	switch code := C.ask_driver(driver, &version, &gpus, &reason); {
	case version > 0 && version < leastVersion:
		return unfit("NVIDIA's driver supports CUDA %d.%d, and the plugin needs CUDA 13: install driver 580 or later", version/1000, version%1000/10)
	case code != 0 && code != noDevice:
		return unfit("NVIDIA's driver does not start (error %d: %s)", code, C.GoString(reason))
	case gpus > 0:
		return int(gpus), nil
	}
	if visible, set := os.LookupEnv(VisibleVariable); set {
		return unfit("NVIDIA's driver finds no GPU with %s=%q", VisibleVariable, visible)
	}
	return unfit("NVIDIA's driver finds no GPU")
}

// Share divides the GPUs that the driver shows among workers. visible is the value of VisibleVariable, or
// "" if that is not set. It returns that value for one of the workers, and how many of them have those GPUs.
func Share(visible string, gpus, worker, workers int) (own string, sharers int) {
	first, end, sharers := worker*gpus/workers, (worker+1)*gpus/workers, 1
	if workers > gpus {
		first = worker % gpus
		end, sharers = first+1, (workers-first+gpus-1)/gpus
	}
	// The driver shows the listed GPUs up to the first that it does not know.
	names := strings.Split(visible, ",")
	if visible == "" || len(names) < gpus {
		names = make([]string, gpus)
		for i := range names {
			names[i] = strconv.Itoa(i)
		}
	}
	return strings.Join(names[first:end], ","), sharers
}
