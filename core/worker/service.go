package worker

import (
	"context"
	"math"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/remote/wire"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/wiregrpc"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

func (s *Server) newGRPCServer() *grpc.Server {
	server := s.config.Adapter.NewServer(Host{s.config, s.incarnation, s.base},
		// This runs before a request's body is read, so a stranger cannot make us hold one.
		grpc.InTapHandle(func(ctx context.Context, info *tap.Info) (context.Context, error) {
			if err := s.checkCaller(ctx, info.Header); err != nil {
				return nil, grpcstatus.Error(codes.Unauthenticated, err.Error())
			}
			return ctx, nil
		}),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (_ any, err error) {
			defer status.Recover(&err)
			return handle(ctx, request)
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
			defer status.Recover(&err)
			return handle(service, stream)
		}),
		grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.ConnectionTimeout(greetingTimeout),
	)
	wiregrpc.RegisterExtensionServer(server, extension{server: s})
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	return server
}

func (s *Server) checkCaller(ctx context.Context, header metadata.MD) error {
	caller, known := peer.FromContext(ctx)
	if !known {
		return errNeedsTLS
	}
	if from, refused := caller.Addr.(refusedAddr); refused {
		return from.refusal
	}
	token := ""
	if values := header.Get(auth.Header); len(values) == 1 {
		token = strings.TrimPrefix(values[0], auth.Scheme)
	}
	return s.config.Credentials.Check(token)
}

type extension struct {
	wiregrpc.UnimplementedExtensionServer
	server *Server
}

func (e extension) Describe(context.Context, *wirepb.DescribeRequest) (*wirepb.DescribeResponse, error) {
	return e.server.describe(), nil
}

func (e extension) Status(context.Context, *wirepb.StatusRequest) (*wirepb.StatusResponse, error) {
	return e.server.Status(), nil
}

func (s *Server) describe() *wirepb.DescribeResponse {
	return &wirepb.DescribeResponse{
		Protocol: wire.Protocol, Version: wire.Version, Incarnation: s.incarnation, Devices: uint32(s.config.Devices),
		Accelerators: s.describeAccelerators(),
	}
}

// Status reports the worker's memory and clients.
func (s *Server) Status() *wirepb.StatusResponse {
	response := &wirepb.StatusResponse{
		Worker: s.describe(), LiveBytes: tensor.LiveBytes(), MemoryLimit: tensor.Limit(), SpilledBytes: tensor.SpilledBytes(),
		UptimeSeconds: int64(time.Since(s.started).Seconds()), Published: s.published.names(),
	}
	for _, session := range s.allSessions() {
		stats := session.stats()
		response.Clients = append(response.Clients, &wirepb.ClientStatus{
			Address: session.from, Connected: session.client.Connected(),
			LiveTensors: stats["live_tensors"], LiveBytes: stats["live_bytes"], OpsRun: stats["ops_run"],
		})
	}
	response.Clients = append(response.Clients, s.config.Adapter.Clients()...)
	return response
}
