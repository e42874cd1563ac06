package worker

import (
	"context"
	"time"

	"github.com/tensorwire/tensorwire/core/remote/link"
	"github.com/tensorwire/tensorwire/core/remote/wire"
)

const (
	leavePoll = 2 * time.Millisecond
	// reconnectWait is how long a leaving worker waits for a client that has no connection, and may be dead.
	reconnectWait = time.Second
)

// Leave tells every client that the worker will stop, and serves on until they have moved what they
// need to other workers. If ctx ends first it returns how many have not.
func (s *Server) Leave(ctx context.Context) (late int) {
	connected := map[*session]time.Time{} // when each one that was told last was
	for {
		late = 0
		for _, session := range s.allSessions() {
			_, told := connected[session]
			if !told {
				session.client.End(append(session.client.Begin(), byte(wire.Leaving)), link.Now)
			}
			if !told || session.client.Connected() {
				connected[session] = time.Now()
			}
			if !session.handedOver.Load() && time.Since(connected[session]) < reconnectWait {
				late++
			}
		}
		if late == 0 {
			return 0
		}
		select {
		case <-ctx.Done():
			return late
		case <-time.After(leavePoll):
		}
	}
}
