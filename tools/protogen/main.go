// Command protogen generates the Go code of every .proto file under proto/, without protoc.
// Imports are written from the repository's root, and each output goes beside its source.
//
// It is a module of its own, to keep the compiler and plugins out of Tensorwire's dependencies.
// Run it from its directory, or through `make generate` and `make check-generated`.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"
)

const root = "../.."

func main() {
	check := flag.Bool("check", false, "change nothing, and fail if the generated code is stale")
	flag.Parse()
	if err := run(*check); err != nil {
		fmt.Fprintln(os.Stderr, "protogen:", err)
		os.Exit(1)
	}
}

func run(check bool) error {
	want, err := generate()
	if err != nil {
		return err
	}
	stale, err := staleFiles(want)
	if err != nil {
		return err
	}
	if check && len(stale) > 0 {
		return fmt.Errorf("run `make generate`; these files are stale: %s", strings.Join(stale, ", "))
	}
	for _, name := range stale {
		if content, ok := want[name]; ok {
			err = os.WriteFile(filepath.Join(root, name), content, 0o644)
		} else {
			err = os.Remove(filepath.Join(root, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// generate returns the content that each generated file should have.
func generate() (map[string][]byte, error) {
	request, err := compile()
	if err != nil {
		return nil, err
	}
	input, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, plugin := range []string{"protoc-gen-go", "protoc-gen-go-grpc"} {
		cmd := exec.Command("go", "tool", plugin)
		cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
		output, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", plugin, err)
		}
		var response pluginpb.CodeGeneratorResponse
		if err := proto.Unmarshal(output, &response); err != nil {
			return nil, fmt.Errorf("%s: %w", plugin, err)
		}
		if response.Error != nil {
			return nil, fmt.Errorf("%s: %s", plugin, response.GetError())
		}
		for _, file := range response.File {
			files[file.GetName()] = []byte(file.GetContent())
		}
	}
	return files, nil
}

// compile returns the request that protoc would hand to a plugin.
func compile() (*pluginpb.CodeGeneratorRequest, error) {
	sources, err := find(".proto")
	if err != nil {
		return nil, err
	}
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: []string{root}}),
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	files, err := compiler.Compile(context.Background(), sources...)
	if err != nil {
		return nil, err
	}
	request := &pluginpb.CodeGeneratorRequest{
		FileToGenerate: sources,
		Parameter:      proto.String("paths=source_relative"),
	}
	// Plugins need each file after those that it imports.
	added := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if added[file.Path()] {
			return
		}
		added[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
	}
	for _, file := range files {
		add(file)
	}
	return request, nil
}

// staleFiles lists the generated files that are missing, differ from want, or have lost their source.
func staleFiles(want map[string][]byte) ([]string, error) {
	existing, err := find(".pb.go")
	if err != nil {
		return nil, err
	}
	stale := slices.DeleteFunc(existing, func(name string) bool { return want[name] != nil })
	for _, name := range slices.Sorted(maps.Keys(want)) {
		have, err := os.ReadFile(filepath.Join(root, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if !bytes.Equal(have, want[name]) {
			stale = append(stale, name)
		}
	}
	return stale, nil
}

// find lists the files under proto/ that end in suffix, by their path from the root.
func find(suffix string) ([]string, error) {
	var names []string
	err := fs.WalkDir(os.DirFS(root), "proto", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, suffix) {
			names = append(names, name)
		}
		return err
	})
	return names, err
}
