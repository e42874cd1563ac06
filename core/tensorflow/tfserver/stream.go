package tfserver

import (
	"context"
	"errors"
	"io"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfgrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// StreamingEnqueue is Enqueue for one request after another, until one fails.
func (srv *Server) StreamingEnqueue(calls tfgrpc.EagerService_StreamingEnqueueServer) error {
	var state stream
	for {
		message := new(streamed)
		err := calls.RecvMsg(message)
		if errors.Is(err, io.EOF) {
			return tfrpc.ToGRPC(state.unreported)
		}
		if err != nil {
			return err
		}
		state.upload = message.upload
		response, err := srv.enqueue(calls.Context(), &message.request, state.finish)
		message.upload.Release()
		if err != nil {
			return tfrpc.ToGRPC(err)
		}
		if err := calls.Send(response); err != nil {
			return err
		}
	}
}

// stream steers each failure to where the client will see it. A client waits
// for no reply here: it sees a failure only in an op's outputs or when it
// synchronises, and the end of the stream also fails whatever else it has sent.
type stream struct {
	// unreported is the failure of an op without outputs, kept for the next item that can show it.
	unreported error
	// upload is the present request's, if it has one.
	upload *tensor.Tensor
}

func (st *stream) finish(s *session, ctx context.Context, item *tfpb.QueueItem) (*tfpb.QueueResponse, error) {
	if st.upload != nil {
		return nil, s.storeUpload(item.GetSendTensor(), st.upload)
	}
	op := item.GetOperation()
	if err := st.unreported; err != nil && (op != nil || item.GetSyncRemoteExecutorForStream() != nil) {
		s.handles.noteLoss(op.GetId(), err)
		return nil, err
	}
	reply, err := s.finish(ctx, item)
	if err == nil {
		return reply, nil
	}
	var missing missingHandle
	if errors.As(err, &missing) && op != nil {
		err = s.handles.whyMissing(missing)
	}
	switch {
	case op == nil:
		s.handles.noteLoss(item.GetSendTensor().GetOpId(), err)
		return nil, err
	case s.failReceiver(op, err):
		return nil, nil
	case s.hasNoOutputs(op):
		st.unreported = err
		return nil, nil
	}
	s.handles.noteLoss(op.GetId(), err)
	return nil, err
}

// failReceiver passes the failure of a _Send on to whoever pulls its value, and reports whether it could.
func (s *session) failReceiver(op *tfpb.Operation, err error) bool {
	if graph.KindOf(op.GetName()) != graph.Send {
		return false
	}
	attrs, malformed := tfcodec.DecodeAttrs(op.GetAttrs())
	if malformed != nil {
		return false
	}
	edge, malformed := edgeOf(attrs)
	if malformed == nil {
		s.copies.parked.Fail(tfrpc.FormatKey(edge), err)
	}
	return malformed == nil
}

func (s *session) hasNoOutputs(op *tfpb.Operation) bool {
	if def := ops.Lookup(op.GetName()); def != nil {
		return len(def.OutputArgs()) == 0
	}
	def := s.functions.lookup(op.GetName())
	return def != nil && len(def.GetSignature().GetOutputArg()) == 0
}
