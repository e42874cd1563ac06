package files

import (
	"path/filepath"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func decodePlan(t *tensor.Tensor) (*Plan, Format, error) {
	var plan Plan
	if err := decodeInput(t, &plan); err != nil {
		return nil, Format{}, err
	}
	format, ok := formats[plan.Format]
	if !ok {
		return nil, format, status.Errorf(status.Unimplemented, "this worker cannot write %s", plan.Format)
	}
	return &plan, format, checkArrays(plan.Arrays)
}

var errPieces = status.Invalidf("the plan does not describe the tensors")

// sharesOf groups tensors by their places, which are in order and leave no gap within an array.
func (p *Plan) sharesOf(places []int64, tensors []*tensor.Tensor) (shares []Share, err error) {
	if len(places) != 2*len(tensors) {
		return nil, errPieces
	}
	for i, t := range tensors {
		array, first, piece := int(places[2*i]), int(places[2*i+1]), Array{DType: t.DType(), Shape: t.Shape()}
		if array < 0 || array >= len(p.Arrays) || !piece.joins(p.Arrays[array]) || first < 0 || first > p.Arrays[array].Len()-piece.Len() {
			return nil, errPieces
		}
		if len(shares) == 0 || shares[len(shares)-1].Array < array {
			shares = append(shares, Share{Array: array, First: first})
		}
		share := &shares[len(shares)-1]
		if share.Array != array || share.First+share.Count != first {
			return nil, errPieces
		}
		share.Count, share.Pieces = share.Count+piece.Len(), append(share.Pieces, t.Bytes())
	}
	return shares, nil
}

// begin stages a write, which the caller commits or discards.
func begin(job *Job, path string, plan *Plan, format Format) (*stage, error) {
	s, err := newStage(job, path, plan)
	if err != nil {
		return nil, err
	}
	if err := format.Begin(s.Target, plan); err != nil {
		s.discard()
		return nil, err
	}
	return s, nil
}

func writeFile(c *ops.Call, job *Job, path string) error {
	plan, format, err := decodePlan(c.Args[2])
	if err != nil {
		return err
	}
	tensors := c.Args[3:]
	if !slices.EqualFunc(plan.Arrays, tensors, func(a Array, t *tensor.Tensor) bool { return a.DType == t.DType() && a.Shape.Equal(t.Shape()) }) {
		return errPieces
	}
	shares := make([]Share, len(tensors))
	for i, t := range tensors {
		shares[i] = Share{Array: i, Count: plan.Arrays[i].Len(), Pieces: [][]byte{t.Bytes()}}
	}
	return finish(c, func() error {
		s, err := begin(job, path, plan, format)
		if err != nil {
			return err
		}
		defer s.discard()
		if err := format.Write(job, s.Target, plan, shares); err != nil {
			return err
		}
		return s.commit(job)
	})
}

func stageFile(c *ops.Call, job *Job, path string) error {
	plan, format, err := decodePlan(c.Args[2])
	if err != nil {
		return err
	}
	s, err := begin(job, path, plan, format)
	if err != nil {
		return err
	}
	// Whoever drops the last handle must not wait for the disk.
	c.Results[0] = tensor.NewObject(tensor.Variant, tensor.Shape{}, s, func() { go s.discard() })
	return setBytes(c, 1, []byte(s.Name))
}

func writeShare(c *ops.Call, job *Job, path string) error {
	plan, format, err := decodePlan(c.Args[2])
	if err != nil {
		return err
	}
	shares, err := plan.sharesOf(tensor.Data[int64](c.Args[4]), c.Args[5:])
	if err != nil {
		return err
	}
	name := string(c.Args[3].Bytes())
	if staged, _ := filepath.Match(stagePrefix+"*"+stageSuffix, name); !staged {
		return status.Invalidf("%.200q is not the name of a staged write", name)
	}
	folderPath, _ := filepath.Split(path)
	if _, err := job.Root.Stat(folderPath + name); IsAbsent(err) {
		return status.Errorf(status.FailedPrecondition, "this worker does not see what another began to write: "+
			"workers that write together must share their data directory")
	}
	folder, err := job.Root.OpenRoot(folderPath + ".")
	if err != nil {
		return err
	}
	defer folder.Close()
	return finish(c, func() error { return format.Write(job, Target{folder, name}, plan, shares) })
}

func commitFile(c *ops.Call, job *Job, _ string) error {
	s, ok := c.Args[2].Object().(*stage)
	if !ok {
		return status.Invalidf("the input is not a staged write")
	}
	defer s.discard()
	return finish(c, func() error {
		if c.Attrs.Bool("discard") {
			return nil
		}
		return s.commit(job)
	})
}
