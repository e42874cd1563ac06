package graphrun

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/graph"
)

// Monitor watches the runs whose context carries it. Either field may be nil.
type Monitor struct {
	// Ops gains the number of kernels that a run has run, before it reports its end.
	Ops *atomic.Int64
	// Observe is told of each kernel once it has run, on any goroutine.
	Observe func(node *graph.Node, start, end time.Time)
}

type monitorKey struct{}

// WithMonitor returns a context whose runs m watches.
func WithMonitor(ctx context.Context, m Monitor) context.Context {
	return context.WithValue(ctx, monitorKey{}, m)
}

func monitorOf(ctx context.Context) Monitor {
	m, _ := ctx.Value(monitorKey{}).(Monitor)
	return m
}
