// Package forks tells whether this process has forked.
package forks

/*
#include <pthread.h>

static long forks;
static void note_fork(void) { __atomic_add_fetch(&forks, 1, __ATOMIC_SEQ_CST); }
static long count_forks(void) { return __atomic_load_n(&forks, __ATOMIC_SEQ_CST); }
__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(note_fork, NULL, NULL); }
*/
import "C"

// Count returns the times that this process has begun to fork. A child has all that was mapped then.
func Count() int64 { return int64(C.count_forks()) }
