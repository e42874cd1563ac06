// The runner takes a program's steps on one block after another, so that Go calls C once for all.

enum {
	LINE = 64,
	// AHEAD is how many blocks early a program that streams asks for its inputs.
	AHEAD = 2,
};

INLINE void fill(char *block, const char *element, int width, ptrdiff_t n) {
	uint64 word = 0;
	switch (width) {
	case 1: word = *(const uint8 *)element * 0x0101010101010101u; break;
	case 2: memcpy(&word, element, 2), word *= 0x0001000100010001u; break;
	case 4: memcpy(&word, element, 4), word *= 0x0000000100000001u; break;
	default: memcpy(&word, element, 8);
	}
	for (ptrdiff_t at = 0; at < n * width; at += BYTES) *(VECTOR(uint64) *)(block + at) = (words64){0} + word;
}

INLINE void ask_for(const char *elements, ptrdiff_t first, ptrdiff_t n, ptrdiff_t width) {
	for (ptrdiff_t at = first * width; at < (first + n) * width; at += LINE) __builtin_prefetch((char *)((uintptr_t)elements + at));
}

INLINE void take(const struct tw_step *step, ptrdiff_t n, char *out, const char *const *values, char *spare) {
	const char *in[TW_OPERANDS] = {values[step->operands[0]], values[step->operands[1]], values[step->operands[2]]};
	for (int i = 0; step->widen && i < step->arity; i++) {
		((tw_loop *)step->widen)(n, spare + i * TW_BLOCK, in[i], 0, 0);
		in[i] = spare + i * TW_BLOCK;
	}
	((tw_loop *)step->run)(n, step->narrow ? spare : out, in[0], in[1], in[2]);
	if (step->narrow) ((tw_loop *)step->narrow)(n, out, spare, 0, 0);
}

// block_of returns how many elements are taken at a time.
INLINE ptrdiff_t block_of(const struct tw_step *steps, int count, const struct tw_input *inputs, int given, ptrdiff_t n, int mode) {
	int widths = 0, buffers = count > 1 || mode != TW_CACHED || steps->widen;
	for (int i = 0; i < given; i++) widths |= inputs[i].width, buffers |= inputs[i].kind == TW_REPEATED;
	for (int i = 0; i < count; i++) widths |= steps[i].width | (steps[i].widen ? sizeof(float32) : 0);
	return buffers ? TW_BLOCK >> (31 - __builtin_clz(widths)) : n + TW_UNIT;
}

static void run_program(const struct tw_step *steps, int count, const struct tw_input *inputs, int given, char *out,
	ptrdiff_t n, int mode, char *scratch) {
	const char *values[2 * TW_MOST];
	char *staging = scratch + (given + count - 1) * TW_BLOCK, *spare = staging + TW_BLOCK;
	ptrdiff_t block = block_of(steps, count, inputs, given, n, mode), width = steps[count - 1].width;
	int live = 0;
	for (int i = 0; i < count; i++) live += steps[i].run != 0;
	ptrdiff_t share = (block + live - 1) / live;
	for (int i = 0; i < given + count; i++) values[i] = scratch + i * TW_BLOCK;
	for (int i = 0; i < given; i++) {
		if (inputs[i].kind == TW_REPEATED) fill(scratch + i * TW_BLOCK, (char *)inputs[i].at, inputs[i].width, n + TW_UNIT < block ? n + TW_UNIT : block);
	}
	for (ptrdiff_t done = 0, some; done < n; done += some) {
		char *to = out + done * width;
		ptrdiff_t to_line = mode == TW_UNCACHED ? -(uintptr_t)to % LINE / width : 0;
		some = to_line ? to_line : block;
		some = n - done < some ? n - done : some;
		int padded = some < TW_UNIT, around = !padded && mode == TW_UNCACHED && (uintptr_t)to % LINE == 0;
		some = padded ? some : some & -TW_UNIT;
		for (int i = 0; i < given; i++) {
			if (inputs[i].kind == TW_REPEATED) continue;
			values[i] = (char *)inputs[i].at + done * inputs[i].width;
			if (padded) { // with copies of an element, which take no slower path than it does
				fill(scratch + i * TW_BLOCK, values[i], inputs[i].width, TW_UNIT);
				values[i] = memcpy(scratch + i * TW_BLOCK, values[i], some * inputs[i].width);
			}
		}
		for (int i = 0, taken = 0; i < count; i++) {
			if (!steps[i].run) continue;
			// A processor that is asked for a whole block at once stalls until it comes, so each step asks for a share.
			if (mode != TW_CACHED && !padded) {
				ptrdiff_t from = AHEAD * block + taken++ * share;
				for (int j = 0; j < given; j++) {
					if (inputs[j].kind == TW_FAR) ask_for(values[j], from, share, inputs[j].width);
				}
				if (mode == TW_STREAMS) ask_for(to, from, share, width);
			}
			char *own = i + 1 < count || padded || around ? scratch + (given + i) * TW_BLOCK : to;
			take(steps + i, padded ? TW_UNIT : some, own, values, spare);
		}
		if (padded) memcpy(to, staging, some * width);
		for (ptrdiff_t at = 0; around && at < some * width; at += BYTES) store_around(to + at, *(VECTOR(uint64) *)(staging + at));
	}
}
