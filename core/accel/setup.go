package accel

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/tensorwire/tensorwire/core/status"
)

// DumpVariable names the folder for DumpTo, where no option does.
const DumpVariable = "TENSORWIRE_DUMP_PROGRAMS"

// DumpTo returns a Config.Observe that writes each program to a file that is named by its content.
// Several processes may share the folder.
func DumpTo(folder string, log *slog.Logger) (func(text []byte), error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	return func(text []byte) {
		sum := sha256.Sum256(text)
		path := filepath.Join(folder, fmt.Sprintf("%x.mlir", sum[:8]))
		partial := fmt.Sprintf("%s.%d", path, os.Getpid())
		err := os.WriteFile(partial, text, 0o600)
		if err == nil {
			err = os.Rename(partial, path)
		}
		if err != nil {
			_ = os.Remove(partial) // it may not be there
			log.Warn("cannot dump a program", "error", err)
		}
	}, nil
}

// CheckCompiler compiles a program that needs all of a GPU's toolchain. Without that every
// program would be refused, and so every op would run on the CPU.
func (s *Set) CheckCompiler() error {
	executable, err := s.compiler.client.Compile([]byte(`
		func.func public @main(%x: tensor<8xf64>) -> tensor<8xf64> {
			%y = stablehlo.sine %x : tensor<8xf64>
			return %y : tensor<8xf64>
		}`))
	if err != nil {
		return status.Prefixf(err, "the plugin cannot compile")
	}
	executable.Free()
	return nil
}
