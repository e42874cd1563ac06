package eager

import (
	"cmp"
	"slices"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// loopRounds is how often a loop is taken to run, where its cost is estimated.
const loopRounds = 100

// callMethod is the method of the calls of one instance. Its inputs are the arguments' members in a row.
type callMethod struct {
	traits
	function *MeshFunction
	layouts  []*keyedLayout // by argument
	// widths has the number of values of each input, and members that of each argument of the instance.
	widths, members []int
	// plainVariables lists the inputs that are those, and exposed says that it writes one or gives a plain result.
	plainVariables []int
	exposed        bool
}

func (f *MeshFunction) methodOf(instance *meshInstance, layouts []*keyedLayout) *callMethod {
	m := &callMethod{function: f, layouts: layouts}
	taken := map[int]bool{} // by argument of the instance
	for _, component := range instance.Instance.Components {
		bytes, _ := component.Demand()
		m.work += float32(bytes)
		for _, arg := range component.Args {
			taken[arg.Index] = true
		}
	}
	inputs := 0
	for _, input := range f.options.Inputs {
		inputs += max(len(input.Members), 1)
	}
	for i, input := range f.options.Inputs {
		first, members, width, on := len(m.members), max(len(input.Members), 1), 1, f.ctx.CPU
		if layouts[i] != nil {
			on = f.ctx.MeshNamed(input.Device)
			width = len(on.members)
			m.work += float32(heldBy(layouts[i]).Bytes())
		}
		m.members = append(m.members, slices.Repeat([]int{members}, width)...)
		used := slices.ContainsFunc(ops.Labels(width), func(position int) bool { return taken[first+position] })
		for range members {
			m.addInput(inputs, used, f.function.Args[i].Out[0], f.function.Uses[i], on, layouts[i])
			m.widths = append(m.widths, width)
		}
	}
	if instance.Instance.HasLoop {
		m.work *= loopRounds
	}
	m.exposed = m.exposed || slices.ContainsFunc(instance.results, func(r meshResult) bool { return r.mesh == nil || r.mesh.history == nil }) ||
		len(instance.results)+len(m.written) == 0
	if hasWorkForOnce(f.function, map[*graph.Function]bool{}) {
		m.gap = gapOnce
	}
	return m
}

func (m *callMethod) addInput(of int, used bool, spec ops.Spec, use graph.Use, on *Device, layout *keyedLayout) {
	i, isVariable := len(m.widths), spec.DType == tensor.Resource
	if !used || isVariable && layout != nil && use.Access == ops.Overwrite {
		m.ignore(i, of)
	}
	if !used || !isVariable {
		return
	}
	m.useVariable(i, of, on, layout, use.Access != ops.Read)
	if m.exposed = m.exposed || use.Access != ops.Read && on.history == nil; layout == nil {
		m.plainVariables = append(m.plainVariables, i)
	}
}

func hasWorkForOnce(f *graph.Function, seen map[*graph.Function]bool) bool {
	if seen[f] {
		return false
	}
	seen[f] = true
	return slices.ContainsFunc(f.Graph.Nodes, func(n *graph.Node) bool {
		return n.Kind == graph.Compute && happensOnce(n.Op, n.UsesVariable()) ||
			slices.ContainsFunc(n.Callees, func(callee *graph.Function) bool { return hasWorkForOnce(callee, seen) })
	})
}

// arguments groups the inputs' values as the instance takes them.
func (m *callMethod) arguments(values []*Handle) [][]*Handle {
	args := make([][]*Handle, len(m.members))
	for i, count := range m.members {
		args[i], values = values[:count], values[count:]
	}
	return args
}

// needs asks for everything, since a call runs whole.
func (m *callMethod) needs(j *job) {
	for i, width := range m.widths {
		j.inputs[i] = slices.Repeat([]bool{!m.ignores(i) || m.variable(i) != nil}, width)
	}
}

func (m *callMethod) redo(re *replay, j *job, caller Caller, inputs [][]*Handle) (outputs [][]*Handle, err error) {
	values := slices.Concat(inputs...)
	defer releasePresent(values)
	instance, err := re.standInFor(m.function).instance(m.layouts, re.hosts, re.ctx.waitToTheEnd)
	if err != nil {
		return nil, err
	}
	defer instance.release()
	flat, _, err := instance.start(caller, m.arguments(values), false, nil)
	if err != nil {
		return nil, err
	}
	instance.byResult(flat, func(result meshResult, handles []*Handle) {
		if result.mesh != nil && result.mesh.history != nil {
			outputs = append(outputs, handles)
		} else {
			ReleaseAll(handles)
		}
	})
	return re.appendWritten(outputs, j, caller, func(input int) []*Handle { return inputs[input] })
}

// meshCall records one call as it is issued. It implements ordering.
type meshCall struct {
	history  *history
	instance *meshInstance
	recipe   *recipe
	inputs   []*Handle
	// values is as from retainValues.
	values  []*Handle
	epoch   uint64
	results [][]*Handle
}

// newCall must be followed by release. The inputs were checked at that epoch.
func (h *history) newCall(caller Caller, instance *meshInstance, inputs []*Handle, epoch uint64) *meshCall {
	r := h.newRecipe("", caller.Site, instance.call, inputs)
	r.group.exposed = instance.call.exposed
	if hasTwice(inputs, instance.call.variables) { // a replay would make two variables of it
		r.gap = gapOnce
	}
	for _, in := range inputs {
		if in.tracked() {
			epoch = min(epoch, in.sharded.checked.Load())
		}
	}
	return &meshCall{history: h, instance: instance, recipe: r, inputs: inputs, values: h.begin(r, inputs, nil), epoch: epoch}
}

func hasTwice(inputs []*Handle, variables []*variableUse) bool {
	seen := make(map[*Handle]bool, len(variables))
	for i, use := range variables {
		if use != nil && seen[inputs[i]] {
			return true
		}
		seen[inputs[i]] = true
	}
	return false
}

func (c *meshCall) release() {
	c.history.abandon(c.recipe)
	values := c.values
	for _, in := range c.inputs {
		if in.sharded != nil {
			ReleaseAll(values[:in.width()])
		}
		values = values[in.width():]
	}
}

// misplacesVariable reports whether a piece that the call has taken of a variable is not
// where the instance expects it, and has the next check repair that.
func (c *meshCall) misplacesVariable() (found bool) {
	values := c.values
	for _, in := range c.inputs {
		if in.tracked() && in.DType() == tensor.Resource && c.instance.hosts.misplaces(in, values[:in.width()]) {
			found = true
		}
		values = values[in.width():]
	}
	return found
}

func (c *meshCall) enter() error {
	ctx := c.history.cluster.ctx
	ctx.meshOrder.Lock()
	if !c.takeVariables() {
		ctx.meshOrder.Unlock()
		return errMoved
	}
	if len(c.instance.call.plainVariables) == 0 {
		ctx.writing.RLock()
		return nil
	}
	ctx.writing.Lock()
	for _, i := range c.instance.call.plainVariables {
		if c.recipe.gap == 0 {
			c.keepVariable(i)
		}
	}
	return nil
}

// takeVariables brings the recipe up to date with other threads' writes, and reports whether the variables are where they were.
func (c *meshCall) takeVariables() bool {
	h, values := c.history, c.values
	if len(c.recipe.group.variables) == 0 {
		return true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, in := range c.inputs {
		if s := in.sharded; in.tracked() && in.DType() == tensor.Resource {
			if !slices.Equal(s.pieces, values[:len(s.pieces)]) {
				return false
			}
			if old := c.recipe.inputs[i].version; old != nil && old != s.version {
				c.recipe.inputs[i].version = s.version
				if s.version.owners++; h.releaseVersionLocked(old) {
					h.cutLocked(old, 0)
				}
			}
		}
		values = values[in.width():]
	}
	return true
}

// keepVariable gives the recipe the value that the call will find in a plain variable.
func (c *meshCall) keepVariable(i int) {
	h, v := c.history, c.inputs[i]
	value, err := h.cluster.ctx.read(Caller{Site: QuietSite}, v)
	if err != nil || v.published.Load() { // another client may write between the two
		releasePresent([]*Handle{value})
		c.recipe.gap = gapOnce
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	c.recipe.inputs[i].plain = value
	h.countPlainLocked(value)
}

func (c *meshCall) leave(flat [][]*Handle) {
	var tracked []*Handle
	c.instance.byResult(flat, func(result meshResult, handles []*Handle) {
		if result.mesh != nil {
			if handles = []*Handle{shardedWith(result.mesh, result.layout, handles)}; handles[0].tracked() {
				tracked = append(tracked, handles[0])
			}
		}
		c.results = append(c.results, handles)
	})
	c.history.finish(c.recipe, c.epoch, tracked, c.instance.call.writtenAmong(c.inputs))
	ctx := c.history.cluster.ctx
	if len(c.instance.call.plainVariables) == 0 {
		ctx.writing.RUnlock()
	} else {
		ctx.writing.Unlock()
	}
	ctx.meshOrder.Unlock()
}

// awaitRedone waits for the outcome of a call that a loss has interrupted.
func (c *meshCall) awaitRedone(caller Caller) error {
	for _, result := range c.results {
		if err := result[0].Wait(caller.Wait); err != nil {
			return err
		}
	}
	for _, i := range c.instance.call.written {
		if failure, err := c.history.cluster.ctx.awaitVariable(caller, c.inputs[i]); failure != nil || err != nil {
			return cmp.Or(err, failure)
		}
	}
	return nil
}
