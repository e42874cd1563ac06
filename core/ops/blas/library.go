// Package blas multiplies matrices, and calls LAPACK for package linalg.
//
// Most products of float32 and 16-bit floats go to package sgemm, and others to OpenBLAS.
//
// OpenBLAS is loaded at first use and privately, so it costs an idle process
// nothing and leaves NumPy's copy alone. Products are cut into tiles that run
// on our own threads, each in a single-threaded call: OpenBLAS's threads take
// one product at a time and spin while they wait for each other, which is slow
// on a shared host. They are started only for large factorisations.
package blas

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Library is a loaded OpenBLAS with 32-bit integers.
type Library struct {
	// Path is the name that it was loaded by.
	Path     string
	routines [routineCount][4]unsafe.Pointer // by precision: s, d, c, z
	dots     [len(dotNames)][4]unsafe.Pointer
}

type choice struct {
	library *Library
	err     error
}

var (
	chosen atomic.Pointer[choice]
	search struct {
		sync.Mutex
		path string
	}
)

// None, as the library's path, selects the portable routines.
const None = "none"

// SetLibraryPath names the OpenBLAS file, or the folder with it, to try first.
// It loads nothing. Call it before any kernel runs.
func SetLibraryPath(path string) {
	search.Lock()
	defer search.Unlock()
	search.path = path
	chosen.Store(nil)
}

// Load returns OpenBLAS, or why there is none. It tries SetLibraryPath's path,
// TENSORWIRE_OPENBLAS, ../lib from the executable and the executable's own
// folder, and then the system's.
func Load() (*Library, error) {
	c := chosen.Load()
	if c == nil {
		search.Lock()
		defer search.Unlock()
		if c = chosen.Load(); c == nil {
			c = new(choice)
			c.library, c.err = find(search.path, os.Getenv("TENSORWIRE_OPENBLAS"))
			chosen.Store(c)
		}
	}
	return c.library, c.err
}

func find(named ...string) (*Library, error) {
	var paths []string
	for _, path := range named {
		if path == None {
			return nil, errors.New("it is turned off")
		}
		if found := librariesIn(path); len(found) > 0 {
			paths = append(paths, found...)
		} else if path != "" {
			paths = append(paths, path)
		}
	}
	if executable, err := os.Executable(); err == nil {
		folder := filepath.Dir(executable)
		paths = append(paths, librariesIn(filepath.Join(folder, "..", "lib"))...)
		paths = append(paths, librariesIn(folder)...)
	}
	var first error
	for _, path := range append(paths, "libopenblas.so.0", "libopenblas.so", "libopenblas.dylib") {
		library, err := open(path)
		if err == nil {
			return library, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

func librariesIn(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder) // what is not a folder holds none
	for _, entry := range entries {
		for _, pattern := range []string{"lib*openblas*.so*", "lib*openblas*.dylib"} {
			if ok, _ := filepath.Match(pattern, entry.Name()); ok {
				paths = append(paths, filepath.Join(folder, entry.Name()))
			}
		}
	}
	return paths
}

func open(path string) (*Library, error) {
	handle, err := dlopen(path)
	if err != nil {
		return nil, err
	}
	prefix := "scipy_"
	if dlsym(handle, prefix+"openblas_set_num_threads") == nil {
		prefix = ""
	}
	setThreads := dlsym(handle, prefix+"openblas_set_num_threads")
	if setThreads == nil {
		return nil, fmt.Errorf("%s is not OpenBLAS with 32-bit integers", path)
	}
	library := &Library{Path: path}
	for routine, names := range routineNames {
		for precision, letter := range "sdcz" {
			name := prefix + string(letter) + names[precision/2] + "_"
			if library.routines[routine][precision] = dlsym(handle, name); library.routines[routine][precision] == nil {
				return nil, fmt.Errorf("%s lacks %s", path, name)
			}
		}
	}
	for i, names := range dotNames {
		for precision, name := range names {
			if library.dots[i][precision] = dlsym(handle, prefix+"cblas_"+name); library.dots[i][precision] == nil {
				return nil, fmt.Errorf("%s lacks cblas_%s", path, name)
			}
		}
	}
	adopt(setThreads)
	return library, nil
}
