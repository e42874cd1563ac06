package profile

import "math"

// Offset bounds how far another process's clock is ahead of ours, from round trips to it.
// The zero value knows nothing.
type Offset struct {
	low, high int64
	// At is when it was last measured, on our clock.
	At int64
}

// Observe takes a round trip from asked to answered, during which the other clock read theirs.
func (o *Offset) Observe(asked, theirs, answered int64) {
	if o.At == 0 {
		o.low, o.high = math.MinInt64, math.MaxInt64
	}
	o.low, o.high, o.At = max(o.low, theirs-answered), min(o.high, theirs-asked), answered
}

// Estimate prefers 0 where the bounds allow it, since that is exact for two processes of one host.
func (o Offset) Estimate() int64 {
	if o.low <= 0 && o.high >= 0 {
		return 0
	}
	return o.low + (o.high-o.low)/2
}

// Align moves times from the other clock to ours. The clocks drift steadily from first to last.
func Align(times []int64, first, last Offset) {
	if first.At == 0 {
		first = last
	}
	if last.At == 0 {
		last = first
	}
	base, drift := first.Estimate(), 0.0
	if last.At > first.At {
		drift = float64(last.Estimate()-base) / float64(last.At-first.At+last.Estimate()-base)
	}
	for i, t := range times {
		times[i] = t - base - int64(drift*float64(t-base-first.At))
	}
}
