//go:build race

package tensor

// scribble spoils freed memory, so that tests see a use after release: the
// race detector does not watch memory outside the Go heap.
func scribble(memory []byte) {
	for i := range memory[:min(len(memory), 4096)] {
		memory[i] = 0xdb
	}
}
