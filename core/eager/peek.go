package eager

import (
	"sync"
	"time"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/remote/link"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// QuietSite marks work that the user did not ask for, such as fetching a few
// values to show. Its own failures are never logged as unseen.
const QuietSite = 1

// PeekStats is Stats at once: it waits for no work, and only so long for an answer.
func (cl *Cluster) PeekStats(timeout time.Duration, wait exec.Waiter) ([]WorkerStats, error) {
	members := cl.Members()
	stats, done := make([]WorkerStats, len(members)), make(chan struct{})
	briefly := within(timeout)
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() {
			var response *wirepb.Response
			session, err := member.liveSession(briefly)
			if err == nil {
				response, err = ask(session, &wirepb.Request{Kind: &wirepb.Request_Stats_{Stats: &wirepb.Request_Stats{}}}).get(briefly)
			}
			stats[i] = WorkerStats{member, response.GetStats(), response.GetAccelerators(), err}
		})
	}
	go func() {
		asking.Wait()
		close(done)
	}()
	if err := wait(done); err != nil {
		return nil, err
	}
	return stats, nil
}

// Progress says how far the transfers of large tensors to and from all workers have come.
func (c *Context) Progress() (up, down link.Progress) {
	for _, cluster := range c.openClusters() {
		for _, member := range cluster.Members() {
			if session, ok := member.Current().(interface{ AddProgress(up, down *link.Progress) }); ok {
				session.AddProgress(&up, &down)
			}
		}
	}
	return up, down
}

// Unfinished counts the ops, copies and calls that workers have yet to finish.
func (c *Context) Unfinished() (count int) {
	c.IssueDeferred()
	for _, cluster := range c.openClusters() {
		count += cluster.unfinished.Len()
	}
	return count
}
