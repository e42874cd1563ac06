package files

import (
	"os"

	"golang.org/x/sys/unix"
)

// exchange swaps two names of a folder in one step.
func exchange(folder *os.Root, a, b string) error {
	directory, err := folder.Open(".")
	if err != nil {
		return err
	}
	defer directory.Close()
	fd := int(directory.Fd())
	return unix.Renameat2(fd, a, fd, b, unix.RENAME_EXCHANGE)
}
