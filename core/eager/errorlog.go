package eager

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/tensorwire/tensorwire/core/status"
)

// maxUnseen bounds the log. Only the earliest error is ever raised, so later ones can go.
const maxUnseen = 1024

const maxMerged = 16 * maxUnseen

// errorLog keeps the root causes that the user has not seen, by origin.
type errorLog struct {
	mu     sync.Mutex
	unseen map[uint64]error
	// event is the latest error that failed work from outside, and eventOrigin the first item that it failed.
	event       *status.Error
	eventOrigin uint64
	// merged holds, by origin, the error of a group that stands for one of its steps'.
	merged map[uint64]error
}

// originOf gives all the work that one event fails the same origin, so that
// seeing any of those failures counts as seeing them all.
func (l *errorLog) originOf(event error, id uint64) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := status.Convert(event); e != l.event {
		l.event, l.eventOrigin = e, id
	}
	return l.eventOrigin
}

// merge returns the error that the user is shown for one of the item with that id, which may be a step of a group.
func (l *errorLog) merge(id uint64, g *group, err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	origin := status.Convert(err).Origin
	if g != nil && origin == id {
		if l.merged == nil || len(l.merged) >= maxMerged {
			l.merged = map[uint64]error{}
		}
		l.merged[id] = g.fail(err)
	}
	return cmp.Or(l.merged[origin], err)
}

// note logs err if it arose in the item with that id, and did not just pass through.
func (l *errorLog) note(id uint64, err error) {
	if status.Convert(err).Origin != id {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unseen == nil {
		l.unseen = map[uint64]error{}
	}
	if _, known := l.unseen[id]; !known && len(l.unseen) < maxUnseen {
		l.unseen[id] = err
	}
}

func (l *errorLog) forget(origin uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.unseen, origin)
}

func (l *errorLog) forgetAll(matches func(*status.Error) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.unseen, func(_ uint64, err error) bool { return matches(status.Convert(err)) })
}

func (l *errorLog) takeEarliest() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.unseen) == 0 {
		return nil
	}
	err := l.unseen[slices.Min(slices.Collect(maps.Keys(l.unseen)))]
	clear(l.unseen)
	return err
}

func (l *errorLog) from(site int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, err := range l.unseen {
		if status.Convert(err).Site == site {
			return err
		}
	}
	return nil
}
