package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/worker"
)

// launch holds the options that only our own launchers pass. A launcher keeps the worker's input
// open for as long as it lives.
type launch struct {
	launched bool
	// linger is for input that crosses a network, whose end may only mean that a connection broke.
	linger            bool
	removeCredentials bool
}

// fromInput, as the credentials directory of a launched worker, means that the first line of its
// input holds the files, so that they reach neither a command line nor a disk.
const fromInput = "-"

func readCredentials(input *bufio.Reader) (*auth.Credentials, error) {
	line, err := input.ReadBytes('\n')
	if err != nil {
		return nil, fmt.Errorf("the launcher sent no credentials: %w", err)
	}
	var files struct{ Token, Cert, Key string }
	if json.Unmarshal(line, &files) != nil {
		return nil, fmt.Errorf("the launcher's credentials are not JSON")
	}
	return auth.New(files.Token, []byte(files.Cert), []byte(files.Key))
}

// awaitLauncher returns when the launcher is gone: its input has ended and, if the worker
// lingers, every client has left or its lease has ended.
func (l launch) awaitLauncher(input io.Reader, server *worker.Server, log *slog.Logger) {
	_, _ = io.Copy(io.Discard, input) // any end will do
	if l.linger && len(server.Status().GetClients()) > 0 {
		log.Info("lost the launcher; staying while clients hold leases")
		for len(server.Status().GetClients()) > 0 {
			time.Sleep(250 * time.Millisecond)
		}
	}
}
