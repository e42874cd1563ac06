// Package profile records what one client's work does in one process.
// Everything here is safe for concurrent use.
package profile

import (
	"fmt"
	"hash/fnv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// The kinds of event. A copy is a send in one process and an arrival in another, with the same tag.
const (
	Op      = "op"
	Send    = "send"
	Arrival = "arrival"
	Wait    = "wait"
	// Compile is the wait for an accelerator's compiler. An op that ran on the CPU in an accelerator's place has that as its Peer.
	Compile = "compile"
	// Layout is a change of layout on a mesh, as it is issued. Its Function is the op that needs it.
	Layout = "layout"
)

const (
	// MaxEvents keeps a recording within one message.
	MaxEvents = 1_000_000
	// maxSeries bounds the source lines and functions that are told apart.
	maxSeries = 1 << 14
	// maxMoves bounds the changes of layout whose sizes are still to be added.
	maxMoves = 1 << 12
)

// Series is what the events that are counted together have in common.
type Series struct {
	Kind, Name string
	// Device is where it happened, and Peer where a send went.
	Device, Peer string
	Function     string
	Site         int64
}

// Tap holds the recorder while there is one. Loading it is all that work costs otherwise.
type Tap = atomic.Pointer[Recorder]

// Recorder keeps the first events, and the totals of all.
type Recorder struct {
	began time.Time
	limit int

	mu        sync.Mutex
	places    map[Series]uint32
	moves     []func()
	recording *wirepb.Recording // nil once it is finished
}

// NewRecorder returns a recorder that keeps at most limit events.
func NewRecorder(limit int64) *Recorder {
	return &Recorder{
		began: time.Now(), limit: int(min(limit, MaxEvents)), places: map[Series]uint32{}, recording: new(wirepb.Recording),
	}
}

// Clock returns t in Unix nanoseconds, as if the system's clock had not been set since the recorder began.
func (r *Recorder) Clock(t time.Time) int64 { return r.began.UnixNano() + int64(t.Sub(r.began)) }

// Span records something that has run from start until now.
func (r *Recorder) Span(series Series, start time.Time) {
	r.add(series, start, time.Since(start), 0, 0)
}

// Moved records a change of layout. Its size may depend on data, so bytes is asked as late as possible.
func (r *Recorder) Moved(series Series, bytes func() int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.recording != nil {
		place := r.placeLocked(series)
		totals := r.recording.Series[place]
		totals.Count++
		if r.moves = append(r.moves, func() { totals.Bytes += int64(bytes()) }); len(r.moves) > maxMoves {
			r.moves[0]()
			r.moves = r.moves[1:]
		}
	}
}

// Sent records that a value has been handed to the route to another process.
func (r *Recorder) Sent(step uint64, edge rendezvous.Edge, value rendezvous.Value) {
	if value != nil {
		r.add(Series{Kind: Send, Device: edge.From, Peer: edge.To}, time.Now(), 0, len(value.Bytes()), tag(step, edge.Key))
	}
}

// Arrived records that a value from another process is whole.
func (r *Recorder) Arrived(step uint64, key rendezvous.Key, value rendezvous.Value) {
	if value != nil {
		r.add(Series{Kind: Arrival}, time.Now(), 0, len(value.Bytes()), tag(step, key))
	}
}

func tag(step uint64, key rendezvous.Key) uint64 {
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, step, key)
	return hash.Sum64()
}

func (r *Recorder) add(series Series, start time.Time, took time.Duration, bytes int, tag uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	recording := r.recording
	if recording == nil {
		return
	}
	place := r.placeLocked(series)
	totals := recording.Series[place]
	totals.Count++
	totals.Nanos += int64(took)
	totals.Bytes += int64(bytes)
	if len(recording.Places) >= r.limit {
		recording.Dropped++
		return
	}
	recording.Places = append(recording.Places, place)
	recording.Starts = append(recording.Starts, r.Clock(start))
	recording.Nanos = append(recording.Nanos, int64(took))
	recording.Bytes = append(recording.Bytes, int64(bytes))
	recording.Tags = append(recording.Tags, tag)
}

func (r *Recorder) placeLocked(s Series) uint32 {
	place, known := r.places[s]
	if !known && len(r.places) >= maxSeries {
		s.Function, s.Site = "", 0
		place, known = r.places[s]
	}
	if !known {
		place = uint32(len(r.places))
		r.places[s] = place
		r.recording.Series = append(r.recording.Series, &wirepb.Recording_Series{
			Kind: s.Kind, Name: s.Name, Device: s.Device, Peer: s.Peer, Function: s.Function, Site: s.Site,
		})
	}
	return place
}

// Finish returns the recording, once. Later events are ignored.
func (r *Recorder) Finish() *wirepb.Recording {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, add := range r.moves {
		add()
	}
	recording := r.recording
	r.recording, r.places, r.moves = nil, nil, nil
	return recording
}
