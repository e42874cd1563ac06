// The build compiles this file into the extension, beside gopy's output.
//
// gopy passes a slice, a map or a struct as a handle. Its own Python classes then make a call for
// each element or field, so the functions here convert the whole value at once. They hold the GIL.
//
//	slice, array   tuple; from Python any iterable
//	[]byte         bytes
//	map            dict, only to Python
//	struct         named tuple of the exported fields; from Python any tuple
//	pointer        its target or None, only to Python
//	tensor.Shape   None for an unknown rank, and None for each unknown size
//
// The flags below make some of the calls in gopy's code do next to nothing. The wrappers in C
// release the GIL, so that Python can end a daemon thread at exit, as it takes the GIL back, with no
// Go frames on the stack. They also raise the errors, which gopy would all make RuntimeErrors.

package main

/*
#cgo CFLAGS: -std=gnu17 -DPyErr_SetString=gopy_set_error -DPyComplex_AsCComplex=gopy_never_called
#cgo CFLAGS: -DPyEval_SaveThread=gopy_save_thread -DPyEval_RestoreThread=gopy_restore_thread
#cgo darwin LDFLAGS: -Wl,-undefined,dynamic_lookup
#include "module.h"
*/
import "C"

import (
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/go-python/gopy/gopyh"

	"github.com/tensorwire/tensorwire/core/tensor"
)

type object = *C.PyObject

var (
	none      = &C._Py_NoneStruct
	shapeType = reflect.TypeFor[tensor.Shape]()
	bytesType = reflect.TypeFor[[]byte]()
)

// to_handle converts an argument for a parameter of one of the functions, which the build lists.
// It returns 0, with an exception set, if it fails.
//
//export to_handle
func to_handle(argument *C.PyObject, function, parameter C.int) C.longlong {
	value := reflect.New(reflect.TypeOf(functions[function]).In(int(parameter)))
	if numbers, ok := value.Interface().(*[]int64); ok { // every call of a traced function has these
		*numbers = make([]int64, max(C.PySequence_Size(argument), 0))
		if C.to_int64s(argument, (*C.longlong)(unsafe.SliceData(*numbers)), C.Py_ssize_t(len(*numbers))) == 0 {
			return 0
		}
	} else if !read(argument, value.Elem()) {
		return 0
	}
	return C.longlong(gopyh.Register("", value.Interface()))
}

//export drop_handle
func drop_handle(handle C.longlong) {
	gopyh.IncRef(gopyh.CGoHandle(handle)) // its count starts at 0
	gopyh.DecRef(gopyh.CGoHandle(handle))
}

// from_handle converts a result and drops its handle, like the from_ functions of module.h.
//
//export from_handle
func from_handle(handle C.longlong) *C.PyObject {
	defer drop_handle(handle)
	value := gopyh.VarFromHandle(gopyh.CGoHandle(handle), "")
	if numbers, ok := value.(*[]int64); ok {
		return C.from_int64s((*C.longlong)(unsafe.SliceData(*numbers)), C.Py_ssize_t(len(*numbers)))
	}
	if C.PyErr_Occurred() != nil {
		return nil
	}
	if C.PyGC_Disable() != 0 { // a finalizer could give up the GIL under these frames
		defer C.PyGC_Enable()
	}
	return write(reflect.ValueOf(value))
}

func fieldsOf(v reflect.Value) (fields []reflect.Value) {
	for _, field := range reflect.VisibleFields(v.Type()) {
		if field.IsExported() && !field.Anonymous {
			fields = append(fields, v.FieldByIndex(field.Index))
		}
	}
	return fields
}

// read sets v, and returns false with an exception set if it fails.
func read(o object, v reflect.Value) bool {
	var size C.Py_ssize_t
	switch {
	case v.Kind() == reflect.Bool:
		v.SetBool(C.PyObject_IsTrue(o) > 0)
	case v.CanInt():
		v.SetInt(int64(C.PyLong_AsLong(o)))
	case v.CanUint():
		v.SetUint(uint64(C.PyLong_AsUnsignedLong(o)))
	case v.CanFloat():
		v.SetFloat(float64(C.PyFloat_AsDouble(o)))
	case v.Kind() == reflect.String:
		if text := C.PyUnicode_AsUTF8AndSize(o, &size); text != nil {
			v.SetString(C.GoStringN(text, C.int(size)))
		}
	case v.Type() == bytesType:
		if data := C.PyBytes_AsString(o); data != nil {
			v.SetBytes(C.GoBytes(unsafe.Pointer(data), C.int(C.PyBytes_Size(o))))
		}
	case v.Type() == shapeType && o == none:
		v.Set(reflect.ValueOf(tensor.UnknownRank))
	default:
		tuple := C.PySequence_Tuple(o)
		defer C.Py_DecRef(tuple)
		return tuple != nil && readItems(tuple, v)
	}
	return C.PyErr_Occurred() == nil
}

func readItems(tuple object, v reflect.Value) bool {
	if v.Kind() == reflect.Struct {
		for i, field := range fieldsOf(v) {
			if item := C.PyTuple_GetItem(tuple, C.Py_ssize_t(i)); item == nil || !read(item, field) {
				return false
			}
		}
		return true
	}
	count := int(C.PyTuple_Size(tuple))
	v.Set(reflect.MakeSlice(v.Type(), count, count))
	for i := range count {
		if item := C.PyTuple_GetItem(tuple, C.Py_ssize_t(i)); item == none && v.Type() == shapeType {
			v.Index(i).SetInt(tensor.Unknown)
		} else if !read(item, v.Index(i)) {
			return false
		}
	}
	return true
}

// write returns a new reference, or nil with an exception set.
func write(v reflect.Value) object {
	switch {
	case !v.IsValid(), v.Type() == shapeType && !v.Interface().(tensor.Shape).HasRank():
		return C.Py_NewRef(none)
	case v.Kind() == reflect.Pointer:
		return write(v.Elem())
	case v.Kind() == reflect.Bool:
		return C.from_bool(boolGoToPy(v.Bool()))
	case v.CanInt():
		return C.PyLong_FromLong(C.long(v.Int()))
	case v.CanUint():
		return C.PyLong_FromUnsignedLong(C.ulong(v.Uint()))
	case v.CanFloat():
		return C.PyFloat_FromDouble(C.double(v.Float()))
	case v.Kind() == reflect.String:
		text := strings.ToValidUTF8(v.String(), "\uFFFD") // it may quote what a peer sent
		return C.PyUnicode_FromStringAndSize((*C.char)(unsafe.Pointer(unsafe.StringData(text))), C.Py_ssize_t(len(text)))
	case v.Type() == bytesType:
		return C.PyBytes_FromStringAndSize((*C.char)(v.UnsafePointer()), C.Py_ssize_t(v.Len()))
	case v.Kind() == reflect.Map:
		return writeMap(v)
	case v.Kind() == reflect.Struct:
		fields, name := fieldsOf(v), C.CString(v.Type().Name())
		defer C.free(unsafe.Pointer(name))
		return C.make_record(name, writeTuple(len(fields), func(i int) object { return write(fields[i]) }))
	}
	return writeTuple(v.Len(), func(i int) object {
		if v.Type() == shapeType && v.Index(i).Int() == tensor.Unknown {
			return C.Py_NewRef(none)
		}
		return write(v.Index(i))
	})
}

func writeTuple(count int, item func(int) object) object {
	tuple := C.PyTuple_New(C.Py_ssize_t(count))
	for i := 0; tuple != nil && i < count; i++ {
		if o := item(i); o == nil || C.PyTuple_SetItem(tuple, C.Py_ssize_t(i), o) < 0 {
			C.Py_DecRef(tuple)
			return nil
		}
	}
	return tuple
}

// writeMap keeps the keys, which are strings, in order.
func writeMap(v reflect.Value) object {
	keys := slices.SortedFunc(v.Seq(), func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	pairs := writeTuple(len(keys), func(i int) object {
		return writeTuple(2, func(j int) object { return write([]reflect.Value{keys[i], v.MapIndex(keys[i])}[j]) })
	})
	defer C.Py_DecRef(pairs)
	dict := C.PyDict_New()
	if pairs == nil || dict == nil || C.PyDict_MergeFromSeq2(dict, pairs, 1) < 0 {
		C.Py_DecRef(dict)
		return nil
	}
	return dict
}
