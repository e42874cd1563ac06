// Package tfpb holds messages that are wire-compatible with TensorFlow's. Names and numbers match
// TensorFlow's, and fields that we do not use are left out. It does not import gRPC: the services
// are in package tfgrpc.
package tfpb
