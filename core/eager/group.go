package eager

import (
	"sync/atomic"

	"github.com/docker/go-units"

	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
)

// group is the steps of one op or call on a mesh. The user sees their failures as one, of that op.
type group struct {
	op      string // empty for a call, whose errors name the op in it
	gathers int
	failure atomic.Pointer[status.Error]

	// history, if set, hears of the failures. It makes a loss good, so that is no error to log, unless the group is exposed.
	history   *history
	variables []*sharded
	// interruption is set once a loss has failed a step, and broke once anything else has.
	interruption atomic.Pointer[interruption]
	broke        atomic.Pointer[status.Error]
	// losses is the history's count when the work was issued.
	losses uint32
	// exposed says that the work has a result or an effect on no mesh.
	exposed bool
	// again says that the work has succeeded before.
	again bool
	// aside says that the program did not ask for the work, so that dropping its input may still cancel that.
	aside bool
}

// interruption has the session that was lost while the work was unfinished, if one was.
type interruption struct{ victim remote.Watched }

// absorbedOrigin is that of a loss which a repair can make good.
const absorbedOrigin = ^uint64(0) - 1

// isLoss reports whether an error comes from a worker that died or is out of reach.
func isLoss(err error) bool { return status.CodeOf(err) == status.Unavailable }

func withOrigin(err error, origin uint64) error {
	e := *status.Convert(err)
	e.Origin = origin
	return &e
}

// fail returns the group's error, which is made from the first that it is given.
func (g *group) fail(err error) error {
	e := *status.Convert(err)
	if g.op != "" {
		e.Op = g.op
	}
	if g.gathers > 0 && e.Code == status.ResourceExhausted {
		e.Msg = "it cannot run on the shards, and needs all " + units.BytesSize(float64(g.gathers)) + " of its inputs on one worker: " + e.Msg
	}
	if g.again {
		e.Msg = "cannot restore a shard of a lost worker: " + e.Msg
	}
	g.failure.CompareAndSwap(nil, &e)
	return g.failure.Load()
}

// absorbs tells the history that a step has failed, before its outputs do, and reports whether the user need not hear of it.
func (g *group) absorbs(err error) bool {
	h := g.history
	if !isLoss(err) {
		if g.again {
			h.epoch.Add(1) // so that the next use tries once more
		} else {
			g.broke.CompareAndSwap(nil, status.Convert(err))
		}
		return false
	}
	if known := g.interruption.Load(); known == nil || known.victim == nil {
		g.interruption.Store(&interruption{h.victimSince(g.losses)})
	}
	for _, v := range g.variables {
		v.suspect.Store(true)
	}
	h.failures.Add(1)
	h.epoch.Add(1)
	return !g.exposed
}
