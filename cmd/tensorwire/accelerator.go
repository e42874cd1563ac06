package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tensorwire/tensorwire/core/accel"
	"github.com/tensorwire/tensorwire/core/pjrt/cuda"
)

const (
	// countCommand is for the worker itself, which must choose its GPUs before it starts the driver.
	countCommand = "count-gpus"
	// xlaLogVariable holds the least severity that XLA logs. Its failures reach us as errors anyway.
	xlaLogVariable = "TF_CPP_MIN_LOG_LEVEL"
)

type acceleratorOptions struct {
	// name is cuda.Name, a plugin's path, or "" for no accelerator.
	name        string
	memoryLimit string
	dump        string
	// place is this worker's among those of its host that divide the GPUs.
	place, workers int

	config accel.Config
}

func (o *acceleratorOptions) declare(flags *flag.FlagSet, getenv func(string) string) {
	flags.StringVar(&o.name, "accelerator", "", "also offer the devices of a `PLUGIN`: cuda, or the path of one for PJRT")
	flags.StringVar(&o.memoryLimit, "accelerator-memory-limit", "", "hold at most `SIZE` on each accelerator (default: 95% of a GPU's memory)")
	flags.StringVar(&o.dump, "dump-programs", getenv(accel.DumpVariable),
		"write the programs that are compiled for accelerators to `DIR` (default: $"+accel.DumpVariable+")")
	flags.IntVar(&o.place, "place-on-host", 0, "")
	flags.IntVar(&o.workers, "workers-on-host", 1, "")
}

func (o *acceleratorOptions) check() (err error) {
	switch {
	case o.place < 0 || o.place >= o.workers:
		return fmt.Errorf("a host of %d workers has no place %d", o.workers, o.place)
	case o.memoryLimit == "":
		return nil
	case o.name == "":
		return errors.New("--accelerator-memory-limit: it needs an accelerator")
	}
	if o.config.MemoryLimit, err = parseSize(o.memoryLimit); err != nil {
		return fmt.Errorf("--accelerator-memory-limit: %w", err)
	}
	return nil
}

// open returns nil if there is to be no accelerator.
func (o *acceleratorOptions) open(cpus int, log *slog.Logger) (_ *accel.Set, err error) {
	if o.name == "" {
		return nil, nil
	}
	o.config.CPUs, o.config.Log = cpus, log
	if o.dump != "" {
		if o.config.Observe, err = accel.DumpTo(o.dump, log); err != nil {
			return nil, fmt.Errorf("--dump-programs: %w", err)
		}
	}
	set, err := o.load(log.Enabled(context.Background(), slog.LevelDebug))
	if err != nil {
		return nil, fmt.Errorf("--accelerator: %s", strings.Join(strings.Fields(err.Error()), " ")) // launchers report this one line
	}
	return set, nil
}

func (o *acceleratorOptions) load(verbose bool) (_ *accel.Set, err error) {
	if _, given := os.LookupEnv(xlaLogVariable); !given && !verbose {
		_ = os.Setenv(xlaLogVariable, "3") // the name is valid
	}
	if o.config.Plugin = o.name; o.name != cuda.Name {
		if o.config.Plugin, err = filepath.Abs(o.name); err != nil {
			return nil, err
		}
		if _, err := os.Stat(o.config.Plugin); err != nil {
			return nil, fmt.Errorf("%q is neither %q nor the path of a PJRT plugin: %w", o.name, cuda.Name, errors.Unwrap(err))
		}
	}
	if !cuda.Names(o.config.Plugin) {
		return accel.Open(o.config)
	}
	if err := o.prepareCUDA(); err != nil {
		return nil, err
	}
	set, err := accel.Open(o.config)
	if err != nil {
		return nil, err
	}
	return set, set.CheckCompiler()
}

func (o *acceleratorOptions) prepareCUDA() error {
	installed, err := cuda.Find(o.config.Plugin)
	if err != nil {
		return err
	}
	o.config.Plugin = installed.Plugin
	if o.workers > 1 {
		gpus, err := countGPUsApart()
		if err != nil {
			return err
		}
		var own string
		own, o.config.Sharers = cuda.Share(os.Getenv(cuda.VisibleVariable), gpus, o.place, o.workers)
		if err := os.Setenv(cuda.VisibleVariable, own); err != nil {
			return err
		}
	}
	if _, err := cuda.CountGPUs(); err != nil {
		return err
	}
	return installed.Load()
}

func countGPUsApart() (int, error) {
	output, err := exec.Command("/proc/self/exe", countCommand).Output()
	if failed, ran := errors.AsType[*exec.ExitError](err); ran {
		err = errors.New(cmp.Or(strings.TrimPrefix(string(failed.Stderr), "tensorwire: "), "NVIDIA's driver ended with "+failed.Error()))
	}
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(output)))
}

func runCount() error {
	gpus, err := cuda.CountGPUs()
	if err == nil {
		fmt.Println(gpus)
	}
	return err
}

// logDevices says what the worker has found.
func (o *acceleratorOptions) logDevices(set *accel.Set) {
	for i, d := range set.Devices {
		facts := []any{"device", fmt.Sprint(set.Type, ":", i), "model", d.Model, "memory_limit", d.Stats().MemoryLimit, "plugin", o.config.Plugin}
		if cuda.Names(o.config.Plugin) {
			facts = append(facts, "visible", os.Getenv(cuda.VisibleVariable), "sharers", max(o.config.Sharers, 1))
		}
		o.config.Log.Info("offering an accelerator", facts...)
	}
}
