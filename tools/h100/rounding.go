package main

import (
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/tensorwire/tensorwire/core/status"
)

// divideAndRoot is as the lowerings write those.
const divideAndRoot = `func.func public @main(%a: tensor<64xf32>, %b: tensor<64xf32>) -> tensor<64xf32> {
  %quotient = stablehlo.divide %a, %b : tensor<64xf32>
  %wide = stablehlo.convert %quotient : (tensor<64xf32>) -> tensor<64xf64>
  %wideRoot = stablehlo.sqrt %wide : tensor<64xf64>
  %root = stablehlo.convert %wideRoot : (tensor<64xf64>) -> tensor<64xf32>
  return %root : tensor<64xf32>
}`

// checkRounding ends the process unless the plugin picks the instructions that round a quotient and a root correctly.
func checkRounding(plugin string) {
	folder := status.Must(os.MkdirTemp("", "h100"))
	program := filepath.Join(folder, "program.mlir")
	if err := os.WriteFile(program, []byte(divideAndRoot), 0o600); err != nil {
		log.Fatal(err)
	}
	c := &child{plugin: plugin, environment: append(os.Environ(), "XLA_FLAGS=--xla_dump_emitter_re=.* --xla_dump_to="+folder)}
	code := c.compile(program)
	c.stop()
	for _, file := range status.Must(filepath.Glob(filepath.Join(folder, "*.ptx"))) {
		code += string(status.Must(os.ReadFile(file)))
	}
	_ = os.RemoveAll(folder) // it is in the temporary folder
	if !strings.Contains(code, "div.rn.f32") || !strings.Contains(code, "sqrt.rn.") {
		log.Fatal("float32 division or sqrt is not rounded correctly:\n", code)
	}
}
