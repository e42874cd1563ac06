package eager

import (
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// holdStep brackets a step that has a remote.Keeper among its sessions. Our own
// workers then keep what they send it as well, from before their parts until the step is over.
func (n *stepNode) holdStep(over bool) {
	var hold *wirepb.Request_Hold
	for _, session := range n.sessions {
		if keeper, ok := session.(remote.Keeper); ok {
			if hold = (&wirepb.Request_Hold{Step: keeper.StepID(n.id), Over: over}); over {
				keeper.EndStep(n.id)
			}
		}
	}
	if hold == nil {
		return
	}
	for _, session := range n.sessions {
		if _, ok := session.(remote.Keeper); !ok {
			// If this fails, so does the session's part of the step.
			session.Request(&wirepb.Request{Kind: &wirepb.Request_Hold_{Hold: hold}}, func(*wirepb.Response, error) {})
		}
	}
}
