package pybridge

import (
	"github.com/tensorwire/tensorwire/core/status"
)

// RemoteTensors lists the numbers of the tensors and variables that Python holds on workers.
func RemoteTensors() []int64 {
	table.Lock()
	defer table.Unlock()
	var numbers []int64
	for _, s := range table.slots {
		if s.handle != nil && s.number&(1<<slotShift-1)>>deviceShift != 0 {
			numbers = append(numbers, s.number)
		}
	}
	return numbers
}

// Settle waits at most timeout for all issued work, and returns whether that has ended.
func Settle(timeout float64) (_ bool, err error) {
	defer guard(&err)
	const noSite = -1
	err = client.SyncSite(waitAtMost(timeout), noSite)
	if status.CodeOf(err) == status.DeadlineExceeded {
		return false, nil
	}
	return true, err
}

// TakeUnseen is Sync without the wait.
func TakeUnseen() (err error) {
	defer guard(&err)
	return client.TakeUnseen()
}
