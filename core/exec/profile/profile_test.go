package profile

import (
	"testing"
	"time"
)

func TestTotalsOutliveTheLimits(t *testing.T) {
	const events = maxSeries + 100
	r := NewRecorder(10)
	for site := range int64(events) {
		r.Span(Series{Kind: Op, Name: "Add", Site: site + 1}, time.Now())
	}
	recording := r.Finish()
	r.Span(Series{Kind: Op}, time.Now())
	counted := int64(0)
	for _, series := range recording.GetSeries() {
		counted += series.GetCount()
	}
	if len(recording.GetStarts()) != 10 || recording.GetDropped() != events-10 || counted != events {
		t.Errorf("kept %d, dropped %d and counted %d", len(recording.GetStarts()), recording.GetDropped(), counted)
	}
	if len(recording.GetSeries()) != maxSeries+1 {
		t.Errorf("has %d series", len(recording.GetSeries()))
	}
}

func TestAlignUndoesOffsetAndDrift(t *testing.T) {
	const start, hour = int64(1e18), int64(time.Hour)
	for name, theirs := range map[string]func(int64) int64{
		"same":     func(ours int64) int64 { return ours },
		"behind":   func(ours int64) int64 { return ours - 5*hour },
		"drifting": func(ours int64) int64 { return ours + hour + (ours-start)/10_000 },
	} {
		measure := func(at int64) (o Offset) {
			o.Observe(at, theirs(at+90_000), at+100_000) // slow on the way there
			o.Observe(at+100_000, theirs(at+100_300), at+101_000)
			return o
		}
		times := []int64{theirs(start + hour/3)}
		Align(times, measure(start), measure(start+hour))
		if miss := times[0] - (start + hour/3); miss < -500 || miss > 500 || name == "same" && miss != 0 {
			t.Errorf("%s: is off by %d ns", name, miss)
		}
	}
}
