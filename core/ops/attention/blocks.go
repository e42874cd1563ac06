package attention

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/rows"
	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// Up to queryBlock queries meet keyBlock keys at a time, so each block of keys is prepared rarely.
	queryBlock, keyBlock = 384, 256
	// A strip is the queries whose scores exist at once. BLAS needs more than our tiles, to repay its packing.
	tileStrip, libraryStrip = 24, 96
	// grainWork, in multiply-adds, is worth another thread.
	grainWork = 1 << 20
)

// problem is a call. Its unit is a matrix of keys with the queries of all the heads that share it, one head after another.
type problem[T vec.Float] struct {
	sizes
	c            *ops.Call
	in           [inGradients + 1]rows.Of[T]
	units, group int
	scale        T
	causal       bool
	dropout      dropout
	// mask is nil if it keeps everything. Its steps are from one query, and one key, to the next.
	mask                 *tensor.Tensor
	maskDown, maskAcross int
	// height is the queries of a block, and strip those of a strip.
	height, strip int
}

func newProblem[T vec.Float](c *ops.Call) *problem[T] {
	p := &problem[T]{c: c, group: 1, scale: T(c.Attrs.Float("scale")), causal: c.Attrs.Bool("causal"), dropout: dropoutOf(c.Op)}
	p.stack, p.queries = stackOf(c.Out[0].Shape), matrixOf(c.Out[0].Shape)[0]
	p.keys, p.width, p.valueWidth = matrixOf(c.In[inKeys].Shape)[0], matrixOf(c.In[inKeys].Shape)[1], matrixOf(c.In[inValues].Shape)[1]
	for i, t := range c.Args {
		p.in[i] = rows.View[T](t)
	}
	if c.Attrs.Bool("grouped") {
		p.group = p.stack[len(p.stack)-1]
	}
	p.units = p.stack.Size() / max(p.group, 1)
	if mask := c.Args[inMask]; mask.DType() != tensor.Bool || mask.Size() != 1 || mask.Bytes()[0] == 0 {
		p.mask = mask
		p.maskDown, p.maskAcross = stepsOf(mask.Shape())
	}
	if p.strip = libraryStrip; hasTiles[T]() {
		p.strip = tileStrip
	}
	p.divide(1)
	return p
}

// stepsOf returns the steps down and across a matrix that broadcasts.
func stepsOf(shape tensor.Shape) (down, across int) {
	columns := shape[max(len(shape)-1, 0):].Size()
	if matrixOf(shape).Size() > columns {
		down = columns
	}
	if columns > 1 {
		across = 1
	}
	return down, across
}

// divide cuts a unit into at least so many blocks, if it has that many strips, and returns how many.
func (p *problem[T]) divide(least int) int {
	count := max(p.group*p.queries, 1)
	blocks := max(least, ceilDiv(count, queryBlock))
	p.height = min(ceilDiv(ceilDiv(count, blocks), p.strip)*p.strip, count)
	return ceilDiv(count, p.height)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// grain returns how many pieces of so many queries are worth a thread.
func (p *problem[T]) grain(queries int) int {
	return grainWork / (queries + 8) / (p.keys + 8) / (p.width + p.valueWidth + 8)
}

// start returns where a matrix of the stack starts in an input.
func (p *problem[T]) start(input, head int) int {
	return rows.Offset(head, p.stack, p.c.In[input].Shape, 2)
}

// query is what is known of one while its block is worked on.
type query[T vec.Float] struct {
	// It sees all keys before solid, and none from end on. Its row of the mask starts at mask.
	solid, end, mask int
	seed             uint64
	// shift is subtracted from its scores. Going forward, total is the sum of its weights so far. Going
	// back, it is the mean of their gradients, weighted by them, and multiplied by the query's share.
	shift, total T
}

// worker is one thread's memory.
type worker[T vec.Float] struct {
	*problem[T]
	multiplier[T]
	block []query[T]
	// scaled holds the block's queries.
	scaled, scores matrix[T]
	keyBlock       operand[T]
	valueBlock     operand[T]
	row            []T
	kept           [keyBlock]byte
	// scratch is what no matrix has yet, and needed counts what those have.
	scratch []T
	needed  int
}

// take returns a matrix of the scratch. Without scratch it only counts.
func (w *worker[T]) take(height, width int) matrix[T] {
	m := matrix[T]{down: rows.Padded(width), across: 1}
	if m.down%128 == 0 {
		m.down += 16 // or its rows would compete for a few sets of the cache
	}
	if w.needed += height * m.down; w.scratch != nil {
		m.data, w.scratch = w.scratch[:height*m.down:height*m.down], w.scratch[height*m.down:]
	}
	return m
}

func (w *worker[T]) depth() int { return min(w.keys, keyBlock) }

func (p *problem[T]) newWorker(scratch []T) *worker[T] {
	w := &worker[T]{problem: p, scratch: scratch}
	if scratch != nil {
		w.block = make([]query[T], p.height)
	}
	widest := max(p.width, p.valueWidth)
	w.scaled, w.scores = w.take(p.height, p.width), w.take(min(p.strip, p.height), w.depth())
	w.keyBlock = operand[T]{copied: w.take(w.depth(), p.width), turned: w.take(p.width, w.depth())}
	w.valueBlock.copied, w.row = w.take(w.depth(), p.valueWidth), w.take(1, max(w.depth(), widest, 2)).data
	if !hasTiles[T]() {
		w.spare = w.take(max(p.strip, w.depth()), widest).data
	}
	return w
}

// eachQuery visits the block of a unit's queries that begins with first, with their heads' starts in the inputs.
func (w *worker[T]) eachQuery(unit, first int, visit func(i, position int, starts *[inGradients + 1]int)) {
	var starts [inGradients + 1]int
	head, position := unit*w.group+first/w.queries, first%w.queries
	for i := range w.block {
		if i == 0 || position == 0 {
			for input := range w.c.In {
				starts[input] = w.start(input, head)
			}
		}
		visit(i, position, &starts)
		if position++; position == w.queries {
			head, position = head+1, 0
		}
	}
}

// open prepares that block, and returns how many keys it sees.
func (w *worker[T]) open(unit, first int) (end int) {
	w.block = w.block[:min(w.height, w.group*w.queries-first)]
	seeds, lastMask, solid, seen := tensor.Data[uint64](w.c.Args[inSeeds]), -1, 0, 0
	seedsDown, _ := stepsOf(w.c.In[inSeeds].Shape)
	w.eachQuery(unit, first, func(i, position int, starts *[inGradients + 1]int) {
		if at := starts[inQueries] + position*w.width; w.scaled.down != w.width {
			w.prepare(w.scaled.row(i, w.width), at)
		} else if i == 0 || position == 0 {
			w.prepare(w.scaled.row(i, min(len(w.block)-i, w.queries-position)*w.width), at)
		}
		q := query[T]{mask: starts[inMask] + position*w.maskDown, seed: seeds[starts[inSeeds]+position*seedsDown], shift: T(math.Inf(-1))}
		if q.mask != lastMask {
			lastMask = q.mask
			solid, seen = w.seen(q.mask)
		}
		if q.solid, q.end = solid, seen; w.causal {
			q.end = min(seen, position+1)
		}
		w.block[i], end = q, max(end, q.end)
	})
	return end
}

func (p *problem[T]) prepare(scaled []T, at int) {
	vec.Shift(scaled, p.in[inQueries].Read(at, len(scaled), scaled), 0, p.scale, 0)
}

// seen returns a query's solid and end by its row of the mask, so that padding and the unused part of a cache cost nothing.
func (p *problem[T]) seen(at int) (solid, end int) {
	switch {
	case p.mask == nil || p.keys == 0:
		return p.keys, p.keys
	case p.mask.DType() != tensor.Bool:
		return 0, p.keys
	}
	kept, n := p.mask.Bytes()[at:], p.keys
	if p.maskAcross == 0 {
		n *= int(min(kept[0], 1))
		return n, n
	}
	for n >= 8 && binary.LittleEndian.Uint64(kept[n-8:]) == 0 {
		n -= 8
	}
	for n > 0 && kept[n-1] == 0 {
		n--
	}
	if solid = bytes.IndexByte(kept[:n], 0); solid < 0 {
		solid = n
	}
	return solid, n
}

// load makes n rows of the keys or the values current, from row first of a unit on.
func (w *worker[T]) load(o *operand[T], input, unit, first, n, width int) {
	in, at := &w.in[input], w.start(input, unit*w.group)+first*width
	o.rows, o.height, o.width, o.isTurned = o.copied, n, width, false
	if o.copied.down == width || !in.Converts() && (width == rows.Padded(width) || !hasTiles[T]()) {
		o.rows = matrix[T]{in.Read(at, n*width, o.copied.data), width, 1}
		return
	}
	for i := range n {
		to := o.copied.row(i, width)
		copy(to, in.Read(at+i*width, width, to))
	}
}

// score computes a strip's scores against the current keys, which begin with first. It returns
// the strip, and how many of those keys it sees.
func (w *worker[T]) score(top, first int) (strip []query[T], n int) {
	strip = w.block[top:min(top+w.strip, len(w.block))]
	for i := range strip {
		n = max(n, min(strip[i].end-first, w.keyBlock.height))
	}
	if n > 0 {
		w.dots(w.scores, w.scaled.from(top), &w.keyBlock, len(strip), n)
	}
	return strip, n
}

// masked returns row i of the strip's n scores, up to the query's end and with its mask. It sets the rest to 0.
func (w *worker[T]) masked(q *query[T], i, first, n int) []T {
	scores, seen := w.scores.row(i, n), max(min(q.end-first, n), 0)
	if seen < n {
		clear(scores[seen:])
	}
	switch scores = scores[:seen]; {
	case first+seen <= q.solid || seen == 0:
	case w.mask.DType() == tensor.Bool:
		vec.Keep(scores, scores, w.mask.Bytes()[q.mask+first:], T(math.Inf(-1)))
	case w.maskAcross == 1:
		vec.Mix(scores, scores, 1, w.in[inMask].Read(q.mask+first, seen, w.row), 1, 0)
	default:
		vec.Shift(scores, scores, 0, 1, w.in[inMask].Read(q.mask, 1, w.row)[0])
	}
	return scores
}

// store sets a row of a result to a multiple of sums, which it may change. A multiple of 0 gives zeros, whatever the sums.
func store[T vec.Float](out *rows.Of[T], row int, sums []T, factor T) {
	at := row * len(sums)
	to := out.Target(at, len(sums), sums)
	if factor == 0 {
		clear(to)
	} else {
		vec.Shift(to, sums, 0, factor, 0)
	}
	out.Commit(at, to)
}

// allocate makes the call's results.
func allocate[T vec.Float](c *ops.Call) (results [3]rows.Of[T], err error) {
	for i := range c.Out {
		t, err := c.Alloc(i)
		if err != nil {
			return results, err
		}
		results[i] = rows.View[T](t)
	}
	return results, nil
}
