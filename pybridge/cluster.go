package pybridge

import (
	"encoding/json"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/remote/native"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensorflow/stock"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// clusters holds the open clusters.
var clusters registry[*eager.Cluster]

func clusterOf(id int64) (*eager.Cluster, error) {
	cluster, open := clusters.get(id)
	if !open {
		return nil, status.Errorf(status.FailedPrecondition, "the cluster is closed")
	}
	return cluster, nil
}

func memberOf(cluster int64, address string) (*eager.Cluster, *eager.Member, error) {
	c, err := clusterOf(cluster)
	if err != nil {
		return nil, nil, err
	}
	member, err := c.Member(address)
	return c, member, err
}

// OpenCluster returns the number of a cluster with no workers yet. Times are seconds.
func OpenCluster(credentials string, failureTimeout, lease float64, sharedMemory bool) (_ int64, err error) {
	defer guard(&err)
	loaded, err := auth.Load(credentials)
	if err != nil {
		return 0, err
	}
	return clusters.add(client.NewCluster(remote.Options{
		Credentials: loaded, FailureTimeout: duration(failureTimeout), Lease: duration(lease), SharedMemory: sharedMemory,
	}, native.Dial, stock.NewDialer())), nil
}

// NamedDevice is a device's number and its full name.
type NamedDevice struct {
	Number int
	Name   string
}

// Connect adds tasks, and returns all the cluster's devices by their worker's address.
func Connect(cluster int64, tasks []eager.Task, timeout float64) (_ map[string][]NamedDevice, err error) {
	defer guard(&err)
	c, err := clusterOf(cluster)
	if err != nil {
		return nil, err
	}
	if err := c.Connect(tasks, duration(timeout), wait); err != nil {
		return nil, err
	}
	devices := map[string][]NamedDevice{}
	for _, member := range c.Members() {
		for _, d := range member.Devices {
			devices[member.Address()] = append(devices[member.Address()], NamedDevice{d.ID, d.String()})
		}
	}
	return devices, nil
}

// RemoveWorker disconnects the worker at an address, once others have its shards.
func RemoveWorker(cluster int64, address string) (err error) {
	defer guard(&err)
	c, member, err := memberOf(cluster, address)
	if err == nil {
		err = c.HandOver(member, wait)
	}
	if err == nil {
		c.Remove(member)
	}
	return err
}

// WorkerExited says that a launcher saw the worker at an address end.
func WorkerExited(cluster int64, address, reason string) {
	if _, member, err := memberOf(cluster, address); err == nil {
		member.Exited(reason)
	}
}

// Cancel fails a cluster's unfinished work.
func Cancel(cluster int64) (err error) {
	defer guard(&err)
	c, err := clusterOf(cluster)
	if err == nil {
		c.Cancel()
	}
	return err
}

// CloseCluster closes a cluster, after waiting for writes to published variables for at most timeout, unless that is negative.
func CloseCluster(cluster int64, timeout float64) (err error) {
	defer guard(&err)
	if c, open := clusters.remove(cluster); open {
		return c.Close(waitAtMost(timeout))
	}
	return nil
}

// WorkerStats is a worker's counts for this client, or why there are none.
type WorkerStats struct {
	Task, Address string
	Counts        map[string]int64
	Accelerators  []AcceleratorStats
	Failure       *status.Error
}

// AcceleratorStats counts all clients' tensors.
type AcceleratorStats struct {
	Device, Model                 string
	Bytes, PeakBytes, MemoryLimit int64
}

func statsOf(workers []eager.WorkerStats) []WorkerStats {
	rows := make([]WorkerStats, len(workers))
	for i, worker := range workers {
		rows[i] = WorkerStats{Task: worker.Member.Task.String(), Address: worker.Member.Address(), Counts: worker.Counts}
		for index, a := range worker.Accelerators {
			name := worker.Member.Task
			name.Type, name.Index = a.GetType(), index
			rows[i].Accelerators = append(rows[i].Accelerators,
				AcceleratorStats{name.String(), a.GetModel(), a.GetLiveBytes(), a.GetPeakBytes(), a.GetMemoryLimit()})
		}
		if worker.Err != nil {
			rows[i].Failure = status.Convert(worker.Err)
		}
	}
	return rows
}

// Stats waits for this client's work, and returns each worker's counts.
func Stats(cluster int64) (_ []WorkerStats, err error) {
	defer guard(&err)
	c, err := clusterOf(cluster)
	if err != nil {
		return nil, err
	}
	workers, err := c.Stats(wait)
	for _, worker := range workers {
		if status.CodeOf(worker.Err) == status.Unimplemented {
			return nil, worker.Err
		}
	}
	return statsOf(workers), err
}

// Note is what a worker keeps, as JSON, with a published value for other clients to read.
type Note struct {
	// Device is an index among the worker's devices.
	Device int
	Layout string `json:"layout"`
	// Variable is a variable's identity, and empty for a tensor.
	Variable string `json:"variable"`
}

// Publish stores a tensor or a variable's handle on its worker.
func Publish(tensor int64, name string, note Note, replace bool) (err error) {
	defer guard(&err)
	text, _ := json.Marshal(note) // it has only numbers and strings
	_, err = using(tensor, func(h *eager.Handle) (any, error) { return nil, client.Publish(h, name, string(text), replace, wait) })
	return err
}

// Found is a published value.
type Found struct {
	Tensor int64
	Note   Note
}

// Lookup returns what a worker has under a name.
func Lookup(cluster int64, address, name string) (found Found, err error) {
	defer guard(&err)
	_, member, err := memberOf(cluster, address)
	if err != nil {
		return found, err
	}
	h, _, err := member.Lookup(name, func(note string) int {
		_ = json.Unmarshal([]byte(note), &found.Note) // the first device will do
		return found.Note.Device
	}, wait)
	if err == nil {
		found.Tensor = store(h)
	}
	return found, err
}

func ask(cluster int64, address string, request *wirepb.Request) (*wirepb.Response, error) {
	_, member, err := memberOf(cluster, address)
	if err != nil {
		return nil, err
	}
	return member.Ask(request, wait)
}

// Published returns the names that a worker has.
func Published(cluster int64, address string) (_ []string, err error) {
	defer guard(&err)
	response, err := ask(cluster, address, &wirepb.Request{Kind: &wirepb.Request_List_{List: &wirepb.Request_List{}}})
	return response.GetNames(), err
}

// Unpublish drops a name from a worker.
func Unpublish(cluster int64, address, name string) (err error) {
	defer guard(&err)
	_, err = ask(cluster, address, &wirepb.Request{Kind: &wirepb.Request_Unpublish{Unpublish: name}})
	return err
}
