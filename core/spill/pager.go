package spill

/*
#cgo LDFLAGS: -lpthread
#include "pager.h"
*/
import "C"

import (
	"syscall"
	"unsafe"
)

func startPager(fd, size int, room int64) ([]byte, error) {
	var base unsafe.Pointer
	if failure := C.tw_pager_start(C.int(fd), C.size_t(size), C.size_t(room), &base); failure != 0 {
		return nil, syscall.Errno(failure)
	}
	return unsafe.Slice((*byte)(base), size), nil
}

func setPagerRoom(bytes int64) { C.tw_pager_set_room(C.size_t(bytes)) }

func openedBytes() int64 { return int64(C.tw_pager_opened()) }
func closedBytes() int64 { return int64(C.tw_pager_closed()) }
