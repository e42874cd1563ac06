package elementwise

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func TestStreamedProgramsEqualTheirOps(t *testing.T) {
	program := FusedAttrs([]Step{{"Mul", []int{0, 1}, tensor.Int32}, {"AddV2", []int{3, 2}, tensor.Int32}})
	for _, size := range []int{streamBytes, uncachedBytes} {
		// Rows that are tiled, and long ones of which only some begin on a cache line.
		for _, columns := range []int{7, 1100} {
			t.Run(fmt.Sprint(size, columns), func(t *testing.T) {
				shape := tensor.Shape{size/4/columns + 1, columns}
				x, row, column := counting(shape, 3), counting(shape[1:], 5), counting(tensor.Shape{shape[0], 1}, 7)
				defer row.Release()
				defer column.Release()
				want := run(t, "AddV2", nil, run(t, "Mul", nil, x, row), column)
				if !bytes.Equal(run(t, FusedOp, program, x, row, column).Bytes(), want.Bytes()) {
					t.Error("a new result differs")
				}
				input := address(x)
				got, err := ops.Apply(t.Context(), FusedOp, program, x, row.Retain(), column.Retain())
				if err != nil {
					t.Fatal(err)
				}
				defer got.Release()
				if address(got) != input || !bytes.Equal(got.Bytes(), want.Bytes()) {
					t.Error("the input was not overwritten with the result")
				}
			})
		}
	}
}
