package conv

// loop takes count steps.
type loop struct{ count, step int }

// walk numbers offsets by nested loops, the outermost first.
type walk [4]loop

// walkOf returns an outer loop around three over space. It joins loops that continue each other.
func walkOf(outer loop, counts, steps triple) walk {
	w := walk{once, once, once, {1, 1}}
	inner := len(w) - 1
	for _, l := range [...]loop{{counts[2], steps[2]}, {counts[1], steps[1]}, {counts[0], steps[0]}, outer} {
		switch last := &w[inner]; {
		case l.count == 1:
		case last.count == 1:
			*last = l
		case l.step == last.count*last.step:
			last.count *= l.count
		default:
			inner--
			w[inner] = l
		}
	}
	return w
}

// dense is the walk of an outer loop around n adjacent elements. Its step is 1, even if n is.
func dense(outer loop, n int) walk { return walk{once, once, outer, {n, 1}} }

var once = loop{1, 0}

func (w *walk) size() int { return w[0].count * w[1].count * w[2].count * w[3].count }

// step is the distance within a run.
func (w *walk) step() int { return w[3].step }

// reach returns the least and the greatest offset.
func (w *walk) reach() (low, high int) {
	for _, l := range w {
		far := (l.count - 1) * l.step
		low, high = low+min(far, 0), high+max(far, 0)
	}
	return low, high
}

// run is a stretch of the innermost loop: count offsets, of which the first is number at of those asked for.
type run struct{ offset, at, count int }

// runs appends those that make up n offsets from the first on.
func (w *walk) runs(runs []run, first, n int) []run {
	if n == 0 {
		return runs
	}
	var index [len(w)]int
	for i := len(w) - 1; i >= 0; i-- {
		index[i], first = first%w[i].count, first/w[i].count
	}
	for at := 0; at < n; {
		count := min(w[3].count-index[3], n-at)
		runs = append(runs, run{index[0]*w[0].step + index[1]*w[1].step + index[2]*w[2].step + index[3]*w[3].step, at, count})
		at, index[3] = at+count, 0
		for i := 2; i >= 0; i-- {
			if index[i]++; index[i] < w[i].count {
				break
			}
			index[i] = 0
		}
	}
	return runs
}

// list fills offsets with those from the first on. It uses runs as scratch.
func (w *walk) list(offsets []int, first int, runs *[]run) {
	*runs = w.runs((*runs)[:0], first, len(offsets))
	step := w.step()
	for _, r := range *runs {
		offset := r.offset
		for i := range offsets[r.at:][:r.count] {
			offsets[r.at+i], offset = offset, offset+step
		}
	}
}
