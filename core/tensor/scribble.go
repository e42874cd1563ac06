//go:build !race

package tensor

func scribble([]byte) {}
