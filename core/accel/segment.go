package accel

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// maxLiteralBytes bounds the constants that are part of a program's text. Larger ones are arguments.
	maxLiteralBytes = 4 << 10
	// maxVariants bounds those of a program for each of its entries, and maxAlike those of one signature.
	maxVariants, maxAlike = 256, 64
)

// entry is a position in a block at which a compiled program starts.
type entry struct {
	block *block
	at    int
	// live lists the slots that are set by then and read later, and own all that the block may release after it.
	live, own []slot

	// variants is by signature, the latest first. The program's mutex guards it, and its slices never change.
	variants map[string][]*variant
	count    int
}

func (r *run) entry(b *block, at int) *entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	if b.entries[at] == nil {
		e := &entry{block: b, at: at}
		for v, last := range b.lastUse {
			made, own := b.made[v]
			if constant := r.constants[v]; last < at || own && made >= at || constant != nil && len(constant.Bytes()) <= maxLiteralBytes {
				continue
			}
			if e.live = append(e.live, v); own {
				e.own = append(e.own, v)
			}
		}
		slices.Sort(e.live)
		b.entries[at] = e
	}
	return b.entries[at]
}

// inputs holds, for each live slot of an entry, a tensor or the value of a variable, which is locked.
type inputs struct {
	places []**tensor.Tensor
	// handles is set for variables, and same gives the first input that is the same variable.
	handles []*tensor.Tensor
	same    []int
	host    hlo.Host
}

func appendType(key []byte, t *tensor.Tensor) []byte {
	if t == nil {
		return append(key, 0)
	}
	return appendShape(append(key, byte(t.DType())), t.Shape())
}

func appendShape(key []byte, shape tensor.Shape) []byte {
	key = append(key, byte(len(shape)))
	for _, size := range shape {
		key = binary.AppendVarint(key, int64(size))
	}
	return key
}

// signature tells apart the inputs that no variant serves both of.
func (in *inputs) signature() string {
	key := make([]byte, 0, 16*len(in.places))
	for i, place := range in.places {
		if in.handles[i] != nil {
			holds := ops.SpecOf(in.handles[i]).Holds
			key = appendShape(binary.AppendUvarint(append(key, 0xff, byte(holds.DType)), uint64(in.same[i])), holds.Shape)
		}
		key = appendType(key, *place)
	}
	return string(key)
}

// withInputs calls use with an entry's inputs.
func (r *run) withInputs(e *entry, use func(*inputs) error) error {
	in := &inputs{places: make([]**tensor.Tensor, len(e.live)), handles: make([]*tensor.Tensor, len(e.live)), same: make([]int, len(e.live))}
	in.host.Arg = func(i int) (*tensor.Tensor, error) { return r.onHost(*in.places[i]) }
	var resources []*tensor.Tensor
	for i, v := range e.live {
		if r.values[v] == nil {
			if err := r.loadConstant(v); err != nil {
				return err
			}
		}
		if in.places[i] = &r.values[v]; r.values[v].DType() == tensor.Resource {
			in.handles[i], resources = r.values[v], append(resources, r.values[v])
		}
	}
	if resources == nil {
		return use(in)
	}
	return variable.Exchange(resources, func(places []**tensor.Tensor) error {
		first := make(map[**tensor.Tensor]int, len(places))
		for i := range in.handles {
			if in.handles[i] != nil {
				if _, seen := first[places[0]]; !seen {
					first[places[0]] = i
				}
				in.places[i], in.same[i], places = places[0], first[places[0]], places[1:]
			}
		}
		return use(in)
	})
}

// loadConstant sets the slot of a large constant, which goes to the device once.
func (r *run) loadConstant(v slot) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.uploaded[v] == nil {
		t := r.constants[v].Retain()
		if err := r.move(&t); err != nil {
			t.Release()
			return err
		}
		r.uploaded[v] = tensor.Collected(t)
	}
	r.values[v] = r.uploaded[v].Retain()
	return nil
}

// choose returns the variant for the inputs. With a stale one, it makes another that has no step from limit on.
func (r *run) choose(e *entry, in *inputs, stale *variant, limit int) *variant {
	key := in.signature()
	r.mu.Lock()
	known := e.variants[key]
	r.mu.Unlock()
	for _, v := range known {
		if v != stale && v.guards.Hold(&in.host) {
			return v
		}
	}
	r.wait()
	v := r.lower(e, in, limit)
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.count++; e.variants == nil || e.count > maxVariants {
		e.variants, e.count = map[string][]*variant{}, 1
	}
	others := slices.DeleteFunc(slices.Clone(e.variants[key]), func(other *variant) bool { return other == stale })
	e.variants[key] = slices.Insert(others[:min(len(others), maxAlike-1)], 0, v)
	return v
}

// segment runs as many steps from an entry on as can be one program, and returns the position after them.
func (r *run) segment(e *entry) (end int, err error) {
	var stale *variant
	for limit := len(e.block.steps); ; {
		var v *variant
		var launched bool
		var outcome *tensor.Tensor
		err := r.withInputs(e, func(in *inputs) (err error) {
			v = r.choose(e, in, stale, limit)
			if v.end > e.at && (v.compiled == nil || v.compiled.ready() && v.compiled.err == nil && v.compiled.use()) {
				launched = true
				outcome, err = r.launch(e, v, in)
			}
			return err
		})
		if err == nil && outcome != nil {
			err = r.readOutcome(v, outcome)
		}
		switch {
		case errors.Is(err, hlo.ErrOutOfTurns):
			stale, limit = v, v.hasLoop
		case err != nil:
			return 0, err
		case launched || v.end == e.at:
			return v.end, nil
		case !v.compiled.ready():
			if err := r.awaitCompile(v.compiled); err != nil {
				return 0, err
			}
		case status.CodeOf(v.compiled.err) == status.ResourceExhausted:
			v.compiled.drop()
			r.forget(e)
			return 0, v.compiled.err
		case v.compiled.err != nil: // halving finds the step that the compiler refuses
			stale, limit = v, (e.at+v.end)/2
		case v.compiled.use(): // it has only just become ready
			v.compiled.release()
		default: // it has been dropped
			stale, limit = v, v.end
		}
	}
}

func (r *run) forget(e *entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e.variants = nil
}

func (r *run) awaitCompile(p *compiled) error {
	r.wait()
	defer r.span(profile.Series{Kind: profile.Compile, Name: r.label, Device: r.name, Function: r.function, Site: r.site})()
	select {
	case <-p.done:
		return nil
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}

// readOutcome takes over a program's last output, and waits for it.
func (r *run) readOutcome(v *variant, outcome *tensor.Tensor) error {
	defer outcome.Release()
	t, err := r.onHost(outcome)
	if err != nil {
		return err
	}
	defer t.Release()
	return v.Outcome(tensor.Data[int64](t))
}
