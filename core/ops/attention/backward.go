package attention

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/rows"
	"github.com/tensorwire/tensorwire/core/ops/vec"
)

// backwardWorker leaves the weights unnormalised, and multiplies the output's gradients by each query's share instead.
type backwardWorker[T vec.Float] struct {
	*worker[T]
	// gradients and ofQueries are a block's, ofScores a strip's, and the others the whole unit's.
	gradients, ofQueries, ofScores, ofKeys, ofValues matrix[T]
}

// backward gives each unit to one thread, which so sums its keys' gradients in a fixed order.
func backward[T vec.Float](c *ops.Call) error {
	results, err := allocate[T](c)
	if err != nil {
		return err
	}
	if stackOf(c.Out[0].Shape).Size() == 0 {
		clear(c.Results[1].Bytes())
		clear(c.Results[2].Bytes())
		return nil
	}
	p := newProblem[T](c)
	p.strip *= 2 // which is the depth of two of the products
	p.divide(1)
	prepare := func(scratch []T) *backwardWorker[T] {
		w := p.newWorker(scratch)
		w.valueBlock.turned = w.take(p.valueWidth, w.depth())
		return &backwardWorker[T]{
			w, w.take(p.height, p.valueWidth), w.take(p.height, p.width), w.take(min(p.strip, p.height), w.depth()),
			w.take(p.keys, p.width), w.take(p.keys, p.valueWidth),
		}
	}
	count := p.group * p.queries
	err = rows.For(p.units, p.grain(2*count), prepare(nil).needed, func(lo, hi int, scratch []T) {
		w := prepare(scratch)
		for unit := lo; unit < hi; unit++ {
			clear(w.ofKeys.data)
			clear(w.ofValues.data)
			for first := 0; first < count; first += p.height {
				if c.Context.Err() != nil {
					return
				}
				w.run(unit, first, &results[0])
			}
			for i := range p.keys {
				store(&results[1], unit*p.keys+i, w.ofKeys.row(i, p.width), 1)
				store(&results[2], unit*p.keys+i, w.ofValues.row(i, p.valueWidth), 1)
			}
		}
	})
	if err != nil {
		return err
	}
	return c.Context.Err()
}

// run adds what the block of a unit's queries that begins with firstQuery gives.
func (w *backwardWorker[T]) run(unit, firstQuery int, ofQueries *rows.Of[T]) {
	end, width := w.open(unit, firstQuery), w.valueWidth
	w.eachQuery(unit, firstQuery, func(i, position int, starts *[inGradients + 1]int) {
		pair, own := w.in[inStatistics].Read(starts[inStatistics]+2*position, 2, nil), w.gradients.row(i, width)
		given := w.in[inGradients].Read(starts[inGradients]+position*width, width, own)
		w.block[i].shift = pair[0]
		w.block[i].total = pair[1] * vec.Dot(given, w.in[inOutput].Read(starts[inOutput]+position*width, width, w.row))
		vec.Shift(own, given, 0, pair[1]*T(w.dropout.gain), 0)
	})
	clear(w.ofQueries.data)
	for first := 0; first < end; first += keyBlock {
		w.load(&w.keyBlock, inKeys, unit, first, min(keyBlock, end-first), w.width)
		w.load(&w.valueBlock, inValues, unit, first, min(keyBlock, end-first), width)
		for top := 0; top < len(w.block); top += w.strip {
			strip, n := w.score(top, first)
			if n == 0 {
				continue
			}
			m := len(strip)
			w.dots(w.ofScores, w.gradients.from(top), &w.valueBlock, m, n)
			for i := range strip {
				w.weigh(&strip[i], w.masked(&strip[i], i, first, n), w.ofScores.row(i, n), first)
			}
			w.multiply(w.ofValues.from(first), w.scores.transposed(), w.gradients.from(top), n, width, m, true)
			w.multiply(w.ofKeys.from(first), w.ofScores.transposed(), w.scaled.from(top), n, w.width, m, true)
			w.multiply(w.ofQueries.from(top), w.ofScores, w.keyBlock.rows, m, w.width, n, true)
		}
	}
	for i := range w.block {
		store(ofQueries, unit*w.group*w.queries+firstQuery+i, w.ofQueries.row(i, w.width), w.scale)
	}
}

// weigh turns a query's scores into the weights that were used, and the gradients of those into the scores'.
func (w *backwardWorker[T]) weigh(q *query[T], scores, gradients []T, first int) {
	clear(gradients[len(scores):])
	gradients = gradients[:len(scores)]
	vec.ExpTotal(scores, scores, q.shift)
	drops := w.dropout.least > 0
	if drops {
		w.dropout.draw(&w.kept, q.seed, first, len(scores))
		vec.Keep(gradients, gradients, w.kept[:], 0)
	}
	if vec.Weigh(gradients, gradients, q.total, 1, scores); drops {
		vec.Keep(scores, scores, w.kept[:], 0)
	}
}
