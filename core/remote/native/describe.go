package native

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/remote/link"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/proto/wiregrpc"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// describe asks a worker what it is, and tries again until ctx ends while it cannot be reached.
func describe(ctx context.Context, address string, credentials *auth.Credentials) (*wirepb.DescribeResponse, error) {
	var reason error
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		var response *wirepb.DescribeResponse
		err := callOnce(ctx, address, credentials, func(ctx context.Context, worker wiregrpc.ExtensionClient) (err error) {
			response, err = worker.Describe(ctx, &wirepb.DescribeRequest{})
			return err
		})
		if status.CodeOf(err) != status.Unavailable {
			return response, err
		}
		if reason == nil || ctx.Err() == nil {
			reason = err
		}
		select {
		case <-ctx.Done():
			return nil, reason
		case <-time.After(pause):
		}
	}
}

// Status asks a worker for its memory and its clients.
func Status(ctx context.Context, address string, credentials *auth.Credentials) (response *wirepb.StatusResponse, err error) {
	err = callOnce(ctx, address, credentials, func(ctx context.Context, worker wiregrpc.ExtensionClient) (err error) {
		response, err = worker.Status(ctx, &wirepb.StatusRequest{})
		return err
	})
	return response, err
}

// callOnce makes a call on a connection of its own. We dial that ourselves, so
// that no proxy is used and a wrong certificate is told from a dead host.
func callOnce(
	ctx context.Context, address string, credentials *auth.Credentials, call func(context.Context, wiregrpc.ExtensionClient) error,
) error {
	conn, err := link.Connect(ctx, address, credentials)
	if err != nil {
		if status.CodeOf(err) == status.Unauthenticated {
			return err
		}
		return status.Errorf(status.Unavailable, "%v", err)
	}
	defer conn.Close()
	var used atomic.Bool
	client, err := grpc.NewClient("passthrough:///worker", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, errors.New("the connection was closed")
			}
			return conn, nil
		}))
	if err != nil {
		return err
	}
	defer client.Close()
	if token := credentials.Token(); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, auth.Header, auth.Scheme+token)
	}
	switch failure := grpcstatus.Convert(call(ctx, wiregrpc.NewExtensionClient(client))); failure.Code() {
	case codes.OK:
		return nil
	case codes.DeadlineExceeded, codes.Canceled:
		return status.Errorf(status.Unavailable, "it does not answer")
	default:
		return status.Errorf(status.Code(failure.Code()), "%s", failure.Message())
	}
}
