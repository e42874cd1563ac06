package device

// Capabilities says what a worker can do.
type Capabilities struct {
	// FusedOps: it runs the graphs that the passes after partitioning make.
	FusedOps bool
	// ForeignOps: it may have ops that our registry lacks.
	ForeignOps bool
	// ReceivesFromClient: a running function can be sent a value by the client.
	ReceivesFromClient bool
	// KeepsFailedWrites: the output of a failed op in place keeps the input's elements.
	KeepsFailedWrites bool
}

// Builtin holds the capabilities of our own executor, here or on a worker.
var Builtin = Capabilities{FusedOps: true, ReceivesFromClient: true, KeepsFailedWrites: true}
