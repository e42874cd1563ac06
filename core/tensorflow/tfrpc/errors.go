package tfrpc

import (
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/tensorwire/tensorwire/core/status"
)

// maxErrorText keeps a message within the limit that gRPC's C library puts on trailers.
const maxErrorText = 3072

// ToGRPC returns err as a server's handler should return it. nil stays nil.
func ToGRPC(err error) error {
	if err == nil {
		return nil
	}
	e := status.Convert(err)
	text := e.Error()
	if len(text) > maxErrorText {
		text = strings.ToValidUTF8(text[:maxErrorText], "") + "..."
	}
	return grpcstatus.Error(codes.Code(e.Code.GRPC()), text)
}

// FromGRPC returns a call's error with the code and message that the server gave it. nil stays nil.
func FromGRPC(err error) error {
	if err == nil {
		return nil
	}
	failure := grpcstatus.Convert(err)
	code, message := failure.Code(), failure.Message()
	if code == codes.Internal {
		code, message = unmask(message)
	}
	return &status.Error{Code: status.Code(code), Msg: message}
}

// unmask undoes what grpc-go does to an error with one of TensorFlow's payloads:
// since that is no google.rpc.Status, it reports an internal error that quotes the real one.
func unmask(message string) (codes.Code, string) {
	rest, masked := strings.CutPrefix(message, "grpc-status-details-bin mismatch: grpc-status=")
	name, rest, _ := strings.Cut(rest, ", grpc-message=")
	if quoted, err := strconv.QuotedPrefix(rest); masked && err == nil {
		for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
			if code.String() == name {
				text, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it
				return code, text
			}
		}
	}
	return codes.Internal, message
}
