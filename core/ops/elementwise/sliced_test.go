package elementwise

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// applySliced hands over the one source.
func applySliced(t *testing.T, s *Sliced, source *tensor.Tensor) (*tensor.Tensor, error) {
	t.Helper()
	args := []*tensor.Tensor{source}
	for _, parameter := range s.Parameters() {
		args = append(args, tensor.Of(tensor.Shape{len(parameter)}, lists.Map(parameter, func(n int) int64 { return int64(n) })...))
	}
	return ops.Apply(t.Context(), SlicedOp, s.Attrs(), args...)
}

var difference = []Step{{"Sub", []int{0, 1}, tensor.Int64}}

func TestSlicedProgramsWriteBehindTheirReads(t *testing.T) {
	defer func(one, shared int) { batchBytes, sharedBatchBytes = one, shared }(batchBytes, sharedBatchBytes)
	batchBytes, sharedBatchBytes = 64, 16
	random, overwritten := rand.New(rand.NewPCG(5, 6)), 0
	for range 200 {
		rows, columns := 120, pick(random, []int{40, 200})
		values := make([]int64, rows*columns)
		for i := range values {
			values[i] = random.Int64()
		}
		s := &Sliced{Steps: difference, Size: tensor.Shape{rows - 2, columns - 2}, Margins: []int{random.IntN(2), random.IntN(2), random.IntN(2), random.IntN(2)}}
		for range 2 {
			r := Read{Start: []int{random.IntN(3), random.IntN(3)}, Step: []int{1, 1}}
			if axis := random.IntN(8); axis < 2 {
				r.Start[axis], r.Step[axis] = s.Size[axis], -random.IntN(2)
			}
			s.Reads = append(s.Reads, r)
		}
		width := s.Margins[2] + s.Size[1] + s.Margins[3]
		want := make([]int64, (s.Margins[0]+s.Size[0]+s.Margins[1])*width)
		for i := range s.Size[0] {
			for j := range s.Size[1] {
				read := func(r Read) int64 { return values[(r.Start[0]+i*r.Step[0])*columns+r.Start[1]+j*r.Step[1]] }
				want[(s.Margins[0]+i)*width+s.Margins[2]+j] = read(s.Reads[0]) - read(s.Reads[1])
			}
		}
		source, err := tensor.FromBytes(tensor.Int64, tensor.Shape{rows, columns}, tensor.BytesOf(values))
		if err != nil {
			t.Fatal(err)
		}
		memory := address(source)
		got, err := applySliced(t, s, source)
		if err != nil || !slices.Equal(tensor.Data[int64](got), want) {
			t.Fatalf("%+v gives other elements, or %v", s, err)
		}
		if address(got) == memory {
			overwritten++
		}
		got.Release()
	}
	if overwritten < 50 {
		t.Errorf("only %d results took their source's memory", overwritten)
	}
}

func TestSlicedRefusesReadsOutsideItsInputs(t *testing.T) {
	within := Read{Start: []int{0}, Step: []int{1}}
	for name, r := range map[string]Read{
		"past the end":     {Start: []int{2}, Step: []int{1}},
		"before the start": {Start: []int{1}, Step: []int{-1}},
		"a negative start": {Start: []int{-1}, Step: []int{0}},
		"a huge step":      {Start: []int{0}, Step: []int{1 << 62}},
		"the least step":   {Start: []int{3}, Step: []int{-1 << 63}},
		"no such input":    {Source: 1, Start: []int{0}, Step: []int{1}},
		"too many bounds":  {Start: []int{0, 0}, Step: []int{1, 1}},
	} {
		s := &Sliced{Steps: difference, Reads: []Read{within, r}, Size: tensor.Shape{3}}
		if _, err := applySliced(t, s, tensor.Of[int64](tensor.Shape{4}, 1, 2, 3, 4)); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
