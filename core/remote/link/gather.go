package link

import (
	"slices"
	"sync"
	"time"
)

// lazyDelay is the longest that items gather.
const lazyDelay = time.Millisecond

// gathering lists the links whose items may not have left, so that a wait need not visit every
// worker. Its lock is taken after a link's.
var gathering struct {
	sync.Mutex
	links []*Link
}

func (l *Link) flushLaterLocked() {
	c := &l.control
	if !c.listed {
		c.listed = true
		gathering.Lock()
		gathering.links = append(gathering.links, l)
		gathering.Unlock()
	}
	if !c.timed {
		c.timed = true
		time.AfterFunc(lazyDelay, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			c.timed = false
			l.flushListedLocked()
		})
	}
}

func (l *Link) flushListedLocked() {
	l.control.listed = false
	gathering.Lock()
	if i := slices.Index(gathering.links, l); i >= 0 {
		gathering.links = slices.Delete(gathering.links, i, i+1)
	}
	gathering.Unlock()
	l.flushLocked()
}

// Flush sends what has gathered on any link, on the caller's goroutine if that cannot block.
func Flush() {
	gathering.Lock()
	links := append(make([]*Link, 0, 8), gathering.links...)
	gathering.Unlock()
	for _, l := range links {
		l.mu.Lock()
		l.flushListedLocked()
		l.mu.Unlock()
	}
}
