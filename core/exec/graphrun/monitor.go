package graphrun

import (
	"context"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/exec/profile"
)

// Monitor watches the runs whose context carries it. Either field may be nil.
type Monitor struct {
	// Ops gains the number of kernels that a run has run, before it reports its end.
	Ops *atomic.Int64
	// Profile is told of each kernel once it has run.
	Profile *profile.Tap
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

// RecorderOf returns the recorder of a context's runs, while there is one.
func RecorderOf(ctx context.Context) *profile.Recorder {
	if tap := monitorOf(ctx).Profile; tap != nil {
		return tap.Load()
	}
	return nil
}
