package pybridge

import (
	"github.com/tensorwire/tensorwire/core/status"
)

// RemoteTensors lists the numbers of the tensors and variables that Python holds on workers.
func RemoteTensors() string {
	table.Lock()
	defer table.Unlock()
	var numbers []int64
	for _, s := range table.slots {
		if s.handle != nil && s.number&(1<<slotShift-1)>>deviceShift != 0 {
			numbers = append(numbers, s.number)
		}
	}
	return joinInts(numbers)
}

// Settle waits at most timeout for all issued work. It returns 1 if that has ended, and otherwise 0.
func Settle(timeout float64) int64 {
	return number(func() (int64, error) {
		const noSite = -1
		err := client.SyncSite(waitAtMost(timeout), noSite)
		if status.CodeOf(err) == status.DeadlineExceeded {
			return 0, nil
		}
		return 1, err
	})
}

// TakeUnseen is Sync without the wait.
func TakeUnseen() int64 {
	return outcome(func() error { return client.Sync(func(<-chan struct{}) error { return nil }) })
}
