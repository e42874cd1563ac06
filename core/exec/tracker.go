package exec

import "sync"

// Entry is the place of one piece of unfinished work in a Tracker.
type Entry struct {
	prev, next *Entry
	reached    chan struct{} // set on the markers that Drained adds
	job        *Job          // set in an executor's tracker
}

// Tracker lists unfinished work in the order that it began. The zero value is ready.
type Tracker struct {
	mu         sync.Mutex
	head, tail *Entry
	count      int
	room       chan struct{}
	roomAt     int
}

// Add appends e.
func (t *Tracker) Add(e *Entry) {
	t.mu.Lock()
	t.appendLocked(e)
	t.count++
	t.mu.Unlock()
}

// Remove takes out an entry that was added.
func (t *Tracker) Remove(e *Entry) {
	t.mu.Lock()
	t.unlinkLocked(e)
	t.count--
	for t.head != nil && t.head.reached != nil {
		close(t.head.reached)
		t.unlinkLocked(t.head)
	}
	if t.room != nil && t.count <= t.roomAt {
		close(t.room)
		t.room = nil
	}
	t.mu.Unlock()
}

// Len returns the number of entries.
func (t *Tracker) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.count
}

// Drained returns a channel that is closed once all the present entries are gone.
func (t *Tracker) Drained() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.head == nil {
		return Closed
	}
	if t.tail.reached == nil {
		t.appendLocked(&Entry{reached: make(chan struct{})})
	}
	return t.tail.reached
}

// Room returns nil if there are fewer than limit entries, and otherwise a
// channel that is closed when half of them are gone.
func (t *Tracker) Room(limit int) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count < limit {
		return nil
	}
	if t.room == nil {
		t.room, t.roomAt = make(chan struct{}), limit/2
	}
	return t.room
}

func (t *Tracker) appendLocked(e *Entry) {
	e.prev = t.tail
	if t.tail == nil {
		t.head = e
	} else {
		t.tail.next = e
	}
	t.tail = e
}

func (t *Tracker) unlinkLocked(e *Entry) {
	if e.prev == nil {
		t.head = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		t.tail = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.prev, e.next = nil, nil
}
