package eager

import (
	"encoding/binary"
	"sync"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/shard"
)

// maxPlanSteps bounds the cache of plans, which is emptied when it is full.
const maxPlanSteps = 1 << 17

// plan is a shard.Plan that is ready to issue.
type plan struct {
	*shard.Plan
	constants []constant
	layouts   []*keyedLayout // by result
	// lastUses has for each value the last step that needs it, or nil for a result.
	lastUses []*shard.Step
	// starts has the first value of each input, and then the number of those values.
	starts []int
	traits
}

type constant struct {
	value  int
	handle *Handle
}

type planKey struct {
	op     *ops.Op
	inputs string
}

type planCache struct {
	mu    sync.Mutex
	plans map[planKey]*plan
	steps int
}

func (h *Handle) asPlanInput() shard.Input {
	if h.sharded != nil {
		return shard.Input{Mesh: h.device.mesh, Layout: h.sharded.current().Layout}
	}
	return shard.Input{Spec: h.Spec(), Ready: h.value() != nil}
}

// appendPlanKey also reports whether the key tells all that a plan may know of h.
func (h *Handle) appendPlanKey(key []byte) ([]byte, bool) {
	if h.sharded != nil {
		own := h.sharded.current().key
		return append(binary.AppendUvarint(key, uint64(h.device.ID)+2), own...), own != nil
	}
	ready := byte(0)
	if h.value() != nil {
		ready = 1
	}
	return shard.AppendSpecKey(append(key, ready), h.Spec()), true
}

// appendPlanKey appends all but the op that a plan depends on, and reports whether it could.
func appendPlanKey(key []byte, inputs []*Handle, where *Device, inPlace bool) (_ []byte, whole bool) {
	target := uint64(where.ID) << 1
	if inPlace {
		target |= 1
	}
	key, whole = binary.AppendUvarint(key, target), true
	for _, h := range inputs {
		var told bool
		key, told = h.appendPlanKey(key)
		whole = whole && told
	}
	return key, whole
}

// planFor returns the plan of an op on a device, whose inputs' shapes are known unless they have failed.
func (c *Context) planFor(op *ops.Op, inputs []*Handle, where *Device, inPlace bool) (*plan, error) {
	key, whole := appendPlanKey(make([]byte, 0, 256), inputs, where, inPlace)
	cache := &c.plans
	cache.mu.Lock()
	p := cache.plans[planKey{op, string(key)}]
	cache.mu.Unlock()
	if p != nil && whole {
		return p, nil
	}

	request := shard.Request{Op: op, Inputs: lists.Map(inputs, (*Handle).asPlanInput), Mesh: where.asMesh(), InPlace: inPlace}
	made, err := shard.Make(request)
	if err != nil {
		return nil, err
	}
	p = &plan{Plan: made, layouts: lists.Map(made.Results, func(r shard.Result) *keyedLayout { return keyed(r.Layout) })}
	for value, t := range made.Constants {
		p.constants = append(p.constants, constant{value, c.Local(t)})
	}
	p.lastUses, p.starts = lastUses(made), []int{0}
	for i, h := range inputs {
		p.starts = append(p.starts, p.starts[i]+h.width())
	}
	p.traits = p.traitsOf(op, inputs)
	// An input that became ready meanwhile may have told the plan more than it told the key.
	if again, _ := appendPlanKey(nil, inputs, where, inPlace); whole && string(again) == string(key) {
		cache.add(planKey{op, string(key)}, p)
	}
	return p, nil
}

func lastUses(p *shard.Plan) []*shard.Step {
	last := make([]*shard.Step, p.Values)
	for i, s := range p.Steps {
		for _, value := range s.In {
			last[value] = &p.Steps[i]
		}
	}
	for _, result := range p.Results {
		for _, value := range result.Values {
			last[value] = nil
		}
	}
	return last
}

func (cache *planCache) add(key planKey, p *plan) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	size := len(p.Steps) + len(p.Writes) + 8
	if cache.steps += size; cache.plans == nil || cache.steps > maxPlanSteps {
		cache.plans, cache.steps = map[planKey]*plan{}, size
	}
	cache.plans[key] = p
}
