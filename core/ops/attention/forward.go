package attention

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/rows"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/ops/vec"
)

type forwardWorker[T vec.Float] struct {
	*worker[T]
	// sums holds the block's weighted values.
	sums matrix[T]
}

func forward[T vec.Float](c *ops.Call) error {
	results, err := allocate[T](c)
	if err != nil || c.Results[1].Size() == 0 {
		return err
	}
	p := newProblem[T](c)
	blocks := p.divide(ceilDiv(parallel.Threads(), p.units))
	prepare := func(scratch []T) *forwardWorker[T] {
		w := p.newWorker(scratch)
		return &forwardWorker[T]{w, w.take(p.height, p.valueWidth)}
	}
	err = rows.For(p.units*blocks, p.grain(p.height), prepare(nil).needed, func(lo, hi int, scratch []T) {
		w := prepare(scratch)
		for i := lo; i < hi && c.Context.Err() == nil; i++ {
			w.run(i/blocks, i%blocks*p.height, &results[0], &results[1])
		}
	})
	if err != nil {
		return err
	}
	return c.Context.Err()
}

// run computes the block of a unit's queries that begins with firstQuery.
func (w *forwardWorker[T]) run(unit, firstQuery int, output, statistics *rows.Of[T]) {
	var scores [libraryStrip][]T
	end := w.open(unit, firstQuery)
	for first := 0; first < end; first += keyBlock {
		w.load(&w.keyBlock, inKeys, unit, first, min(keyBlock, end-first), w.width)
		w.load(&w.valueBlock, inValues, unit, first, min(keyBlock, end-first), w.valueWidth)
		for top := 0; top < len(w.block); top += w.strip {
			if strip, n := w.score(top, first); n > 0 {
				for i := range strip { // apart from the next loop, so that the rows' latencies overlap
					scores[i] = w.masked(&strip[i], i, first, n)
					w.raise(top+i, vec.Peak(scores[i]), first)
				}
				for i := range strip {
					w.weigh(&strip[i], scores[i], first)
				}
				w.multiply(w.sums.from(top), w.scores, w.valueBlock.rows, len(strip), w.valueWidth, n, first > 0)
			}
		}
	}
	for i, q := range w.block {
		row := unit*w.group*w.queries + firstQuery + i
		pair := statistics.Target(2*row, 2, nil)
		if pair[0], pair[1] = 0, 0; q.total != 0 {
			pair[0], pair[1] = q.shift, 1/q.total
		}
		store(output, row, w.sums.row(i, w.valueWidth), pair[1]*T(w.dropout.gain))
	}
}

// raise shifts query i's scores by peak from now on, if that is more, and brings its sums so far to that scale.
func (w *forwardWorker[T]) raise(i int, peak T, first int) {
	switch q := &w.block[i]; {
	case first == 0:
		q.shift = peak
	case peak > q.shift:
		factor, sums := T(math.Exp(float64(q.shift-peak))), w.sums.row(i, w.valueWidth)
		q.shift, q.total = peak, q.total*factor
		vec.Shift(sums, sums, 0, factor, 0)
	}
}

// weigh turns a query's scores into weights.
func (w *forwardWorker[T]) weigh(q *query[T], scores []T, first int) {
	shift := q.shift
	if math.IsInf(float64(shift), -1) {
		shift = 0
	}
	if q.total += vec.ExpTotal(scores, scores, shift); w.dropout.least > 0 {
		w.dropout.draw(&w.kept, q.seed, first, len(scores))
		vec.Keep(scores, scores, w.kept[:], 0)
	}
}
