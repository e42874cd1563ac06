package eager

import (
	"container/heap"
	"iter"
	"slices"
	"strings"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
)

// maxVictims is how many workers an op may kill. Before the last it runs alone, so that no other is blamed.
const maxVictims = 3

// demand is what a repair has to do: for each piece that is needed, a copy that survives or the job that makes it.
// It is worked out under meshOrder and the history's mutex, and owns nothing.
type demand struct {
	*replay
	// strict leaves out the copies on workers that others cannot reach.
	strict  bool
	targets []*want
	wants   map[*version]*want
	// jobs has the latest first.
	jobs    []*job
	known   map[*recipe]*job
	queue   jobQueue
	failure error
	// variable says that the targets are variables.
	variable bool
}

// want is the pieces of a version that are needed.
type want struct {
	version *version
	// live is the version's, and replace marks the pieces of it that are damaged.
	live    *sharded
	replace []bool
	// sources has the value that serves for a piece, and missing marks those that job has to make.
	sources []*Handle
	missing []bool
	job     *job
	twins   []int
	doomed  bool

	// The rest is for the replay. uses counts the jobs that have yet to take the pieces.
	pieces   []*Handle
	uses     int
	provided bool
}

// job is a recipe, with masks of the pieces that are wanted of its outputs, and needed of its inputs.
type job struct {
	recipe          *recipe
	outputs, inputs [][]bool
	steps           []bool // for a plan
	alone, doomed   bool
}

type jobQueue []*job

func (q jobQueue) Len() int           { return len(q) }
func (q jobQueue) Less(i, j int) bool { return q[i].recipe.serial > q[j].recipe.serial }
func (q jobQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *jobQueue) Push(j any)        { *q = append(*q, j.(*job)) }

func (q *jobQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

// marked yields the places that a mask has set.
func marked(mask []bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, set := range mask {
			if set && !yield(i) {
				return
			}
		}
	}
}

// demandFor goes back from the damaged pieces of some live values. A recipe comes up after all that take its outputs.
func (p *replay) demandFor(values []*sharded, strict bool) *demand {
	d := &demand{replay: p, strict: strict, wants: map[*version]*want{}, known: map[*recipe]*job{}}
	d.variable = !slices.ContainsFunc(values, func(s *sharded) bool { return !s.isVariable() })
	for _, s := range values {
		if s.version == nil {
			continue
		}
		w := d.wantOf(s.version)
		d.targets = append(d.targets, w)
		for position := range marked(w.replace) {
			d.need(w, position)
		}
	}
	for len(d.queue) > 0 {
		j := heap.Pop(&d.queue).(*job)
		if d.jobs = append(d.jobs, j); d.admit(j) {
			d.expand(j)
		}
	}
	return d
}

// valuesOf returns the pieces of a live array's version, the probes of a variable's, or nil. The replay owns the probes.
func (p *replay) valuesOf(v *version) []*Handle {
	if v.live != nil && !v.live.isVariable() {
		return v.live.pieces
	}
	if v.live != nil && p.probes[v] == nil {
		p.probes[v] = status.Must(p.history.probeLocked(v.live))
	}
	return p.probes[v]
}

func (d *demand) wantOf(v *version) *want {
	if w := d.wants[v]; w != nil {
		return w
	}
	n := len(v.mesh.members)
	w := &want{version: v, live: v.live, sources: make([]*Handle, n), missing: make([]bool, n)}
	if d.wants[v] = w; v.live != nil {
		v.layout, w.replace = v.live.layoutOf(v.live.pieces), make([]bool, n)
		for i, value := range d.valuesOf(v) {
			w.replace[i] = lossOf(value) != nil || lossOf(v.live.pieces[i]) != nil || v.live.voidLocked(i) || value.device != d.hosts.of(v.mesh.members[i])
		}
	}
	return w
}

func (d *demand) need(w *want, position int) {
	v := w.version
	if w.sources[position] != nil || w.missing[position] {
		return
	}
	host := d.hosts.of(v.mesh.members[position])
	if d.history.roster.hostless.Load() && !host.inReach() {
		d.fail(&w.doomed, errNoHost)
		return
	}
	if w.sources[position] = d.survivor(w, position, host); w.sources[position] != nil {
		return
	}
	if w.missing[position] = true; v.recipe == nil {
		d.fail(&w.doomed, d.explain(gapReasons[v.gap]))
		return
	}
	if w.job = d.known[v.recipe]; w.job == nil {
		r := v.recipe
		w.job = &job{recipe: r, outputs: make([][]bool, len(r.outputs)), inputs: make([][]bool, len(r.inputs))}
		d.known[r] = w.job
		heap.Push(&d.queue, w.job)
	}
	w.job.outputs[slices.Index(v.recipe.outputs, v)] = w.missing
}

// survivor returns the best value that has the elements of a piece, or nil.
func (d *demand) survivor(w *want, position int, host *Device) (best *Handle) {
	v, values := w.version, d.valuesOf(w.version)
	if values == nil && v.copies == nil {
		return nil
	}
	if w.twins == nil {
		w.twins = v.layout.Twins()
	}
	least := 0
	consider := func(at int, value *Handle) {
		if w.twins[at] != w.twins[position] || lossOf(value) != nil || d.strict && d.history.shuns(value.device) {
			return
		}
		cost := 0
		switch {
		case hasBroken(value):
			cost = 4
		case value.device != host:
			cost = 2
		}
		if !value.IsDone() {
			cost++
		}
		if best == nil || cost < least {
			best, least = value, cost
		}
	}
	for at, value := range values {
		if v.live == nil || !v.live.voidLocked(at) {
			consider(at, value)
		}
	}
	if v.copies != nil {
		for _, c := range v.copies.held {
			if !hasBroken(c.value) {
				consider(c.position, c.value)
			}
		}
	}
	return best
}

// admit reports whether a job may run again.
func (d *demand) admit(j *job) bool {
	r := j.recipe
	if r.trial == nil {
		r.trial = &trial{latest: &r.group}
	}
	t := r.trial
	if err := t.latest.broke.Load(); err != nil { // it might succeed now, but the program has gone on without it
		d.fail(&j.doomed, err)
		return false
	}
	if stop := t.latest.interruption.Load(); stop == nil {
		t.victims = nil
	} else if stop.victim != nil && !slices.Contains(t.victims, stop.victim) {
		t.victims = append(t.victims, stop.victim)
	}
	t.victims = slices.DeleteFunc(t.victims, func(s remote.Watched) bool { return s.Down() == nil }) // it was only out of reach
	if j.alone = len(t.victims) == maxVictims-1; len(t.victims) < maxVictims {
		return true
	}
	err := status.Errorf(status.Unavailable, "it has killed three workers (%s), and is not tried again; look for the cause in their logs, "+
		"and give them more memory, or a memory limit, if they ran out of it", strings.Join(lists.Map(t.victims, remote.Watched.Task), ", "))
	name := r.group.op
	if call, ok := r.method.(*callMethod); ok {
		name = call.function.function.Name
	}
	d.fail(&j.doomed, d.history.own(status.At(err, name, "", r.site)))
	return false
}

func (d *demand) expand(j *job) {
	j.recipe.method.needs(j)
	for i, in := range j.recipe.inputs {
		switch {
		case !slices.Contains(j.inputs[i], true):
		case in.version != nil:
			w := d.wantOf(in.version)
			w.uses++
			for position := range marked(j.inputs[i]) {
				d.need(w, position)
			}
		case in.plain != nil && lossOf(in.plain) != nil:
			d.fail(&j.doomed, d.explain("it comes from a tensor or variable on "+in.plain.device.text+" alone, which has failed too; one on the mesh would have survived"))
		}
	}
}

func (d *demand) fail(doomed *bool, err error) {
	if *doomed = true; d.failure == nil {
		d.failure = err
	}
}

// explain returns the error for a piece that cannot be made again.
func (d *demand) explain(reason string) error {
	cause := errUnsettled
	if latest := d.history.roster.latestLoss(); latest.err != nil {
		cause = latest.err
	} else if len(d.targets) > 0 {
		cause = status.Errorf(status.Unavailable, "two workers could not reach each other")
	}
	e := status.Convert(cause)
	what, _, _ := strings.Cut(e.Msg, ";")
	if d.variable {
		return d.history.own(status.Errorf(status.Unavailable, "%s. A variable has no surviving replica with all its writes, and cannot be restored: %s. "+
			"Assign it a value, as from a checkpoint", what, reason))
	}
	return d.history.own(status.Errorf(status.Unavailable, "%s. A shard that is needed cannot be restored: %s", what, reason))
}

// viable returns those of the values that depend on nothing that failed the demand.
func (d *demand) viable(values []*sharded) []*sharded {
	doomed := func(w *want) bool { return w != nil && (w.doomed || w.job != nil && w.job.doomed) }
	for _, j := range slices.Backward(d.jobs) {
		for i, in := range j.recipe.inputs {
			if w := d.wants[in.version]; doomed(w) && !j.doomed {
				for position := range marked(j.inputs[i]) {
					j.doomed = j.doomed || w.sources[position] == nil
				}
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(values), func(s *sharded) bool { return doomed(d.wants[s.version]) })
}
