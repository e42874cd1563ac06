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

void tw_blas_adopt(void *setter) {
	pthread_mutex_lock(&mutex);
	int first = !set_threads;
	set_threads = (void (*)(int))setter;
	current_threads = 0;
	pthread_mutex_unlock(&mutex);
	if (!first) return;
	// Registered after the library's own handlers, these run before them.
	pthread_atfork(drain, reopen, reopen_in_child);
#ifdef __GLIBC__
	on_exit(before_exit, NULL);
#else
	atexit(drain);
#endif
}

static void enter(int threads) {
	pthread_mutex_lock(&mutex);
	while (draining || callers == MAX_CALLERS) pthread_cond_wait(&changed, &mutex);
	if (!callers && threads != current_threads) set_threads(current_threads = threads);
	callers++;
	pthread_mutex_unlock(&mutex);
}

static void leave(void) {
	pthread_mutex_lock(&mutex);
	callers--;
	reopen();
}

typedef uintptr_t word;
typedef void (*routine18)(word, word, word, word, word, word, word, word, word, word, word, word,
	word, word, word, word, word, word);

void tw_blas_call(void *routine, tw_blas_arg *args, int count, int threads) {
	// Fortran takes the length of each character argument after all the others, and the caller
	// clears the stack, so every routine can be given the same number of words.
	word w[TW_BLAS_MAX_ARGS];
	for (int i = 0; i < TW_BLAS_MAX_ARGS; i++) {
		w[i] = i >= count ? 1 : args[i].scalar ? (word)args[i].value : (word)args[i].value[0];
	}

	enter(threads);
	((routine18)routine)(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11],
		w[12], w[13], w[14], w[15], w[16], w[17]);
	leave();
}

typedef struct {
	void *routine;
	tw_blas_arg args[TW_BLAS_MAX_ARGS];
	int count, done;
} started_call;

static void *run_started(void *argument) {
	started_call call = *(started_call *)argument;
	free(argument);
	tw_blas_call(call.routine, call.args, call.count, 1);
	while (write(call.done, "", 1) < 0 && errno == EINTR) {}
	return NULL;
}

int tw_blas_start(void *routine, const tw_blas_arg *args, int count, int done) {
	started_call *call = malloc(sizeof *call);
	if (!call) return ENOMEM;
	*call = (started_call){.routine = routine, .count = count, .done = done};
	memcpy(call->args, args, count * sizeof *args);
	// The thread inherits this mask, and so leaves signals to Go's threads and Python's.
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_t thread;
	int failure = pthread_create(&thread, NULL, run_started, call);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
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
