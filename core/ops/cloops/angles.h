// far_angle is vec's reduceFarAngle, for the few lanes that need it. It takes a finite x of at least 2^16 in size,
// and gives an r such that x = r + quadrant π/2 modulo 2π.
static __attribute__((noinline)) double far_angle(double x, int *quadrant) {
	static const uint64 two_over_pi[] = {
		0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
		0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
		0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
		0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
		0xf0cfbc209af4361d,
	};
	typedef unsigned __int128 wide;
	uint64 raw, digits[3];
	memcpy(&raw, &x, sizeof raw);
	uint64 mantissa = raw << 12 >> 12 | (uint64)1 << 52;
	int first = (int)(raw << 1 >> 53) - 1075 - 2 + 64;
	for (int i = 0; i < 3; i++) {
		digits[i] = ((wide)two_over_pi[first / 64 + i] << 64 | two_over_pi[first / 64 + i + 1]) >> (64 - first % 64);
	}
	wide product = ((wide)(mantissa * digits[0]) << 64) + (wide)mantissa * digits[1] + ((wide)mantissa * digits[2] >> 64);
	// Read as signed, the fraction is the distance to the nearest whole number.
	int64 hi = (int64)(product >> 62);
	uint64 lo = (uint64)product << 2;
	double fraction = (double)(hi >> 11) * 0x1p-53 + (double)((uint64)(hi & 0x7ff) << 42 | lo >> 22) * 0x1p-106;
	fraction += (double)(lo & 0x3fffff) * 0x1p-128;
	double r = __builtin_fma(fraction, HALF_PI_HI, fraction * HALF_PI_MID);
	int quarters = (int)((product + ((wide)1 << 125)) >> 126);
	*quadrant = x < 0 ? -quarters : quarters;
	return x < 0 ? -r : r;
}
