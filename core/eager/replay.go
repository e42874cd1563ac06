package eager

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
)

// replay issues what a demand asks for, in the program's order, and releases each value after its last use. So it
// needs the memory that the program did, and the workers pace it as they do other work. It waits for no room in their
// queues, which may be full of work that waits for it.
//
// It never writes to the program's variables: a recipe gets new ones, which start with its inputs' versions.
type replay struct {
	history   *history
	ctx       *Context
	hosts     *hosts
	cancelled *status.Error // the history's when the repair began
	probes    map[*version][]*Handle

	// committed is the demand, whose sources and recipes the replay owns.
	committed *demand
	functions map[*MeshFunction]*MeshFunction
	moves     []move
	// issued has the jobs' outputs, unowned, if any job must run alone.
	issued  []*Handle
	careful bool
}

// move is a piece whose old value is among its version's copies until the new one exists.
type move struct {
	version  *version
	position int
	value    *Handle // not owned
}

func releasePresent(handles []*Handle) {
	for i, h := range handles {
		if h != nil {
			h.Release()
			handles[i] = nil
		}
	}
}

// commit takes hold of what a demand names, under the locks that it was made with.
func (p *replay) commit(d *demand) {
	p.committed = d
	for _, w := range d.wants {
		w.pieces = make([]*Handle, len(w.sources))
		for _, source := range w.sources {
			if source != nil {
				source.Retain()
			}
		}
	}
	for _, j := range d.jobs {
		j.recipe.owners++
		p.careful = p.careful || j.alone
	}
}

func (p *replay) release() {
	for _, values := range p.probes {
		ReleaseAll(values)
	}
	for _, f := range p.functions {
		f.Release()
	}
	if p.committed == nil {
		return
	}
	for _, w := range p.committed.wants {
		releasePresent(w.sources)
		releasePresent(w.pieces)
	}
	h := p.history
	if len(p.moves) > 0 {
		h.chore(func() { h.completeMoves(p.moves) })
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, j := range p.committed.jobs {
		h.releaseRecipeLocked(j.recipe)
	}
}

// stopped says why the repair must not go on, or is nil.
func (p *replay) stopped() error {
	if cancelled := p.history.cancelled.Load(); cancelled != p.cancelled {
		return cancelled
	}
	return p.history.cluster.Err()
}

func (p *replay) run() error {
	for _, w := range p.committed.targets {
		if w.job == nil {
			if err := p.provide(w); err != nil {
				return err
			}
		}
	}
	for _, j := range slices.Backward(p.committed.jobs) {
		if err := p.stopped(); err != nil {
			return err
		}
		if j.alone {
			if err := p.awaitIssued(); err != nil {
				return err
			}
		}
		if err := p.redo(j); err != nil {
			return err
		}
		if j.alone {
			if err := p.awaitIssued(); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitIssued waits for the jobs so far. It fails if a loss has failed one.
func (p *replay) awaitIssued() error {
	issued := p.issued
	p.issued = nil
	for _, value := range issued {
		_ = value.settle(p.ctx.waitToTheEnd)
	}
	return firstError(issued, lossOf)
}

func (p *replay) redo(j *job) error {
	r, t := j.recipe, j.recipe.trial
	g := &group{op: r.group.op, gathers: r.group.gathers, history: p.history, losses: p.history.roster.losses.Load()}
	g.again = t.latest.again || t.latest.interruption.Load() == nil
	caller := Caller{Site: r.site, group: g}
	inputs := make([][]*Handle, len(r.inputs))
	for i := range inputs {
		var err error
		if inputs[i], err = p.take(j, i, caller); err != nil {
			releasePresent(slices.Concat(inputs...))
			return err
		}
	}
	outputs, err := r.method.redo(p, j, caller, inputs)
	if err != nil {
		return err
	}
	t.latest = g
	for k, pieces := range outputs {
		for position := range marked(j.outputs[k]) {
			if p.careful {
				p.issued = append(p.issued, pieces[position])
			}
			p.committed.wants[r.outputs[k]].pieces[position], pieces[position] = pieces[position], nil
		}
		releasePresent(pieces)
	}
	for k, v := range r.outputs {
		if j.outputs[k] != nil {
			if err := p.provide(p.committed.wants[v]); err != nil {
				return err
			}
		}
	}
	return nil
}

// take returns the owned pieces that a job needs of an input, even after an error.
func (p *replay) take(j *job, input int, caller Caller) (pieces []*Handle, err error) {
	in, mask := j.recipe.inputs[input], j.inputs[input]
	pieces = make([]*Handle, len(mask))
	switch w := p.committed.wants[in.version]; {
	case !slices.Contains(mask, true):
	case in.plain != nil && in.plain.keptValue:
		pieces[0] = p.ctx.Local(in.plain.value().Retain()) // so that its mirrors go with it
	case in.plain != nil:
		pieces[0] = in.plain.Retain()
	case w != nil:
		if err := p.provide(w); err != nil {
			return pieces, err
		}
		for position := range marked(mask) {
			pieces[position] = w.pieces[position].Retain()
		}
		if w.uses--; w.uses == 0 {
			releasePresent(w.pieces)
		}
	}
	use := j.recipe.method.about().variable(input)
	if use == nil {
		return pieces, nil
	}
	for position := range marked(mask) {
		value := pieces[position]
		if use.pieces == nil {
			pieces[position], err = p.ctx.newVariable(caller, value.spec, value.device, value)
		} else {
			pieces[position], err = p.ctx.newVariable(caller, *use.pieces[position].Holds, p.hosts.of(use.device.members[position]), value)
		}
		if releasePresent([]*Handle{value}); err != nil {
			break
		}
	}
	return pieces, err
}

// appendWritten appends to a job's results the wanted pieces of the variables that it has written. After an error it releases all.
func (p *replay) appendWritten(outputs [][]*Handle, j *job, caller Caller, variable func(input int) []*Handle) ([][]*Handle, error) {
	for _, input := range j.recipe.method.about().written {
		mask := j.outputs[len(outputs)]
		values := make([]*Handle, len(mask))
		outputs = append(outputs, values)
		for position := range marked(mask) {
			var err error
			if values[position], err = p.ctx.read(caller, variable(input)[position]); err != nil {
				releasePresent(slices.Concat(outputs...))
				return nil, err
			}
		}
	}
	return outputs, nil
}

// standInFor returns a twin of a function, which the program may have released, for the length of the replay.
func (p *replay) standInFor(f *MeshFunction) *MeshFunction {
	if p.functions == nil {
		p.functions = map[*MeshFunction]*MeshFunction{}
	}
	if p.functions[f] == nil {
		p.functions[f] = p.ctx.OnMesh(f.function, f.cluster, f.options)
	}
	return p.functions[f]
}

// provide brings a want's sources to their hosts, once its job is issued, and repairs its live value.
func (p *replay) provide(w *want) (err error) {
	if w.provided {
		return nil
	}
	w.provided = true
	caller := Caller{group: &group{op: remote.CopyName, history: p.history, again: true}}
	if w.live != nil && w.live.isVariable() {
		caller.group.variables = []*sharded{w.live}
	}
	for position, source := range w.sources {
		if source != nil {
			if w.pieces[position], err = p.ctx.copy(caller, source, p.hosts.of(w.version.mesh.members[position])); err != nil {
				return err
			}
		}
	}
	if releasePresent(w.sources); w.live != nil {
		err = p.install(w, caller)
	}
	if w.uses == 0 {
		releasePresent(w.pieces)
	}
	return err
}

// install puts the new pieces in place of the damaged ones, unless the program has dropped or changed their owner meanwhile.
func (p *replay) install(w *want, caller Caller) (err error) {
	h, s, v := p.history, w.live, w.version
	fresh, whole := make([]*Handle, len(w.pieces)), true
	defer releasePresent(fresh)
	for position := range marked(w.replace) {
		switch value := w.pieces[position]; {
		case value == nil:
			whole = false
		case s.isVariable():
			if fresh[position], err = p.ctx.newVariable(caller, *s.layout.Load().Leaves()[position].Holds, value.device, value); err != nil {
				return err
			}
		default:
			fresh[position] = value.Retain()
		}
	}
	h.inOrder(func() {
		if s.version != v {
			return
		}
		old := p.valuesOf(v)
		s.pieces = slices.Clone(s.pieces)
		for position, piece := range fresh {
			if piece == nil {
				continue
			}
			p.noteRedoneLocked(w, position, old[position])
			s.pieces[position], fresh[position] = piece, s.pieces[position]
		}
		if s.polled.CompareAndSwap(polledInVain, notPolled); whole {
			s.suspect.Store(false)
		}
		// The next checkpoint should spare a second loss all this work.
		v.burden.work += float32(len(p.committed.jobs)) * recipeWork
	})
	return nil
}

// noteRedoneLocked sees to it that nothing is lost if the new value of a finished piece should fail.
func (p *replay) noteRedoneLocked(w *want, position int, old *Handle) {
	s, v := w.live, w.version
	if s.voidLocked(position) { // this attempt's outcome counts in place of that
		p.ctx.Seen(s.redone[position].failure())
	}
	if s.isVariable() || old.failure() == nil || s.redone != nil && s.redone[position] != nil {
		if s.redone == nil {
			s.redone = make([]*Handle, len(s.pieces))
		}
		s.redone[position] = w.pieces[position]
	}
	if old.Err() == nil && !v.anchored() {
		p.history.addCopyLocked(v, position, old.Retain())
	}
	if v.copies != nil && !v.anchored() {
		p.moves = append(p.moves, move{v, position, w.pieces[position]})
	}
}

// completeMoves drops the old values of pieces as the new ones succeed.
func (h *history) completeMoves(moves []move) {
	for _, m := range moves {
		if <-m.value.Done(); m.value.failure() == nil {
			h.mu.Lock()
			if m.version.copies != nil && !m.version.anchored() {
				h.dropCopiesLocked(m.version, func(c pieceCopy) bool { return c.position == m.position })
			}
			h.mu.Unlock()
		}
	}
}
