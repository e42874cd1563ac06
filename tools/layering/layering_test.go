// Package layering tests the rules about which packages may import which.
package layering

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

const (
	module = "github.com/tensorwire/tensorwire/"
	grpc   = "google.golang.org/grpc"
	// adapters holds all that speaks TensorFlow's protocol. It lies above the client and the
	// worker, so only the two programs, which plug it in, can name it.
	adapters = "core/tensorflow"
	// services is that protocol, which only the adapters may import.
	services = "proto/tfgrpc"
)

// layers lists the packages, lowest first. Each may import only those before it, and a subpackage
// counts as its parent.
var layers = []string{
	"proto", "core/lists", "core/status", "core/spill", "core/tensor", "core/device", "core/pjrt", "core/ops", "core/hlo", "core/shard", "core/rendezvous",
	"core/graph", "core/tfcodec", "core/exec", "core/accel", "core/function", "core/remote", "core/eager", "core/worker",
	"arrowio", adapters, "pybridge", "cmd",
}

// grpcLayers may import gRPC, or the packages under proto/ that do.
var grpcLayers = []string{"proto", "core/remote", "core/worker", adapters, "cmd"}

func TestRepositoryKeepsItsLayers(t *testing.T) {
	for _, violation := range violations(t, os.DirFS("../..")) {
		t.Error(violation)
	}
}

// A worker is asked for its capabilities, never for its kind.
func TestOnlyTheAdaptersNameTensorFlow(t *testing.T) {
	kind := regexp.MustCompile(`(?i)stock|tensorflow`)
	parseSources(t, os.DirFS("../../core"), parser.SkipObjectResolution, func(name string, file *ast.File) {
		ast.Inspect(file, func(node ast.Node) bool {
			if id, ok := node.(*ast.Ident); ok && kind.MatchString(id.Name) && !within("core/"+name, adapters) {
				t.Errorf("core/%s names %s", name, id.Name)
			}
			return true
		})
	})
}

func TestViolationsAreFound(t *testing.T) {
	files := fstest.MapFS{}
	for name, imported := range map[string]string{
		"proto/stubs/a.go":      grpc,
		"proto/messages/a.go":   "fmt",
		"core/tensor/a.go":      module + "core/ops/blas",
		"core/tensor/a_test.go": module + "core/eager",
		"core/ops/a.go":         module + "core/ops/blas",
		"core/graph/a.go":       module + "proto/messages",
		"core/exec/a.go":        module + "proto/stubs",
		"core/eager/a.go":       grpc + "/codes",
		"core/remote/shm/a.go":  grpc,
		"core/remote/a.go":      module + services,
		"core/tensorflow/a.go":  module + services,
		"core/worker/a.go":      module + adapters + "/tfserver",
		"core/extra/a.go":       "fmt",
	} {
		files[name] = &fstest.MapFile{Data: fmt.Appendf(nil, "package p\nimport %q", imported)}
	}
	want := []string{
		"core/eager imports gRPC through google.golang.org/grpc/codes",
		"core/exec imports gRPC through proto/stubs",
		"core/extra has no place in the list of layers",
		"core/remote imports proto/tfgrpc, which is for core/tensorflow alone",
		"core/tensor imports core/ops/blas, which is not below it",
		"core/worker imports core/tensorflow/tfserver, which is not below it",
	}
	if got := violations(t, files); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func violations(t *testing.T, root fs.FS) []string {
	imports := readImports(t, root)
	isGRPC := func(pkg string) bool { return within(pkg, grpc) }
	var found []string
	for _, pkg := range slices.Sorted(maps.Keys(imports)) {
		layer := layerOf(pkg)
		if layer < 0 {
			if within(pkg, "core") {
				found = append(found, pkg+" has no place in the list of layers")
			}
			continue
		}
		for _, imported := range imports[pkg] {
			name, ours := strings.CutPrefix(imported, module)
			if ours && layerOf(name) > layer {
				found = append(found, fmt.Sprintf("%s imports %s, which is not below it", pkg, name))
			}
			if name == services && !within(pkg, adapters) {
				found = append(found, fmt.Sprintf("%s imports %s, which is for %s alone", pkg, name, adapters))
			}
			stubs := ours && within(name, "proto") && slices.ContainsFunc(imports[name], isGRPC)
			if (stubs || isGRPC(imported)) && !slices.Contains(grpcLayers, layers[layer]) {
				found = append(found, fmt.Sprintf("%s imports gRPC through %s", pkg, name))
			}
		}
	}
	return slices.Compact(found)
}

// parseSources visits the non-test files. It parses them itself, because `go list` would skip
// the files of other platforms.
func parseSources(t *testing.T, root fs.FS, mode parser.Mode, visit func(name string, file *ast.File)) {
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && name != "." && strings.ContainsAny(entry.Name()[:1], "._") {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, mode)
		if err == nil {
			visit(name, file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// readImports returns the sorted imports of each package.
func readImports(t *testing.T, root fs.FS) map[string][]string {
	imports := map[string][]string{}
	parseSources(t, root, parser.ImportsOnly, func(name string, file *ast.File) {
		all := imports[path.Dir(name)]
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
			all = append(all, imported)
		}
		slices.Sort(all)
		imports[path.Dir(name)] = all
	})
	return imports
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(layer string) bool { return within(pkg, layer) })
}

func within(pkg, parent string) bool {
	return pkg == parent || strings.HasPrefix(pkg, parent+"/")
}
