package eager

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// maxKept bounds the plain tensors that one recipe keeps, such as a batch from NumPy.
	maxKept = 64 << 20
	// leastCounted is the size from which those count towards a checkpoint.
	leastCounted = 1 << 10
)

// traits is what recording needs to know of a method.
type traits struct {
	// work estimates the cost, in bytes read and written.
	work float32
	gap  gap
	// variables describes the inputs that are variables, and is nil if none is.
	variables []*variableUse
	// written lists those of them that are on a mesh with a history, and that are changed.
	written []int
	// ignored, unless nil, marks the inputs whose values do not matter.
	ignored []bool
}

// variableUse says where a variable is, and what each of its pieces holds.
type variableUse struct {
	device *Device
	pieces []ops.Spec
}

func (t *traits) about() *traits { return t }

func (t *traits) ignores(input int) bool { return t.ignored != nil && t.ignored[input] }

func (t *traits) variable(input int) *variableUse {
	if t.variables == nil {
		return nil
	}
	return t.variables[input]
}

// useVariable notes that an input, of so many, is a variable. layout is nil for a plain one.
func (t *traits) useVariable(input, of int, on *Device, layout *keyedLayout, written bool) {
	if t.variables == nil {
		t.variables = make([]*variableUse, of)
	}
	if t.variables[input] = (&variableUse{device: on}); layout != nil {
		t.variables[input].pieces = layout.Leaves()
	}
	if written && on.history != nil {
		t.written = append(t.written, input)
	}
}

func (t *traits) ignore(input, of int) {
	if t.ignored == nil {
		t.ignored = make([]bool, of)
	}
	t.ignored[input] = true
}

func (t *traits) writtenAmong(inputs []*Handle) (written []*sharded) {
	for _, i := range t.written {
		written = append(written, inputs[i].sharded)
	}
	return written
}

// newRecipe returns one that has the plain inputs but for variables. begin must follow.
func (h *history) newRecipe(name string, site int64, m method, inputs []*Handle) *recipe {
	about := m.about()
	r := &recipe{method: m, site: site, owners: 1, gap: about.gap}
	r.group.op, r.group.history, r.group.losses = name, h, h.roster.losses.Load()
	if r.inputs = r.inputSpace[:min(len(inputs), len(r.inputSpace))]; len(inputs) > len(r.inputSpace) {
		r.inputs = make([]ingredient, len(inputs))
	}
	plain := 0
	for i, in := range inputs {
		switch isVariable := in.DType() == tensor.Resource; {
		case in.tracked():
			if isVariable {
				r.group.variables = append(r.group.variables, in.sharded)
			}
		case about.ignores(i):
		case in.sharded != nil:
			r.gap = gapOnce
		case isVariable:
			plain += in.spec.Holds.Bytes()
		default:
			plain += in.Spec().Bytes()
		}
	}
	if plain > maxKept && r.gap == 0 {
		r.gap = gapUpload
	}
	for i, in := range inputs {
		if r.gap == 0 && in.sharded == nil && in.DType() != tensor.Resource && !about.ignores(i) {
			if r.inputs[i].plain = h.cluster.ctx.keepPlain(in); r.inputs[i].plain == nil {
				r.gap = gapUpload
			}
		}
	}
	return r
}

// keepPlain returns an owned handle to a plain tensor's present elements, or nil if there is no memory for them.
func (c *Context) keepPlain(h *Handle) *Handle {
	value := h.value()
	switch {
	case value == nil || h.Tiny():
		return h.Retain()
	case value.Borrowed():
		var err error
		if value, err = value.Clone(); err != nil {
			return nil
		}
	default:
		value.Retain()
	}
	kept := c.Local(value) // without h's mirrors
	kept.keptValue = true
	return kept
}

// uploadKey is the same for the handles that share a tensor. It is nil for one that is too small to count.
func uploadKey(plain *Handle) any {
	switch {
	case plain.spec.Bytes() < leastCounted:
		return nil
	case plain.keptValue:
		return plain.value()
	}
	return plain
}

func (h *history) countPlainLocked(plain *Handle) {
	if key := uploadKey(plain); key != nil {
		if h.uploads[key]++; h.uploads[key] == 1 {
			h.uploadBytes += plain.spec.Bytes()
			h.recentUploads += plain.spec.Bytes()
		}
	}
}

func (h *history) releasePlainLocked(plain *Handle) {
	if key := uploadKey(plain); key != nil {
		if h.uploads[key]--; h.uploads[key] == 0 {
			delete(h.uploads, key)
			h.uploadBytes -= plain.spec.Bytes()
		}
	}
	plain.Release()
}

// retainValues is the function of that name, under the mutex. h may be nil.
func (h *history) retainValues(values, inputs []*Handle) []*Handle {
	if h != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
	}
	return retainValues(values, inputs)
}

// begin is retainValues, and gives the recipe the inputs' versions. finish or abandon must follow.
func (h *history) begin(r *recipe, inputs, values []*Handle) []*Handle {
	about := r.method.about()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.recipes++
	for i, in := range inputs {
		if plain := r.inputs[i].plain; plain != nil {
			h.countPlainLocked(plain)
		} else if in.tracked() && !about.ignores(i) {
			v := in.sharded.version
			v.layout, r.inputs[i].version = in.sharded.layout.Load(), v
			v.owners++
		}
	}
	return retainValues(values, inputs)
}

// abandon gives up a recipe whose work was not issued. After finish it does nothing.
func (h *history) abandon(r *recipe) {
	if r.serial == 0 {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.releaseRecipeLocked(r)
	}
}

// finish gives new versions to the results, and to the variables that were written, for which the caller holds
// meshOrder. The inputs were checked at that epoch.
func (h *history) finish(r *recipe, epoch uint64, results []*Handle, written []*sharded) {
	about := r.method.about()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.serial++
	r.serial, r.outputs = h.serial, r.outputSpace[:0]
	weight := h.weighLocked(r, about.work)
	add := func(s *sharded, mesh *Device) {
		v := &r.first
		if len(r.outputs) > 0 {
			v = new(version)
		}
		v.mesh, v.layout, v.burden, v.gap = mesh, s.layout.Load(), weight, r.gap
		if r.outputs = append(r.outputs, v); r.gap == 0 {
			v.recipe = r
			r.owners++
		}
		h.becomeLocked(s, v)
	}
	for _, result := range results {
		result.sharded.checked.Store(epoch)
		add(result.sharded, result.device)
	}
	for k, s := range written {
		if add(s, s.version.mesh); about.ignores(about.written[k]) {
			s.redone = nil
		}
	}
	if r.gap != 0 {
		h.shelterLocked(r, about)
	}
	h.releaseRecipeLocked(r)
}
