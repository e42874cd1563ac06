package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
)

// write is what an update does to one device's piece: op(piece, args...), or nothing if op is nil.
type write struct {
	at   Place
	op   *ops.Op
	args []*Array
}

// writes plans op(target, args...) as a last op on each piece of target.
func (p Place) writes(op *ops.Op, target *Array, args []*Array) []write {
	updated := p.Like(p.Update(op, append([]*Array{target}, args...)...), target).leaves()
	writes := make([]write, len(updated))
	for i, piece := range target.leaves() {
		writes[i].at = piece.at
		made := p.values[updated[i].id].step
		switch {
		case updated[i].id == piece.id:
		case made >= 0 && p.steps[made].Op != nil && len(p.steps[made].Out) == 1 && slices.Index(p.steps[made].In, piece.id) == 0:
			writes[i].op = p.steps[made].Op
			for _, id := range p.steps[made].In[1:] {
				writes[i].args = append(writes[i].args, p.values[id].array)
			}
		default:
			writes[i].op, writes[i].args = p.Bind("TwAssign", nil), []*Array{updated[i]}
		}
	}
	if target.layout().SplitAnywhere() {
		p.together(writes, args)
	}
	return writes
}

// together makes every write fail if any of their arguments, or of the others, does.
// So an array is never left with only some of its pieces changed.
func (p Place) together(writes []write, others []*Array) {
	uncertain := func(x *Array) bool { return !p.values[x.id].certain }
	var news []*Array
	for _, w := range writes {
		doubts := slices.Clone(w.args)
		for _, x := range others {
			doubts = append(doubts, slices.DeleteFunc(x.leaves(), func(piece *Array) bool { return !piece.at.same(w.at) })...)
		}
		if slices.ContainsFunc(doubts, uncertain) {
			news = append(news, w.at.Op(ops.AfterOp, append([]*Array{p.Ints()}, doubts...)...))
		}
	}
	if len(news) == 0 || len(writes) == 1 {
		return
	}
	all := writes[0].at.Op(ops.AfterOp, news...)
	for i, w := range writes {
		if last := len(w.args) - 1; last >= 0 {
			w.args[last] = w.at.Op(ops.AfterOp, w.args[last], all)
		} else {
			writes[i].op, writes[i].args = p.Bind(ops.AfterOp, nil), []*Array{w.at.Bring(all)}
		}
	}
}

func (pl *planner) finishInPlace(target *Array, writes []write) {
	var kept []int
	for i, piece := range target.leaves() {
		args := ids(writes[i].args)
		pl.plan.Writes = append(pl.plan.Writes, Step{Op: writes[i].op, Device: piece.at.devices[0], In: append([]int{piece.id}, args...)})
		kept = append(kept, args...)
	}
	pl.plan.Results = []Result{{Layout: target.layout()}}
	pl.prune(kept)
}
