// Package compute takes the place of Arrow's in the worker: see ../arrow.py.
package compute

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// WithAllocator returns ctx, since nothing here allocates.
func WithAllocator(ctx context.Context, _ memory.Allocator) context.Context { return ctx }

// CastToType refuses. Parquet calls it only for a dictionary that is given as an Arrow array.
func CastToType(_ context.Context, values arrow.Array, to arrow.DataType) (arrow.Array, error) {
	return nil, fmt.Errorf("%w: casting %v to %v in a worker", arrow.ErrNotImplemented, values.DataType(), to)
}
