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

func withCluster(id int64, use func(*eager.Cluster) (any, error)) string {
	return document(func() (any, error) {
		cluster, err := clusterOf(id)
		if err != nil {
			return nil, err
		}
		return use(cluster)
	})
}

func withMember(id int64, address string, use func(*eager.Cluster, *eager.Member) (any, error)) string {
	return withCluster(id, func(cluster *eager.Cluster) (any, error) {
		member, err := cluster.Member(address)
		if err != nil {
			return nil, err
		}
		return use(cluster, member)
	})
}

// OpenCluster returns the number of a cluster with no workers yet. Times are seconds.
func OpenCluster(credentials string, failureTimeout, lease float64, sharedMemory bool) int64 {
	return number(func() (int64, error) {
		loaded, err := auth.Load(credentials)
		if err != nil {
			return 0, err
		}
		return clusters.add(client.NewCluster(remote.Options{
			Credentials: loaded, FailureTimeout: duration(failureTimeout), Lease: duration(lease), SharedMemory: sharedMemory,
		}, native.Dial, stock.NewDialer())), nil
	})
}

// Connect adds tasks, given as a JSON list of objects with Job, Index and
// Address. It returns, by address, the numbers and names of all the cluster's devices.
func Connect(cluster int64, tasks string, timeout float64) string {
	return withCluster(cluster, func(c *eager.Cluster) (any, error) {
		var list []eager.Task
		if err := json.Unmarshal([]byte(tasks), &list); err != nil {
			return nil, status.Invalidf("cannot read the tasks: %v", err)
		}
		if err := c.Connect(list, duration(timeout), wait); err != nil {
			return nil, err
		}
		devices := map[string][][2]any{}
		for _, member := range c.Members() {
			for _, d := range member.Devices {
				devices[member.Address()] = append(devices[member.Address()], [2]any{d.ID, d.String()})
			}
		}
		return devices, nil
	})
}

// RemoveWorker disconnects the worker at an address.
func RemoveWorker(cluster int64, address string) string {
	return withMember(cluster, address, func(c *eager.Cluster, member *eager.Member) (any, error) {
		c.Remove(member)
		return true, nil
	})
}

// WorkerExited says that a launcher saw the worker at an address end.
func WorkerExited(cluster int64, address, reason string) {
	if c, open := clusters.get(cluster); open {
		if member, err := c.Member(address); err == nil {
			member.Exited(reason)
		}
	}
}

// Cancel fails a cluster's unfinished work.
func Cancel(cluster int64) string {
	return withCluster(cluster, func(c *eager.Cluster) (any, error) {
		c.Cancel()
		return true, nil
	})
}

// CloseCluster closes a cluster, after waiting for writes to published variables for at most timeout, unless that is negative.
func CloseCluster(cluster int64, timeout float64) int64 {
	return outcome(func() error {
		if c, open := clusters.remove(cluster); open {
			return c.Close(waitAtMost(timeout))
		}
		return nil
	})
}

// Stats returns a JSON list with each worker's counts for this client.
func Stats(cluster int64) string {
	return withCluster(cluster, func(c *eager.Cluster) (any, error) {
		stats, err := c.Stats(wait)
		rows := make([]map[string]any, len(stats))
		for i, worker := range stats {
			if status.CodeOf(worker.Err) == status.Unimplemented {
				return nil, worker.Err
			}
			rows[i] = map[string]any{"task": worker.Member.Task.String(), "address": worker.Member.Address(), "alive": worker.Err == nil}
			for name, count := range worker.Counts {
				rows[i][name] = count
			}
		}
		return rows, err
	})
}

// Publish stores a tensor or a variable's handle on its worker. The note is a JSON object with the device's index.
func Publish(tensor int64, name, note string, replace bool) int64 {
	return number(func() (int64, error) {
		return using(tensor, func(h *eager.Handle) (int64, error) { return 0, client.Publish(h, name, note, replace, wait) })
	})
}

// Lookup returns, as a JSON list, the number of what a worker has under a name, and its note.
func Lookup(cluster int64, address, name string) string {
	return withMember(cluster, address, func(_ *eager.Cluster, member *eager.Member) (any, error) {
		h, note, err := member.Lookup(name, func(note string) int {
			var fields struct{ Device int }
			_ = json.Unmarshal([]byte(note), &fields) // the first device will do
			return fields.Device
		}, wait)
		if err != nil {
			return nil, err
		}
		return []any{store(h), note}, nil
	})
}

// Published returns the names that a worker has, as a JSON list.
func Published(cluster int64, address string) string {
	return withMember(cluster, address, func(_ *eager.Cluster, member *eager.Member) (any, error) {
		response, err := member.Ask(&wirepb.Request{Kind: &wirepb.Request_List_{List: &wirepb.Request_List{}}}, wait)
		return append([]string{}, response.GetNames()...), err
	})
}

// Unpublish drops a name from a worker.
func Unpublish(cluster int64, address, name string) string {
	return withMember(cluster, address, func(_ *eager.Cluster, member *eager.Member) (any, error) {
		_, err := member.Ask(&wirepb.Request{Kind: &wirepb.Request_Unpublish{Unpublish: name}}, wait)
		return true, err
	})
}
