package tfrpc

import (
	"context"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfgrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

const goodKey = "/job:a/replica:0/task:0/device:CPU:0;00000000000000ff;/job:b/replica:0/task:1/device:GPU:0;edge_1;6315961604705615773:2"

func TestKeysAreWrittenAsTensorFlowWritesThem(t *testing.T) {
	edge, err := ParseKey(goodKey)
	if err != nil || edge.Incarnation != 255 || edge.Iteration != 2 || FormatKey(edge) != goodKey {
		t.Errorf("got %+v, %v", edge, err)
	}
	for _, key := range []string{"", "a;1;b;c", "a;x;b;c;0:0", "a;1;b;;0:0", "a;1;b;c;0", "a;1;b;c;0:0;"} {
		if _, err := ParseKey(key); status.CodeOf(err) != status.InvalidArgument {
			t.Errorf("%q gave %v", key, err)
		}
	}
}

func FuzzParseKey(f *testing.F) {
	f.Add(goodKey)
	f.Add("a;F;b;c;0:-1")
	f.Fuzz(func(t *testing.T, key string) {
		if edge, err := ParseKey(key); err == nil {
			if again, err := ParseKey(FormatKey(edge)); err != nil || again != edge {
				t.Errorf("%+v came back as %+v, %v", edge, again, err)
			}
		}
	})
}

// failing answers as a stock worker does when an error has a payload.
type failing struct {
	tfgrpc.UnimplementedWorkerServiceServer
}

const awkwardText = "a \"quoted\", grpc-message=\n line"

func (failing) RecvTensor(ctx context.Context, _ *tfpb.RecvTensorRequest) (*tfpb.RecvTensorResponse, error) {
	payload, _ := proto.Marshal(&tfpb.GrpcPayloadContainer{Payloads: map[string][]byte{"type.googleapis.com/x": {8, 5}}})
	_ = grpc.SetTrailer(ctx, metadata.Pairs("grpc-status-details-bin", string(payload)))
	return nil, ToGRPC(status.Errorf(status.Aborted, "%s", awkwardText))
}

func TestErrorsWithPayloadsKeepTheirCodeAndMessage(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	tfgrpc.RegisterWorkerServiceServer(server, failing{})
	go server.Serve(listener)
	defer server.Stop()
	conn, err := Dial(listener.Addr().String(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, err = conn.RecvTensor(t.Context(), 1, rendezvous.Edge{}, tfcodec.Codec{})
	if status.CodeOf(err) != status.Aborted || err.Error() != awkwardText {
		t.Errorf("got code %d, %v", status.CodeOf(err), err)
	}
}
