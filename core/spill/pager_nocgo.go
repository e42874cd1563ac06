//go:build !cgo

package spill

import "errors"

func startPager(int, int, int64) ([]byte, error) {
	return nil, errors.New("this worker was built without cgo")
}

func setPagerRoom(int64) {}

func openedBytes() int64 { return 0 }
func closedBytes() int64 { return 0 }
