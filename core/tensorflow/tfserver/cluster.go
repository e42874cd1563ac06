package tfserver

import (
	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tensorflow/stock"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/worker"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// description marks our devices. Clients pass it on, which tells us our own kind from stock workers.
const description = "Tensorwire"

func (srv *Server) describe(first device.Name) (devices []*tfpb.DeviceAttributes) {
	for name := first; name.Index < srv.config.Devices; name.Index++ {
		devices = append(devices, &tfpb.DeviceAttributes{
			Name: name.String(), DeviceType: name.Type, MemoryLimit: tensor.Limit(),
			Incarnation: srv.config.Incarnation, PhysicalDeviceDesc: description,
		})
	}
	return devices
}

// cluster is one view of a client's tasks, its own included. It is immutable.
type cluster struct {
	home device.Name
	// own holds this worker's devices by their full names, and all everyone's.
	own          map[string]device.Name
	all          device.Set
	incarnations map[device.Name]uint64
	addresses    map[device.Name]string              // by task
	capabilities map[device.Name]device.Capabilities // of the tasks that run stock TensorFlow
}

func newCluster(config *worker.Host, home device.Name, server *tfpb.ServerDef, devices []*tfpb.DeviceAttributes) (*cluster, error) {
	if !device.ValidJob(home.Job) || home.Replica < 0 || home.Task < 0 {
		return nil, status.Invalidf("job %.100q, replica %d and task %d do not name a worker", home.Job, home.Replica, home.Task)
	}
	c := &cluster{
		home: home, own: map[string]device.Name{}, incarnations: map[device.Name]uint64{},
		addresses: map[device.Name]string{}, capabilities: map[device.Name]device.Capabilities{},
	}
	for name := home; name.Index < config.Devices; name.Index++ {
		c.own[name.String()], c.incarnations[name], c.all = name, config.Incarnation, append(c.all, name)
	}
	for _, job := range server.GetCluster().GetJob() {
		for task, address := range job.GetTasks() {
			c.addresses[device.Name{Job: job.GetName(), Task: int(task)}.TaskName()] = address
		}
	}
	for _, attributes := range devices {
		name, err := parseFull(attributes.GetName())
		if err != nil {
			return nil, err
		}
		if c.isHome(name) {
			continue
		}
		c.incarnations[name], c.all = attributes.GetIncarnation(), append(c.all, name)
		if attributes.GetPhysicalDeviceDesc() != description {
			c.capabilities[name.TaskName()] = stock.Capabilities
		}
	}
	return c, nil
}

func parseFull(text string) (device.Name, error) {
	name, err := device.Parse(text)
	if err == nil && !name.Full() {
		err = status.Invalidf("%q is not the full name of a device", text)
	}
	return name, err
}

func (c *cluster) isHome(name device.Name) bool { return name.TaskName() == c.home.TaskName() }

// local returns the device of this worker that a full, partial or empty name means.
func (c *cluster) local(text string) (device.Name, error) {
	if name, ok := c.own[text]; ok {
		return name, nil
	}
	spec, err := device.Parse(text)
	if err != nil {
		return spec, err
	}
	name, ok := c.own[spec.Over(c.home).String()]
	if !ok {
		return spec, status.Invalidf("%s is not a device of worker %v", text, c.home.TaskName())
	}
	return name, nil
}

// peer returns the connection to a device's task.
func (s *session) peer(name device.Name) (*tfrpc.Conn, error) {
	address, known := s.cluster.Load().addresses[name.TaskName()]
	if !known {
		return nil, status.Invalidf("%v is not a task of the cluster", name.TaskName())
	}
	return s.peers.Dial(address, s.server.config.Credentials)
}

// relayed names the task that an error came from, in the words by which
// ClusterCoordinator tells a failed parameter server from a failed worker.
func relayed(err error, from device.Name) error {
	if err == nil {
		return nil
	}
	return status.Prefixf(err, "GRPC error information from remote target %v", from.TaskName())
}
