//go:build cgo

// Bounds how much of a mapped file is resident. Its pages are closed to all access until a thread
// touches one. That thread then opens it in a signal handler, after closing all the others if the
// room is used up. A thread that watched the resident size instead would fall behind under load.
#define _GNU_SOURCE
#include "pager.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

// Each separate run of open pages adds two mappings, of which a process may have 65,530.
enum { MAX_RUNS = 8192, MAX_STEP = 2 << 20 };

// No holder of the mutex touches the file's pages, so the handler may take it.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct sigaction previous;
static int file;
static char *start;
static size_t length, page, room;

// Pages are opened in units, whose size is chosen while none is open. open_units has a bit for
// each, and all that are set lie in [lowest, highest).
static size_t unit, lowest, highest, runs;
static unsigned char *open_units;
static uint64_t opened, closed;

static int is_open(size_t i) { return i >= lowest && i < highest && open_units[i / 8] >> i % 8 & 1; }

static void *map_file(void *at, size_t offset, size_t size) {
	return mmap(at, size, PROT_NONE, MAP_SHARED | (at ? MAP_FIXED : 0), file, offset);
}

static void *map_zeros(void *at, size_t size) {
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
	return mmap(at, size, PROT_READ | PROT_WRITE, flags, -1, 0);
}

// The kernel keeps what was written, in its cache or on the disk. A new mapping frees the page
// tables too, which mprotect and madvise would leave.
static int close_all(void) {
	if (lowest < highest) {
		size_t first = lowest / 8 / page * page;
		if (map_file(start + lowest * unit, lowest * unit, (highest - lowest) * unit) == MAP_FAILED ||
			map_zeros(open_units + first, (highest + 7) / 8 - first) == MAP_FAILED) {
			return 0;
		}
	}
	lowest = SIZE_MAX, highest = runs = 0;
	__atomic_store_n(&closed, opened, __ATOMIC_SEQ_CST);
	for (unit = page; 2 * unit <= room / MAX_RUNS && unit < MAX_STEP;) unit *= 2;
	return 1;
}

// Opens the unit at an offset, and as many beyond it as are open on its other side. So a sweep in
// either direction faults rarely, and scattered accesses take little room.
static int open_at(size_t offset) {
	size_t i = offset / unit;
	if (is_open(i)) return 1; // another thread came first
	size_t most = (room / 16 < MAX_STEP ? room / 16 : MAX_STEP) / unit, below = 0, above = 0;
	while (below < most && is_open(i - 1 - below)) below++;
	while (above < most && is_open(i + 1 + above)) above++;
	size_t from = i, to = i + 1;
	while (to - i < below && to < length / unit && !is_open(to)) to++;
	while (i + 1 - from < above && from > 0 && !is_open(from - 1)) from--;

	size_t bytes = (to - from) * unit;
	if (opened - closed + bytes > room || runs == MAX_RUNS) return 0;
	if (mprotect(start + from * unit, bytes, PROT_READ | PROT_WRITE)) return 0;
	runs = runs + 1 - is_open(from - 1) - is_open(to);
	__atomic_store_n(&opened, opened + bytes, __ATOMIC_SEQ_CST);
	if (from < lowest) lowest = from;
	if (to > highest) highest = to;
	for (i = from; i < to; i++) open_units[i / 8] |= 1 << i % 8;
	return 1;
}

static void on_fault(int signal, siginfo_t *info, void *context) {
	size_t offset = (uintptr_t)info->si_addr - (uintptr_t)start;
	if (info->si_code > 0 && offset < length) {
		int saved = errno;
		pthread_mutex_lock(&mutex);
		int done = open_at(offset) || (close_all() && open_at(offset));
		pthread_mutex_unlock(&mutex);
		errno = saved;
		if (done) return;
	}
	previous.sa_sigaction(signal, info, context); // Go's
}

int tw_pager_start(int fd, size_t size, size_t first_room, void **base) {
	if (start) return EBUSY;
	file = fd, page = sysconf(_SC_PAGESIZE), room = first_room;
	char *mapping = map_file(NULL, 0, size);
	if (mapping == MAP_FAILED) return errno;
	if ((open_units = map_zeros(NULL, size / page / 8 + 1)) == MAP_FAILED) {
		munmap(mapping, size);
		return ENOMEM;
	}
	*base = start = mapping, length = size;
	close_all();

	struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
	sigfillset(&action.sa_mask);
	return sigaction(SIGSEGV, NULL, &previous) || sigaction(SIGSEGV, &action, NULL) ? errno : 0;
}

void tw_pager_set_room(size_t bytes) {
	pthread_mutex_lock(&mutex);
	room = bytes;
	if (opened - closed > room) close_all();
	pthread_mutex_unlock(&mutex);
}

uint64_t tw_pager_opened(void) { return __atomic_load_n(&opened, __ATOMIC_SEQ_CST); }
uint64_t tw_pager_closed(void) { return __atomic_load_n(&closed, __ATOMIC_SEQ_CST); }
