// Package status defines the one error type that crosses every boundary:
// kernels, the wire and the Python bridge.
package status

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

// Code is an error's kind. The values are gRPC's, except for DType, LinAlg and Axis.
type Code int32

// The kinds of error.
const (
	OK                 Code = 0
	Cancelled          Code = 1
	Unknown            Code = 2
	InvalidArgument    Code = 3
	DeadlineExceeded   Code = 4
	NotFound           Code = 5
	AlreadyExists      Code = 6
	PermissionDenied   Code = 7
	ResourceExhausted  Code = 8
	FailedPrecondition Code = 9
	Aborted            Code = 10
	OutOfRange         Code = 11
	Unimplemented      Code = 12
	Internal           Code = 13
	Unavailable        Code = 14
	DataLoss           Code = 15
	Unauthenticated    Code = 16
	// DType is an invalid argument whose fault is its dtype.
	DType Code = 64
	// LinAlg is an invalid argument that a factorisation cannot take, such as a singular matrix.
	LinAlg Code = 65
	// Axis is an axis that is out of range.
	Axis Code = 66
)

// GRPC returns the code as gRPC numbers it.
func (c Code) GRPC() uint32 {
	switch c {
	case DType, LinAlg:
		return uint32(InvalidArgument)
	case Axis:
		return uint32(OutOfRange)
	default:
		return uint32(c)
	}
}

// Error is immutable: one value is shared by everything that it fails.
type Error struct {
	Code Code
	Msg  string
	// Op and Device say where the error arose; they are empty until At is applied.
	Op, Device string
	// Site is the client's token for the source line that issued the op, or 0.
	Site int64
	// Origin is the id of the client's item that failed first, or 0. Dependents
	// carry it on, which lets the client tell that they are one error.
	Origin uint64
}

func (e *Error) Error() string {
	switch {
	case e.Op != "" && e.Device != "":
		return e.Op + " on " + e.Device + ": " + e.Msg
	case e.Op != "":
		return e.Op + ": " + e.Msg
	}
	return e.Msg
}

// Errorf returns an error of the given kind.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Msg: fmt.Sprintf(format, args...)}
}

// Invalidf returns an InvalidArgument error.
func Invalidf(format string, args ...any) error { return Errorf(InvalidArgument, format, args...) }

// Convert returns err as an *Error; foreign errors become Internal. err must not be nil.
func Convert(err error) *Error {
	if e, ok := err.(*Error); ok { //nolint:errorlint // wrapped errors are handled next
		return e
	}
	var inner *Error
	switch {
	case errors.As(err, &inner):
		return &Error{Code: inner.Code, Msg: err.Error(), Site: inner.Site, Origin: inner.Origin}
	case errors.Is(err, context.Canceled):
		return &Error{Code: Cancelled, Msg: "cancelled"}
	case errors.Is(err, context.DeadlineExceeded):
		return &Error{Code: DeadlineExceeded, Msg: "deadline exceeded"}
	}
	return &Error{Code: Internal, Msg: err.Error()}
}

// CodeOf returns err's kind, and OK for nil.
func CodeOf(err error) Code {
	if err == nil {
		return OK
	}
	return Convert(err).Code
}

// At fills in whichever of the op, device and site err does not name yet.
func At(err error, op, device string, site int64) error {
	e := *Convert(err)
	if e.Op == "" {
		e.Op = op
	}
	if e.Device == "" {
		e.Device = device
	}
	if e.Site == 0 {
		e.Site = site
	}
	return &e
}

// From marks err as arising in the given item, unless it already has an origin.
func From(err error, origin uint64) error {
	e := *Convert(err)
	if e.Origin == 0 {
		e.Origin = origin
	}
	return &e
}

// Prefixf puts context before err's message and keeps its kind and place.
func Prefixf(err error, format string, args ...any) error {
	e := *Convert(err)
	e.Msg = fmt.Sprintf(format, args...) + ": " + e.Msg
	return &e
}

// FromPanic describes a recovered value, which always means a bug of ours.
func FromPanic(recovered any) error {
	if e, ok := recovered.(*Error); ok {
		return e
	}
	return Errorf(Internal, "bug in Tensorwire: %v\n%s", recovered, debug.Stack())
}

// Must returns the value, or panics with the error for a Recover further up.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(Convert(err))
	}
	return value
}

// Recover turns a panic into *err. Use it as `defer status.Recover(&err)`.
func Recover(err *error) {
	if r := recover(); r != nil {
		*err = FromPanic(r)
	}
}
