//go:build cgo

// Every call into OpenBLAS passes the gate in this file, which knows how many are under way. The
// library's thread count, fork and exit are all unsafe while one is.
#define _GNU_SOURCE
#include "gate.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

// OpenBLAS has a fixed table of work buffers, and complains on stderr when it runs out.
enum { MAX_CALLERS = 48 };

// With several threads, OpenBLAS's LU puts half a MiB on its caller's stack at each level of its
// recursion, and so steps over the guard page. Threads get their stack from `ulimit -s`, and only
// 2 MiB where that is unlimited. A call that lacks what it may need runs on a thread of its own.
enum { SERIAL_STACK = 512 << 10, PARALLEL_STACK = 7 << 20, OWN_STACK = 32 << 20 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int callers, draining, current_threads;
static void (*set_threads)(int);

// OpenBLAS takes these only from the environment, while it is loaded: start no threads, and let
// later ones sleep after 2^19 idle cycles instead of spinning for a tenth of a second.
static char *const settings[] = {"OPENBLAS_NUM_THREADS=1", "OPENBLAS_THREAD_TIMEOUT=19"};
enum { SETTINGS = sizeof settings / sizeof *settings };

void *tw_blas_open(const char *path, char *reason, int reason_size) {
	// setenv may free the array that another thread's getenv is reading. So a copy stands in for
	// it while the library loads, and is never freed.
	char **original = environ;
	size_t count = 0;
	while (original && original[count]) count++;
	char **extended = calloc(SETTINGS + count + 1, sizeof *extended);
	if (extended) {
		memcpy(extended, settings, sizeof settings);
		if (count) memcpy(extended + SETTINGS, original, count * sizeof *extended);
		__atomic_store_n(&environ, extended, __ATOMIC_RELEASE);
	}
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!library) snprintf(reason, reason_size, "%s", dlerror());
	if (extended) {
		// Whatever another thread has set meanwhile stays.
		char **now = environ;
		int untouched = now == extended &&
			(!count || !memcmp(extended + SETTINGS, original, count * sizeof *extended));
		if (untouched) {
			__atomic_store_n(&environ, original, __ATOMIC_RELEASE);
		} else if (now && now[0] == settings[0] && now[1] == settings[1]) {
			__atomic_store_n(&environ, now + SETTINGS, __ATOMIC_RELEASE);
		}
	}
	return library;
}

void *tw_blas_symbol(void *library, const char *name) { return dlsym(library, name); }

// Waits for the calls under way and keeps new ones out, until reopen.
static void drain(void) {
	pthread_mutex_lock(&mutex);
	draining++;
	while (callers) pthread_cond_wait(&changed, &mutex);
	draining--;
}

static void reopen(void) {
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&mutex);
}

static void reopen_in_child(void) { pthread_mutex_unlock(&mutex); }

#ifdef __GLIBC__
// The library's destructor unmaps the buffers of running calls, and waiting could take minutes.
static void before_exit(int status, void *unused) {
	(void)unused;
	pthread_mutex_lock(&mutex);
	if (callers) {
		fflush(NULL);
		_exit(status);
	}
	draining++;
	pthread_mutex_unlock(&mutex);
}
#endif

// OpenBLAS starts its own threads with the process's default stack, also after each fork.
static void widen_default_stack(void) {
#ifdef __linux__
	pthread_attr_t attributes;
	size_t size;
	if (pthread_getattr_default_np(&attributes)) return;
	if (!pthread_attr_getstacksize(&attributes, &size) && size < 4 * SERIAL_STACK &&
		!pthread_attr_setstacksize(&attributes, 4 * SERIAL_STACK)) {
		pthread_setattr_default_np(&attributes);
	}
	pthread_attr_destroy(&attributes);
#endif
}

void tw_blas_adopt(void *setter) {
	pthread_mutex_lock(&mutex);
	int first = !set_threads;
	set_threads = (void (*)(int))setter;
	current_threads = 0;
	pthread_mutex_unlock(&mutex);
	if (!first) return;
	widen_default_stack();
	// Registered after the library's own handlers, these run before them.
	pthread_atfork(drain, reopen, reopen_in_child);
#ifdef __GLIBC__
	on_exit(before_exit, NULL);
#else
	atexit(drain);
#endif
}

// Returns how many threads the call will use.
static int enter(int threads) {
	pthread_mutex_lock(&mutex);
	while (draining || callers == MAX_CALLERS) pthread_cond_wait(&changed, &mutex);
	if (!callers && threads != current_threads) set_threads(current_threads = threads);
	callers++;
	threads = current_threads;
	pthread_mutex_unlock(&mutex);
	return threads;
}

static void leave(void) {
	pthread_mutex_lock(&mutex);
	callers--;
	reopen();
}

typedef uintptr_t word;
typedef void (*routine18)(word, word, word, word, word, word, word, word, word, word, word, word,
	word, word, word, word, word, word);

// Returns the bytes that are left of this thread's stack, or 0 if that is unknown.
static size_t stack_room(void) {
	static __thread char *lowest;
	if (!lowest) {
#ifdef __APPLE__
		pthread_t self = pthread_self();
		lowest = (char *)pthread_get_stackaddr_np(self) - pthread_get_stacksize_np(self);
#else
		pthread_attr_t attributes;
		size_t size;
		if (pthread_getattr_np(pthread_self(), &attributes)) return 0;
		pthread_attr_getstack(&attributes, (void **)&lowest, &size);
		pthread_attr_destroy(&attributes);
#endif
	}
	char *here = __builtin_frame_address(0);
	return here > lowest ? here - lowest : 0;
}

// Starts a thread with a large stack, which leaves signals to Go's threads and Python's.
static int start_thread(pthread_t *thread, void *(*body)(void *), void *argument) {
	pthread_attr_t attributes;
	int failure = pthread_attr_init(&attributes);
	if (failure) return failure;
	pthread_attr_setstacksize(&attributes, OWN_STACK);
	sigset_t all, before;
	sigfillset(&all);
	sigdelset(&all, SIGSEGV); // which brings in the pages of spilled tensors
	pthread_sigmask(SIG_SETMASK, &all, &before);
	failure = pthread_create(thread, &attributes, body, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return failure;
}

typedef struct {
	routine18 routine;
	word words[TW_BLAS_MAX_ARGS];
} fortran_call;

static void *run_fortran(void *argument) {
	fortran_call *call = argument;
	word *w = call->words;
	call->routine(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12],
		w[13], w[14], w[15], w[16], w[17]);
	return NULL;
}

int tw_blas_call(void *routine, tw_blas_arg *args, int count, int threads) {
	// Fortran takes the length of each character argument after all the others, and the caller
	// clears the stack, so every routine can be given the same number of words.
	fortran_call call = {.routine = (routine18)routine};
	for (int i = 0; i < TW_BLAS_MAX_ARGS; i++) {
		call.words[i] = i >= count ? 1 : args[i].scalar ? (word)args[i].value : (word)args[i].value[0];
	}

	int failure = 0;
	pthread_t thread;
	size_t needed = enter(threads) > 1 ? PARALLEL_STACK : SERIAL_STACK;
	if (stack_room() >= needed) {
		run_fortran(&call);
	} else if (!(failure = start_thread(&thread, run_fortran, &call))) {
		pthread_join(thread, NULL);
	}
	leave();
	return failure;
}

typedef struct {
	void *routine;
	tw_blas_arg args[TW_BLAS_MAX_ARGS];
	int count, done;
} started_call;

static void *run_started(void *argument) {
	started_call call = *(started_call *)argument;
	free(argument);
	char failure = tw_blas_call(call.routine, call.args, call.count, 1);
	while (write(call.done, &failure, 1) < 0 && errno == EINTR) {}
	return NULL;
}

int tw_blas_start(void *routine, const tw_blas_arg *args, int count, int done) {
	started_call *call = malloc(sizeof *call);
	if (!call) return ENOMEM;
	*call = (started_call){.routine = routine, .count = count, .done = done};
	memcpy(call->args, args, count * sizeof *args);
	pthread_t thread;
	int failure = start_thread(&thread, run_started, call);
	if (failure) {
		free(call);
	} else {
		pthread_detach(thread);
	}
	return failure;
}

typedef float (*single_dot)(int, const void *, int, const void *, int);
typedef double (*double_dot)(int, const void *, int, const void *, int);
typedef void (*complex_dot)(int, const void *, int, const void *, int, void *);

void tw_blas_dots(void *routine, int is_complex, int element_size, int length, int64_t count,
	const char *x, int64_t x_step, const char *y, int64_t y_step, char *out) {
	enter(1);
	for (; count > 0; count--, x += x_step, y += y_step, out += element_size) {
		if (is_complex) {
			((complex_dot)routine)(length, x, 1, y, 1, out);
		} else if (element_size == sizeof(float)) {
			*(float *)out = ((single_dot)routine)(length, x, 1, y, 1);
		} else {
			*(double *)out = ((double_dot)routine)(length, x, 1, y, 1);
		}
	}
	leave();
}
