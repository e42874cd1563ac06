package remote

import (
	"sync"
	"time"
)

// longestWait bounds how long new work waits to learn whether its worker is back.
const longestWait = 500 * time.Millisecond

// WaitBudget rations the waits for a worker that does not answer, so that a loop
// of ops on it fails quickly while a single op still finds it if it is back.
type WaitBudget struct {
	mu    sync.Mutex
	debt  time.Duration // the time waited in vain, less a third of the time since
	since time.Time
}

// Limit returns how long the next wait may be.
func (p *WaitBudget) Limit() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.debt, p.since = max(p.debt-time.Since(p.since)/3, 0), time.Now()
	return longestWait - p.debt/2
}

// Spend records a wait that was in vain.
func (p *WaitBudget) Spend(waited time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.debt, p.since = p.debt+waited, time.Now()
}
