package accel

import (
	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/pjrt"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// launch starts a variant, whose compiled program the caller has a use of and hands over. It sets the
// slots and variables, and returns the owned output that tells of a failure, if there is one.
func (r *run) launch(e *entry, v *variant, in *inputs) (outcome *tensor.Tensor, err error) {
	sources := append(lists.Map(v.Writes, func(w hlo.Write) hlo.Source { return w.Value }), v.Values...)
	// These are taken first, so that an argument which is also handed on is not donated.
	values := make([]*tensor.Tensor, len(sources))
	for i, source := range sources {
		if values[i], err = r.existing(source, in, i < len(v.Writes)); err != nil {
			break
		}
	}
	var outputs []*tensor.Tensor
	switch {
	case v.compiled == nil:
	case err != nil:
		v.compiled.release()
	default:
		outputs, err = r.start(e, v, in)
	}
	if err != nil {
		tensor.ReleaseAll(values)
		return nil, err
	}
	defer tensor.ReleaseAll(outputs)
	for i, source := range sources {
		if values[i] == nil {
			values[i] = outputs[source.Output].Retain()
		}
	}
	for i, w := range v.Writes {
		(*in.places[w.Arg]).Release()
		*in.places[w.Arg] = values[i]
	}
	if r.set(v.gives, values[len(v.Writes):]); v.Fails {
		outcome = outputs[len(outputs)-1].Retain()
	}
	return outcome, nil
}

// existing returns the owned value of a source that is not an output, or nil. One that is to be stored goes to the device.
func (r *run) existing(source hlo.Source, in *inputs, stored bool) (t *tensor.Tensor, err error) {
	switch {
	case source.Constant != nil:
		t, err = source.Constant.Keep()
	case source.Arg >= 0:
		t, err = (*in.places[source.Arg]).Keep()
	}
	if t != nil && stored {
		err = r.move(&t)
	}
	return t, err
}

// start returns the owned outputs of a variant's program.
func (r *run) start(e *entry, v *variant, in *inputs) (_ []*tensor.Tensor, err error) {
	defer func() {
		if err != nil {
			v.compiled.release()
		}
	}()
	buffers, need := make([]pjrt.Buffer, len(v.Params)), int64(0)
	var kept []int64
	var donated []**tensor.Tensor
	for _, t := range v.Outputs {
		need += int64(t.Bytes())
	}
	for i, param := range v.Params {
		place := in.places[param.Arg]
		if err := r.move(place); err != nil {
			return nil, err
		}
		switch buffers[i] = residentOf(*place).buffer; {
		case param.Alias < 0:
		case (*place).SoleOwner() && (in.handles[param.Arg] != nil || !e.block.neededFrom(e.live[param.Arg], v.end)):
			donated, need = append(donated, place), need-residentOf(*place).charged
		default:
			kept = append(kept, int64(i))
		}
	}
	d := r.device
	if err := d.reserve(need, v.compiled.executable.ScratchBytes); err != nil {
		return nil, err
	}
	ended := r.span(profile.Series{Kind: profile.Op, Name: r.label, Device: r.name, Function: r.function, Site: r.site})
	results, end, err := v.compiled.executable.Start(d.handle, buffers, kept, len(v.Outputs))
	if err != nil {
		d.live.Add(-need)
		for _, place := range donated {
			if residentOf(*place).buffer.Donated() {
				(*place).Release()
				*place = nil
			}
		}
		return nil, err
	}
	for _, place := range donated {
		residentOf(*place).charged = 0 // an output has its memory now
	}
	outputs := make([]*tensor.Tensor, len(results))
	for i, t := range v.Outputs {
		outputs[i] = d.adopt(t, results[i], int64(t.Bytes()))
	}
	d.follow(r.ctx, v.compiled, end, r.recorder != nil)
	ended()
	return outputs, nil
}
