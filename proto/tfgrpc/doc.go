// Package tfgrpc holds the gRPC stubs of TensorFlow's EagerService and WorkerService. Their
// messages are in package tfpb.
package tfgrpc
