package stock

import (
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// signature is an op as the worker is asked for it, given the types of its inputs.
type signature struct {
	name  string
	attrs map[string]*tfpb.AttrValue
	// standIn, unless nil, defines the function that is called in the op's place.
	standIn *tfpb.RegisterFunctionOp
}

type signatureKey struct {
	op *ops.Op
	// inputs has each input's dtype and rank.
	inputs string
}

func (s *session) Execute(e *remote.Execution) {
	it := newItem(&e.Item, effect, s.worker.devices[e.Device].String())
	it.name, it.uses = e.Op.Name, exec.UsesOf(e.Op)
	switch {
	case e.Op.Name == variable.MarkOp:
		it.kind = mark
	case !e.Op.Stateful, len(it.uses) > 0 && e.Op.Access == ops.Read:
		it.kind = pure
	}
	s.issue(it, func() (err error) {
		s.addInputsLocked(it, e.Inputs)
		for _, spec := range e.Inferred.Out {
			s.addOutputLocked(it, spec, it.device)
		}
		if it.kind != mark {
			it.signature, err = s.signatureLocked(e.Op, e.Inferred.In)
		}
		return err
	})
}

func (s *session) signatureLocked(op *ops.Op, inputs []ops.Spec) (*signature, error) {
	types := make([]byte, 0, 16)
	for _, in := range inputs {
		rank := byte(len(in.Shape))
		if !in.Shape.HasRank() {
			rank = tensor.MaxRank + 1
		}
		types = append(types, byte(in.DType), rank)
	}
	if known := s.signatures[signatureKey{op, string(types)}]; known != nil {
		return known, nil
	}
	sig := &signature{name: op.Name}
	def, err := standIn(op, inputs)
	if def != nil {
		sig.name, sig.attrs, sig.standIn = def.GetSignature().GetName(), callAttrs, &tfpb.RegisterFunctionOp{FunctionDef: def}
	} else if err == nil {
		sig.attrs, err = tfcodec.EncodeOpAttrs(op, inputs)
	}
	if err == nil {
		s.signatures[signatureKey{op, string(types)}] = sig
	}
	return sig, err
}
