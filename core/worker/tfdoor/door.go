// Package tfdoor serves TensorFlow's EagerService and WorkerService, so that
// stock TensorFlow clients and workers can use a Tensorwire worker.
package tfdoor

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/remote/tfsteps"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfgrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// Config says what a door leads to.
type Config struct {
	// Job and Task name the worker until a context gives it a name.
	Job           string
	Task, Devices int
	// Incarnation is that of every device.
	Incarnation uint64
	// Steps is the process's table, which RecvTensor serves.
	Steps *tfsteps.Table
}

// Door is the two services.
type Door struct {
	tfgrpc.UnimplementedWorkerServiceServer
	config Config
}

// Register adds the services to server.
func Register(server *grpc.Server, config Config) *Door {
	d := &Door{config: config}
	tfgrpc.RegisterWorkerServiceServer(server, d)
	return d
}

// GetStatus lists the devices.
func (d *Door) GetStatus(context.Context, *tfpb.GetStatusRequest) (*tfpb.GetStatusResponse, error) {
	response := &tfpb.GetStatusResponse{}
	for i := range d.config.Devices {
		response.DeviceAttributes = append(response.DeviceAttributes, &tfpb.DeviceAttributes{
			Name:       device.Name{Job: d.config.Job, Task: d.config.Task, Type: "CPU", Index: i}.String(),
			DeviceType: "CPU", MemoryLimit: tensor.Limit(), Incarnation: d.config.Incarnation,
		})
	}
	return response, nil
}

// RecvTensor waits until a value is sent, and returns it.
func (d *Door) RecvTensor(ctx context.Context, request *tfpb.RecvTensorRequest) (*tfpb.RecvTensorResponse, error) {
	value, err := d.config.Steps.Receive(ctx, request.GetStepId(), request.GetRendezvousKey())
	response := &tfpb.RecvTensorResponse{IsDead: value == nil}
	if value != nil {
		defer value.Release()
		response.Tensor, err = tfcodec.Codec{}.EncodeTensor(value)
	}
	if err != nil {
		return nil, grpcstatus.Error(codes.Code(status.CodeOf(err).GRPC()), err.Error())
	}
	return response, nil
}
