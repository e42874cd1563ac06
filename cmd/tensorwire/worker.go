package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	_ "github.com/tensorwire/tensorwire/core/ops/all" // registers the ops
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/worker"
)

const maxDevices = 1024

func runWorker(args []string) error {
	var config worker.Config
	var level slog.Level
	flags := flag.NewFlagSet("worker", flag.ContinueOnError)
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:0", "listen on `HOST:PORT`; port 0 picks a free one (default 127.0.0.1:0)")
	flags.StringVar(&config.Advertise, "advertise", "", "the `HOST:PORT` that other workers dial (default: the one that the client uses)")
	flags.IntVar(&config.Devices, "devices", 1, "offer `N` devices, which share the cores (default 1)")
	flags.StringVar(&config.DataDir, "data-dir", "", "let clients read and write files beneath `DIR`")
	flags.BoolVar(&config.Insecure, "insecure", false, "listen beyond loopback without a token and TLS")
	flags.StringVar(&config.Job, "job", "worker", "the job `NAME` that stock TensorFlow clients see")
	flags.IntVar(&config.Task, "task", 0, "the task number `N` that stock TensorFlow clients see")
	flags.TextVar(&level, "log-level", slog.LevelInfo, "log from `LEVEL` up: debug, info, warn or error (default info)")
	threads := flags.Int("threads", 0, "let a kernel use `N` threads (default: every core)")
	memoryLimit := flags.String("memory-limit", "", "fail ops that would take tensors over `SIZE`, such as 8GiB (default: 80% of the memory)")
	credentials := flags.String("credentials", "", "demand the credentials in `DIR`, which \"tensorwire credentials\" makes")
	launched := flags.Bool("launched", false, "")
	removeCredentials := flags.Bool("remove-credentials", false, "")
	rest, err := parse(flags, "[OPTIONS]", args)
	switch {
	case err != nil:
		return err
	case len(rest) > 0:
		return fmt.Errorf("worker takes only options, not %q", rest[0])
	case config.Devices < 1 || config.Devices > maxDevices:
		return fmt.Errorf("--devices must be from 1 to %d, not %d", maxDevices, config.Devices)
	}
	limit := defaultMemoryLimit()
	if *memoryLimit != "" {
		if limit, err = parseSize(*memoryLimit); err != nil {
			return fmt.Errorf("--memory-limit: %w", err)
		}
	}
	tensor.SetLimit(limit)
	parallel.SetThreads(*threads)
	if config.Credentials, err = auth.Load(*credentials); err != nil {
		return err
	}
	config.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	if !*removeCredentials {
		*credentials = ""
	}
	return serve(config, *launched, *credentials)
}

// serve runs until a signal comes. A launched worker also stops when its
// launcher does, which closes its input, and then removes its one-off credentials.
func serve(config worker.Config, launched bool, oneOffCredentials string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	signal.Ignore(syscall.SIGPIPE) // a log whose reader is gone must not end the worker
	server, err := worker.Start(config)
	if err != nil {
		return err
	}
	fmt.Println("listening on", server.Address())
	if launched {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // any end will do
			auth.Remove(oneOffCredentials)
			stop()
		}()
	}
	<-ctx.Done()
	stop()
	config.Log.Info("stopping")
	return server.Stop()
}
