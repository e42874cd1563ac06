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
	for (ptrdiff_t at = first * width; at < (first + n) * width; at += LINE) ask_at(elements, at);
}

INLINE void take(const struct tw_step *step, ptrdiff_t n, char *out, const char *const *values, char *spare, int repeated) {
	const char *in[TW_OPERANDS] = {values[step->operands[0]], values[step->operands[1]], values[step->operands[2]]};
	for (int i = 0; step->widen && i < step->arity; i++) {
		((tw_loop *)step->widen)(n, spare + i * TW_BLOCK, in[i], 0, 0, 0);
		in[i] = spare + i * TW_BLOCK;
	}
	((tw_loop *)step->run)(n, step->narrow ? spare : out, in[0], in[1], in[2], repeated);
	if (step->narrow) ((tw_loop *)step->narrow)(n, out, spare, 0, 0, 0);
}

// block_of returns how many elements are taken at a time.
INLINE ptrdiff_t block_of(const struct tw_step *steps, int count, const struct tw_input *inputs, int given, ptrdiff_t n, int mode) {
	int widths = 0, buffers = count > 1 || mode != TW_CACHED || steps->widen;
	for (int i = 0; i < given; i++) widths |= inputs[i].width, buffers |= inputs[i].kind == TW_REPEATED;
	for (int i = 0; i < count; i++) widths |= steps[i].width | (steps[i].widen ? sizeof(float32) : 0);
	return buffers ? TW_BLOCK >> (31 - __builtin_clz(widths)) : n + TW_UNIT;
}

// A plan is what all rows of a run share.
struct plan {
	const struct tw_step *steps;
	const struct tw_input *inputs;
	// live counts the steps that have not been joined to another.
	int count, live, given, mode;
	ptrdiff_t block, share;
	char *scratch;
	const char *values[2 * TW_MOST];
	// This is by step, as loops take it.
	uint8 repeated[TW_MOST];
};

// run_alone takes the whole blocks of a row for a program that is one loop, and returns how many elements those have.
// Such a loop can be so quick that finding its operands anew for each block would add a third.
INLINE ptrdiff_t run_alone(const struct plan *p, char *out, ptrdiff_t n, ptrdiff_t row) {
	const struct tw_step *step = p->steps + p->count - 1;
	const char *in[TW_OPERANDS];
	ptrdiff_t widths[TW_OPERANDS], done = 0;
	for (int i = 0; i < TW_OPERANDS; i++) {
		int which = step->operands[i < step->arity ? i : 0];
		const struct tw_input *input = p->inputs + which;
		widths[i] = input->kind == TW_REPEATED ? 0 : input->width;
		in[i] = widths[i] ? (char *)input->at + row * input->stride : p->scratch + which * TW_BLOCK;
	}
	for (const ptrdiff_t block = p->block; done + block <= n; done += block) {
		((tw_loop *)step->run)(block, out + done * step->width, in[0] + done * widths[0], in[1] + done * widths[1], in[2] + done * widths[2],
			p->repeated[p->count - 1]);
	}
	return done;
}

INLINE void run_row(struct plan *p, char *out, ptrdiff_t n, ptrdiff_t row) {
	const struct tw_step *steps = p->steps;
	const struct tw_input *inputs = p->inputs;
	const int count = p->count, given = p->given, mode = p->mode;
	const ptrdiff_t block = p->block, share = p->share, width = steps[count - 1].width;
	const char **values = p->values;
	char *scratch = p->scratch, *staging = scratch + (given + count - 1) * TW_BLOCK, *spare = staging + TW_BLOCK;
	for (int i = 0; i < given; i++) {
		if (inputs[i].kind != TW_REPEATED || (row > 0 && inputs[i].stride == 0)) continue;
		fill(scratch + i * TW_BLOCK, (char *)inputs[i].at + row * inputs[i].stride, inputs[i].width, n + TW_UNIT < block ? n + TW_UNIT : block);
	}
	const int alone = p->live == 1 && mode == TW_CACHED && !steps[count - 1].widen && n >= block;
	for (ptrdiff_t done = alone ? run_alone(p, out, n, row) : 0, some; done < n; done += some) {
		char *to = out + done * width;
		ptrdiff_t to_line = mode == TW_UNCACHED ? -(uintptr_t)to % LINE / width : 0;
		some = to_line ? to_line : block;
		some = n - done < some ? n - done : some;
		int padded = some < TW_UNIT, around = !padded && mode == TW_UNCACHED && (uintptr_t)to % LINE == 0;
		some = padded ? some : some & -TW_UNIT;
		for (int i = 0; i < given; i++) {
			if (inputs[i].kind == TW_REPEATED) continue;
			values[i] = (char *)inputs[i].at + row * inputs[i].stride + done * inputs[i].width;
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
			take(steps + i, padded ? TW_UNIT : some, own, values, spare, p->repeated[i]);
		}
		if (padded) memcpy(to, staging, some * width);
		for (ptrdiff_t at = 0; around && at < some * width; at += BYTES) store_around(to + at, *(VECTOR(uint64) *)(staging + at));
	}
}

static void run_program(const struct tw_step *steps, int count, const struct tw_input *inputs, int given, char *out,
	ptrdiff_t n, ptrdiff_t rows, int mode, char *scratch) {
	struct plan p;
	p.steps = steps, p.inputs = inputs, p.count = count, p.given = given, p.mode = mode, p.scratch = scratch;
	p.block = block_of(steps, count, inputs, given, n, mode);
	p.live = 0;
	for (int i = 0; i < count; i++) {
		p.live += steps[i].run != 0, p.repeated[i] = 0;
		for (int j = 0; j < steps[i].arity; j++) {
			int operand = steps[i].operands[j];
			p.repeated[i] |= (operand < given && inputs[operand].kind == TW_REPEATED) << j;
		}
	}
	p.share = (p.block + p.live - 1) / p.live;
	for (int i = 0; i < given + count; i++) p.values[i] = scratch + i * TW_BLOCK;
	for (ptrdiff_t row = 0; row < rows; row++) run_row(&p, out + row * n * steps[count - 1].width, n, row);
}
