package eager

import (
	"sync"
	"sync/atomic"
)

const maxNotices = 64

// notices holds the lines for the program's log, until one of its threads takes them.
type notices struct {
	any   atomic.Bool
	mu    sync.Mutex
	lines []string
}

func (n *notices) add(line string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.lines) < maxNotices {
		n.lines = append(n.lines, line)
	}
	n.any.Store(true)
}

// HasNotices reports whether TakeNotices has any. It is cheap.
func (c *Context) HasNotices() bool { return c.notices.any.Load() }

// TakeNotices returns, once, the lines that say what became of lost workers' shards.
func (c *Context) TakeNotices() (lines []string) {
	n := &c.notices
	n.mu.Lock()
	defer n.mu.Unlock()
	lines, n.lines = n.lines, nil
	n.any.Store(false)
	return lines
}
