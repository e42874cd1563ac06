// Package cache steers the processor's caches, for kernels whose data is too large for them.
// Only speed depends on it.
package cache

// Line is the size of a cache line.
const Line = 64
