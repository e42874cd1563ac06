package link

import (
	"time"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/remote/wire"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Placer is a Handler that decides when there is room for a bulk message.
//
// A message that has to wait cannot stay in the socket, since the one behind it may be what frees
// the memory. So its bytes are thrown away, and the sender keeps it and is asked for it again. That
// costs a second transfer where memory is tight, and unlike asking first, nothing where it is not.
type Placer interface {
	// Place returns one of: owned memory for the message, the way to get it later, or why there is none.
	// Memory that it returns comes from allocate.
	Place(label []byte, dtype tensor.DType, shape tensor.Shape, allocate tensor.Allocator) (*tensor.Tensor, exec.Later, error)
}

// HandleItem reads the rest of an item that is the link's own: a Keep, Resume or Repaid.
func (l *Link) HandleItem(kind wire.Kind, d *wire.Decoder) {
	if kind == wire.Repaid {
		l.endLoan(d.Uint())
		return
	}
	number := d.Uint()
	again := kind == wire.Resume && d.Byte() != 0
	l.mu.Lock()
	defer l.mu.Unlock()
	b := &l.bulk
	message, kept := b.kept[number]
	switch {
	case d.Err() != nil || l.err != nil:
	case kind == wire.Keep && !kept && number >= b.acked && number-b.acked < uint64(len(b.queue)):
		if b.kept == nil {
			b.kept = map[uint64]bulkMessage{}
		}
		message = b.queue[number-b.acked]
		b.kept[number] = bulkMessage{head: message.head, tensor: message.tensor.Retain()}
		b.keptBytes += len(message.tensor.Bytes())
	case kind == wire.Resume && kept:
		delete(b.kept, number)
		if b.keptBytes -= len(message.tensor.Bytes()); again {
			l.queueBulkLocked(bulkMessage{head: message.marked(againMark), tensor: message.tensor, again: true})
		} else if message.tensor.Release(); l.queuedLocked() <= maxQueued/2 {
			l.unblockLocked()
		}
	default:
		d.Fail("no such bulk message")
	}
}

// askToKeep is called by the reader, for the message whose head it has read.
func (l *Link) askToKeep() (position uint64) {
	b := wire.AppendUint(append(l.Begin(), byte(wire.Keep)), l.bulk.received)
	position = l.control.acked + uint64(len(b)-l.control.start)
	l.control.pingDue = true // its answer acknowledges the item
	l.End(b, Now)
	return position
}

// awaitKept reports whether the sender has heard, so that the message may be acknowledged.
func (l *Link) awaitKept(s *socket, position uint64) bool {
	for pause := 50 * time.Microsecond; s.alive(); pause = min(2*pause, 5*time.Millisecond) {
		l.mu.Lock()
		heard := l.control.acked >= position
		l.mu.Unlock()
		if heard {
			return true
		}
		time.Sleep(pause)
	}
	return false
}

// resume takes over t and asks for a kept message to fill it, or gives that up because of err.
func (l *Link) resume(number uint64, label []byte, t *tensor.Tensor, err error) {
	b := wire.AppendUint(append(l.Begin(), byte(wire.Resume)), number)
	if err != nil {
		l.End(append(b, 0), Now)
		l.handler.Bulk(label, nil, err)
		return
	}
	if l.err == nil {
		l.bulk.asked, t = append(l.bulk.asked, t), nil
	}
	l.End(append(b, 1), Now)
	t.Release()
}

// takeAsked returns the memory of the next message that comes again, or nil.
func (l *Link) takeAsked() (t *tensor.Tensor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := &l.bulk; len(b.asked) > 0 {
		t, b.asked = b.asked[0], b.asked[1:]
	}
	return t
}
