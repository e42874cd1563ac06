// What Go and the loops share. Go passes addresses as integers, and keeps their memory alive.

#include <stddef.h>
#include <stdint.h>

enum {
	// Loops take a multiple of TW_UNIT elements. The runner pads the rest.
	TW_UNIT = 64,
	// All of a program's steps are taken on so many bytes of its widest value at a time.
	TW_BLOCK = 2048,
	// TW_MOST bounds a program's inputs, and its steps.
	TW_MOST = 32,
	TW_OPERANDS = 3,
};

// How a program treats the caches.
enum { TW_CACHED, TW_STREAMS, TW_UNCACHED };

// The kinds of input: one that is in the caches, one that may not be, and a single element for each row.
enum { TW_NEAR, TW_FAR, TW_REPEATED };

struct tw_step {
	// These are loops. If there is one to widen, the operands pass through it, and the result through any to narrow.
	// A step with none to run has been joined to the next.
	uintptr_t run, widen, narrow;
	int32_t arity, width, widths[TW_OPERANDS];
	// They number the program's inputs first, and then its steps.
	int32_t operands[TW_OPERANDS];
};

struct tw_input {
	uintptr_t at;
	// The bytes from one row to the next.
	ptrdiff_t stride;
	int32_t width, kind;
};

// A runner computes rows of n elements, one after another in out.
// The scratch has a block for each input, step and operand, and is aligned to a cache line.
typedef void tw_runner(const struct tw_step *steps, int count, const struct tw_input *inputs, int given, char *out,
	ptrdiff_t n, ptrdiff_t rows, int mode, char *scratch);
// A bit of `repeated` promises that all elements of that operand are the same.
typedef void tw_loop(ptrdiff_t n, void *out, const void *x, const void *y, const void *z, int repeated);
typedef void tw_fold(void *out, const void *x, const void *y, ptrdiff_t count, ptrdiff_t n, ptrdiff_t stride);

struct tw_entry {
	const char *name;
	void (*code)(void);
};

// Each lists the code for one kind of CPU, up to an entry with no name.
extern const struct tw_entry tw_avx2[], tw_avx512[];
