// Package tfrpc holds what every caller and server of TensorFlow's gRPC
// services needs: connections, errors, rendezvous keys and RecvTensor.
package tfrpc

import (
	"context"
	"math"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"

	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/remote/link"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfgrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

const (
	// MaxMessage is protobuf's limit on the bytes of one message.
	MaxMessage = math.MaxInt32
	// MaxTensor leaves room in a message for what surrounds one tensor.
	MaxTensor = MaxMessage - 1<<16

	window = 64 << 20
	// ReadBuffer lets one system call take many frames.
	ReadBuffer = 256 << 10
)

// CheckSize refuses a tensor that no message can hold.
func CheckSize(bytes int) error {
	if bytes > MaxTensor {
		return status.Errorf(status.Unimplemented,
			"a tensor of %d bytes cannot travel to or from stock TensorFlow, whose messages hold under 2 GiB; move it in pieces", bytes)
	}
	return nil
}

// Conn is a connection to a server of TensorFlow's services, stock or ours.
// Pass its clients' errors through FromGRPC.
type Conn struct {
	Eager  tfgrpc.EagerServiceClient
	Worker tfgrpc.WorkerServiceClient
	conn   *grpc.ClientConn
}

// Dial returns a connection that is made when first used, and again whenever
// it is lost. It uses no proxy. credentials may be nil.
func Dial(address string, credentials *auth.Credentials) (*Conn, error) {
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()), // link.Connect adds TLS
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return link.Connect(ctx, address, credentials)
		}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 5 * time.Millisecond, Multiplier: 2, MaxDelay: 200 * time.Millisecond},
			MinConnectTimeout: 20 * time.Second,
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage), grpc.MaxCallSendMsgSize(MaxMessage)),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
		experimental.WithBufferPool(Frames), grpc.WithReadBufferSize(ReadBuffer),
		grpc.WithDisableRetry(), grpc.WithIdleTimeout(0),
	}
	if token := credentials.Token(); token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(token)))
	}
	conn, err := grpc.NewClient("passthrough:///worker", options...)
	if err != nil {
		return nil, status.Invalidf("cannot dial %s: %v", address, err)
	}
	return &Conn{Eager: tfgrpc.NewEagerServiceClient(conn), Worker: tfgrpc.NewWorkerServiceClient(conn), conn: conn}, nil
}

// Close fails the calls in flight.
func (c *Conn) Close() { _ = c.conn.Close() } // it fails only if it was closed before

// Ready reports whether the connection is up, as far as is known.
func (c *Conn) Ready() bool { return c.conn.GetState() == connectivity.Ready }

// Ping waits for a sign of life. It calls a method that no server has: gRPC refuses that
// at once, whereas TensorFlow's own methods queue for the threads that run its ops.
func (c *Conn) Ping(ctx context.Context) error {
	err := FromGRPC(c.conn.Invoke(ctx, "/tensorwire.Absent/Ping", &tfpb.GetStatusRequest{}, &tfpb.GetStatusRequest{}))
	if status.CodeOf(err) == status.Unimplemented {
		return nil
	}
	return err
}

// RecvTensor waits for what the server sends on an edge, and returns it owned, or nil for
// a dead token. A wrong key waits until ctx ends, and a cancelled call still consumes its value.
func (c *Conn) RecvTensor(ctx context.Context, step int64, edge rendezvous.Edge, codec tfcodec.Codec) (*tensor.Tensor, error) {
	answer := newReceiving()
	request := &tfpb.RecvTensorRequest{StepId: step, RendezvousKey: FormatKey(edge)}
	response, err := c.Worker.RecvTensor(ctx, request, grpc.ForceCodecV2(answer))
	if err == nil && answer.large != nil {
		return answer.large, nil
	}
	answer.large.Release()
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, status.Convert(context.Cause(ctx))
	case err != nil:
		return nil, FromGRPC(err)
	case response.GetIsDead():
		return nil, nil
	}
	return codec.DecodeTensor(response.GetTensor())
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{auth.Header: auth.Scheme + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
