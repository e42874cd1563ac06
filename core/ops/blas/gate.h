#include <stdint.h>

enum { TW_BLAS_MAX_ARGS = 18 };

// An argument is an address, or a scalar of up to 16 bytes that is passed by reference.
typedef struct {
	uint64_t value[2];
	uint64_t scalar;
} tw_blas_arg;

// Returns the library's handle, or NULL and the reason.
void *tw_blas_open(const char *path, char *reason, int reason_size);
void *tw_blas_symbol(void *library, const char *name);
// Must precede the library's first tw_blas_call.
void tw_blas_adopt(void *set_threads);
// Calls a Fortran routine, which may change its scalar arguments. Returns 0, or why it could not
// start the thread that the call needs.
int tw_blas_call(void *routine, tw_blas_arg *args, int count, int threads);
// Starts tw_blas_call, single-threaded and on a copy of args, on a new thread that then writes its
// result to `done`, as a byte. Returns 0 if it has started.
int tw_blas_start(void *routine, const tw_blas_arg *args, int count, int done);
// Calls a CBLAS dot routine for `count` pairs of vectors, which start `*_step` bytes apart.
void tw_blas_dots(void *routine, int is_complex, int element_size, int length, int64_t count,
	const char *x, int64_t x_step, const char *y, int64_t y_step, char *out);
