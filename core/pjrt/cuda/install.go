// Package cuda prepares a process for NVIDIA's PJRT plugin, as pip installs it. It links nothing of
// NVIDIA's: the driver and the libraries are looked for when they are asked for.
package cuda

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tensorwire/tensorwire/core/status"
)

const (
	// Name stands for the plugin, wherever it is installed.
	Name = "cuda"
	// PathVariable lists the folders that pip installs into. Without it, python3 is asked.
	PathVariable = "TENSORWIRE_CUDA_PATH"

	pluginFile = "jax_plugins/xla_cuda13/xla_cuda_plugin.so"
	toolkit    = "nvidia/cu13"
	remedy     = "run `pip install 'tensorwire[cuda]'` on the worker's host"
)

// libraries lists what programs call, each after those that it needs.
var libraries = []string{
	toolkit + "/lib/libcudart.so.13", toolkit + "/lib/libnvrtc.so.13", toolkit + "/lib/libnvJitLink.so.13",
	toolkit + "/lib/libcublasLt.so.13", toolkit + "/lib/libcublas.so.13", toolkit + "/lib/libcufft.so.12",
	"nvidia/cudnn/lib/libcudnn.so.9",
}

// Names reports whether an accelerator is Name, or the path of that plugin.
func Names(accelerator string) bool {
	return accelerator == Name || strings.HasSuffix(accelerator, "/"+pluginFile)
}

// Installation is the plugin, and the folders that may hold NVIDIA's packages.
type Installation struct {
	Plugin  string
	folders []string
}

// Find takes an accelerator for which Names holds.
func Find(accelerator string) (*Installation, error) {
	in := &Installation{folders: filepath.SplitList(os.Getenv(PathVariable))}
	if site, isPath := strings.CutSuffix(accelerator, pluginFile); isPath {
		in.Plugin, in.folders = accelerator, slices.Insert(in.folders, 0, site)
		return in, nil
	}
	if _, given := os.LookupEnv(PathVariable); !given {
		in.folders = pythonFolders()
	}
	if in.Plugin = in.find(pluginFile); in.Plugin == "" {
		return nil, status.Errorf(status.NotFound, "the CUDA plugin is not installed: %s, or give the path of %s", remedy, filepath.Base(pluginFile))
	}
	return in, nil
}

func pythonFolders() []string {
	// Without a python3 there are none.
	listed, _ := exec.Command("python3", "-c", "import sys; print(*sys.path, sep='\\n')").Output()
	return strings.Split(string(listed), "\n")
}

// find returns the path of a file in the first folder that has it, or "". It never looks in the working directory.
func (in *Installation) find(file string) string {
	for _, folder := range in.folders {
		if path := filepath.Join(folder, file); filepath.IsAbs(path) {
			if _, err := os.Stat(path); err == nil {
				return path
			}
		}
	}
	return ""
}

// Load loads NVIDIA's libraries, pip's before the system's, and tells XLA where ptxas and libdevice
// are. The plugin would find only the libraries beside it, and only when a program first needs one.
func (in *Installation) Load() error {
	for _, library := range libraries {
		path := in.find(library)
		if path == "" {
			path = filepath.Base(library)
		}
		if _, err := open(path); err != nil {
			return status.Errorf(status.NotFound, "a library of NVIDIA's cannot be loaded (%v): %s", err, remedy)
		}
	}
	folder := "" // XLA then looks for the system's toolkit
	if ptxas := in.find(toolkit + "/bin/ptxas"); ptxas != "" {
		folder = filepath.Dir(filepath.Dir(ptxas))
	}
	flags, err := withOurFlags(os.Getenv("XLA_FLAGS"), folder)
	if err != nil {
		return err
	}
	return os.Setenv("XLA_FLAGS", flags)
}

// exactRounding makes float32 division IEEE 754's. XLA's own may be 2 ULP off, so that 49/49 need not be 1.
const exactRounding = "--xla_backend_extra_options=-nvptx-prec-divf32=2"

// withOurFlags puts ours before the user's, which so have the last word. Those may be in a file, as XLA allows.
func withOurFlags(given, toolkit string) (string, error) {
	if given = strings.TrimSpace(given); given != "" && given[0] != '-' {
		text, err := os.ReadFile(given)
		if err != nil {
			return "", status.Invalidf("XLA_FLAGS holds neither flags nor the name of a file: %v", err)
		}
		given = string(text)
	}
	flags := exactRounding
	if toolkit != "" {
		flags += fmt.Sprintf(` --xla_gpu_cuda_data_dir="%s"`, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(toolkit))
	}
	return strings.TrimSpace(flags + " " + given), nil
}
