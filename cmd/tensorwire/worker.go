package main

import (
	"bufio"
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tensorwire/tensorwire/core/device"
	_ "github.com/tensorwire/tensorwire/core/ops/all" // registers the ops
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/remote/wire"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfserver"
	"github.com/tensorwire/tensorwire/core/worker"
)

const (
	maxCount            = 1024 // of devices or threads
	credentialsVariable = "TENSORWIRE_CREDENTIALS"
)

type workerOptions struct {
	worker.Config
	launch
	credentials string
	metrics     string
	memoryLimit int64 // 0 for the default
	spillDir    string
	threads     int
	accelerator acceleratorOptions
	grace       time.Duration
}

// parseWorker reads the command line and then, unless a launcher wrote that, the environment.
func parseWorker(args []string, getenv func(string) string) (o workerOptions, err error) {
	var level slog.Level
	flags := flag.NewFlagSet("worker", flag.ContinueOnError)
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:0", "listen on `HOST:PORT`; port 0 picks a free one (default: from $TF_CONFIG, else 127.0.0.1:0)")
	flags.StringVar(&o.Advertise, "advertise", "", "the `HOST[:PORT]` that other workers dial (default: the one that the client uses)")
	flags.IntVar(&o.Devices, "devices", 1, "offer `N` devices, which share the cores (default 1)")
	flags.StringVar(&o.DataDir, "data-dir", "", "let clients read and write files beneath `DIR`")
	flags.StringVar(&o.spillDir, "spill-dir", "", "keep the tensors that do not fit the memory limit in an unnamed file in `DIR`")
	flags.BoolVar(&o.Insecure, "insecure", false, "without credentials, serve anyone, even beyond loopback (default: this user only)")
	flags.StringVar(&o.Job, "job", "worker", "the job `NAME` that stock TensorFlow clients see (default: from $TF_CONFIG, else worker)")
	flags.IntVar(&o.Task, "task", 0, "the task number `N` that stock TensorFlow clients see (default: from $TF_CONFIG, else 0)")
	flags.IntVar(&o.threads, "threads", 0, "let a kernel use `N` threads (default: the cores, shared among this host's workers)")
	flags.StringVar(&o.credentials, "credentials", "", "demand the credentials in `DIR`, which \"tensorwire credentials\" makes (default: $"+credentialsVariable+")")
	flags.StringVar(&o.metrics, "metrics", "", "serve Prometheus metrics on `[HOST:]PORT`, with the same credentials (default host 127.0.0.1)")
	flags.DurationVar(&o.grace, "grace", 25*time.Second, "after SIGTERM, give clients at most `TIME` to move their meshes' shards to other workers (default 25s)")
	flags.TextVar(&level, "log-level", slog.LevelInfo, "log from `LEVEL` up: debug, info, warn or error (default info)")
	format := flags.String("log-format", "text", "log in `FORMAT`: text or json (default text)")
	memoryLimit := flags.String("memory-limit", "", "hold at most `SIZE`, such as 8GiB (default: 80% of the memory, or of this worker's share of its cgroup's)")
	o.accelerator.declare(flags, getenv)
	flags.BoolVar(&o.launched, "launched", false, "")
	flags.BoolVar(&o.linger, "linger", false, "")
	flags.BoolVar(&o.removeCredentials, "remove-credentials", false, "")
	rest, err := parse(flags, "[OPTIONS]", args)
	if err != nil {
		return o, err
	}
	if len(rest) > 0 {
		return o, fmt.Errorf("worker takes only options, not %q", rest[0])
	}
	given := map[string]bool{}
	flags.Visit(func(f *flag.Flag) { given[f.Name] = true })

	if !o.launched {
		o.credentials = cmp.Or(o.credentials, getenv(credentialsVariable))
		if text := strings.TrimSpace(getenv("TF_CONFIG")); text != "" {
			if err := applyTFConfig(text, &o.Config, given); err != nil {
				return o, fmt.Errorf("TF_CONFIG: %w", err)
			}
		}
	}
	if o.Advertise != "" {
		if o.Advertise, err = parseAdvertise(o.Advertise); err != nil {
			return o, fmt.Errorf("--advertise: %w", err)
		}
	}
	if o.metrics != "" && !strings.Contains(o.metrics, ":") {
		o.metrics = "127.0.0.1:" + o.metrics
	}
	if *memoryLimit != "" {
		if o.memoryLimit, err = parseSize(*memoryLimit); err != nil {
			return o, fmt.Errorf("--memory-limit: %w", err)
		}
	}
	switch logging := (&slog.HandlerOptions{Level: level}); *format {
	case "text":
		o.Log = slog.New(slog.NewTextHandler(os.Stderr, logging))
	case "json":
		o.Log = slog.New(slog.NewJSONHandler(os.Stderr, logging))
	default:
		return o, fmt.Errorf("--log-format must be text or json, not %q", *format)
	}
	if err := o.accelerator.check(); err != nil {
		return o, err
	}
	return o, o.check()
}

func (o workerOptions) check() error {
	switch {
	case o.Devices < 1 || o.Devices > maxCount:
		return fmt.Errorf("--devices must be from 1 to %d, not %d", maxCount, o.Devices)
	case o.threads < 0 || o.threads > maxCount:
		return fmt.Errorf("--threads must be from 1 to %d, not %d", maxCount, o.threads)
	case o.grace < 0:
		return fmt.Errorf("--grace must not be negative, as %v is", o.grace)
	case !device.ValidJob(o.Job):
		return fmt.Errorf("--job must be a letter and then letters, digits, _ and -, not %q", o.Job)
	case o.Task < 0 || o.Task > math.MaxInt32:
		return fmt.Errorf("--task must be from 0 to %d, not %d", math.MaxInt32, o.Task)
	}
	return nil
}

// runWorker serves until a signal comes or, if it was launched, until its launcher is gone.
func runWorker(args []string) error {
	o, err := parseWorker(args, os.Getenv)
	if err != nil {
		return err
	}
	input := bufio.NewReader(os.Stdin)
	if o.launched && o.credentials == fromInput {
		o.Credentials, err = readCredentials(input)
	} else {
		o.Credentials, err = auth.Load(o.credentials)
	}
	if err != nil {
		return err
	}
	area, err := startSpilling(o.spillDir)
	if err != nil {
		return fmt.Errorf("--spill-dir: %w", err)
	}
	if area == nil {
		tensor.AllowLoans()
	}
	var serving atomic.Bool
	limitMemory(o.memoryLimit, area, o.accelerator.name != "", func(workers int) {
		if serving.Load() {
			o.Log.Info("sharing the cgroup's memory", "workers", workers, "memory_limit", tensor.Limit())
		}
	})
	parallel.SetThreads(o.threads)
	joinOthers := func() {}
	if o.threads == 0 {
		joinOthers = shareCores(o.Log)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	signal.Ignore(syscall.SIGPIPE) // a log whose reader is gone must not end the worker
	if o.Accelerators, err = o.accelerator.open(o.Devices, o.Log); err != nil {
		return err
	}
	o.Adapter = tfserver.New()
	server, err := worker.Start(o.Config)
	if err != nil {
		return err
	}
	var metrics *worker.Metrics
	if o.metrics != "" {
		if metrics, err = server.ServeMetrics(o.metrics); err != nil {
			return fmt.Errorf("--metrics: %w", err)
		}
		defer metrics.Close()
	}
	// This line comes first even where the log shares its stream.
	fmt.Println("listening on", server.Address())
	serving.Store(true)
	o.Log.Info("serving", "address", server.Address(), "version", wire.Version, "pid", os.Getpid(),
		"devices", o.Devices, "memory_limit", tensor.Limit(), "tls", o.Credentials.HasTLS())
	if o.Accelerators != nil {
		o.accelerator.logDevices(o.Accelerators)
	}
	if metrics != nil {
		o.Log.Info("serving metrics", "url", metrics.URL)
	}
	if area != nil && area.InMemory() {
		o.Log.Warn("the spill directory is on tmpfs, so what is spilled still takes this host's memory", "dir", o.spillDir)
	}
	joinOthers()
	if o.launched {
		go func() {
			o.awaitLauncher(input, server, o.Log)
			if o.removeCredentials {
				auth.Remove(o.credentials)
			}
			stop()
		}()
	}
	select {
	case <-ctx.Done():
		o.Log.Info("stopping")
	case <-terminated:
		o.Log.Info("stopping")
		leaving, cancel := context.WithTimeout(ctx, o.grace)
		defer cancel()
		if late := server.Leave(leaving); late > 0 {
			o.Log.Warn("stopping before all clients have moved their shards", "clients", late)
		}
	}
	stop()
	signal.Stop(terminated)
	return server.Stop()
}
