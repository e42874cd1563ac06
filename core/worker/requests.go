package worker

import (
	"runtime"
	"time"

	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote/link"
	"github.com/tensorwire/tensorwire/core/remote/wire"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// lingerTime lets the answer to a goodbye leave before the link closes.
const lingerTime = 200 * time.Millisecond

func (s *session) request(d *wire.Decoder) {
	id, request := d.Uint(), new(wirepb.Request)
	if d.Message(request); d.Err() != nil {
		return
	}
	switch kind := request.GetKind().(type) {
	case *wirepb.Request_Register_:
		component, err := function.Load(kind.Register.GetComponent(), s.home, s.rewriteForAccelerators)
		if err == nil {
			s.components[kind.Register.GetName()] = component
		}
		s.respond(id, nil, err)
	case *wirepb.Request_Deregister:
		delete(s.components, kind.Deregister)
		s.respond(id, nil, nil)
	case *wirepb.Request_Stats_:
		drained := s.executor.Unfinished().Drained()
		go func() {
			if kind.Stats.GetDrain() {
				<-drained // closing the session cancels the work
			}
			s.respond(id, &wirepb.Response{Stats: s.stats(), Accelerators: s.server.describeAccelerators()}, nil)
		}()
	case *wirepb.Request_Publish_:
		s.publish(id, kind.Publish)
	case *wirepb.Request_Lookup_:
		found, err := s.lookup(kind.Lookup)
		s.respond(id, &wirepb.Response{Found: found}, err)
	case *wirepb.Request_Unpublish:
		s.respond(id, nil, s.server.published.remove(kind.Unpublish))
	case *wirepb.Request_List_:
		s.respond(id, &wirepb.Response{Names: s.server.published.names()}, nil)
	case *wirepb.Request_Hold_:
		s.foreign.Hold(kind.Hold)
		s.respond(id, nil, nil)
	case *wirepb.Request_Profile_:
		response, err := s.profile(kind.Profile)
		s.respond(id, response, err)
	case *wirepb.Request_Close_:
		cause := status.Errorf(status.Cancelled, "the client closed the cluster")
		s.freeLocked(cause)
		s.respond(id, nil, nil)
		time.AfterFunc(lingerTime, func() { s.client.Close(cause) })
	default:
		s.respond(id, nil, status.Errorf(status.Unimplemented, "the worker does not know this request"))
	}
}

// respond answers a request, unless its id is 0.
func (s *session) respond(id uint64, response *wirepb.Response, err error) {
	if id == 0 {
		return
	}
	if err != nil {
		s.client.End(wire.AppendError(wire.AppendUint(append(s.client.Begin(), byte(wire.Failed)), id), err), link.Now)
		return
	}
	s.client.End(wire.AppendMessage(wire.AppendUint(append(s.client.Begin(), byte(wire.Response)), id), response), link.Now)
}

func (s *session) stats() map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	liveBytes := 0
	for _, future := range s.handles {
		if value, _ := future.Result(); value != nil {
			spec := ops.SpecOf(value)
			if spec.Holds != nil {
				spec = *spec.Holds
			}
			liveBytes += spec.Bytes()
		}
	}
	toClient, fromClient := s.client.BytesSent.Load(), s.client.BytesReceived.Load()
	toPeers, fromPeers := s.peers.bytes()
	stats := map[string]int64{
		"live_tensors": int64(len(s.handles)), "live_bytes": int64(liveBytes),
		"functions": int64(len(s.components)), "steps": int64(s.steps.Len()), "ops_run": s.executor.OpsRun.Load(),
		"bytes_sent": toClient + toPeers, "bytes_received": fromClient + fromPeers,
		"bytes_to_client": toClient, "bytes_from_client": fromClient,
		"worker_bytes": tensor.LiveBytes(), "memory_limit": tensor.Limit(), "goroutines": int64(runtime.NumGoroutine()),
		"spilled_bytes": tensor.SpilledBytes(),
	}
	s.server.addAcceleratorStats(stats)
	return stats
}
