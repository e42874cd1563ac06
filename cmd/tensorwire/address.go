package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"github.com/tensorwire/tensorwire/core/worker"
)

// parseAddress returns the host:port that text names for dialing, without a scheme or spaces.
func parseAddress(text string) (string, error) {
	bare := strings.TrimSuffix(strings.TrimSpace(text), "/")
	if scheme, rest, found := strings.Cut(bare, "://"); found && (strings.EqualFold(scheme, "grpc") || strings.EqualFold(scheme, "tcp")) {
		bare = rest
	}
	host, port, err := net.SplitHostPort(bare)
	host = strings.TrimSpace(host)
	number, _ := strconv.ParseUint(strings.TrimSpace(port), 10, 32) // 0 fails below
	if err != nil || !validHost(host) || number < 1 || number > 65535 {
		return "", fmt.Errorf("%q is not an address: write HOST:PORT or [IPv6]:PORT, with a port from 1 to 65535", text)
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

func validHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	return host != "" && !strings.ContainsFunc(host, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-", r)
	})
}

// parseAdvertise is parseAddress, but a host alone gets port 0, which stands for the worker's own.
func parseAdvertise(text string) (address string, err error) {
	if host := strings.Trim(text, "[]"); validHost(host) {
		address = net.JoinHostPort(host, "0")
	} else if address, err = parseAddress(text); err != nil {
		return "", err
	}
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host).IsUnspecified() {
		return "", fmt.Errorf("other workers cannot dial %s: name this host", host)
	}
	return address, nil
}

// applyTFConfig fills in the task's name and address from a TF_CONFIG, where given lacks their flags.
func applyTFConfig(text string, config *worker.Config, given map[string]bool) error {
	var parsed struct {
		Cluster map[string]json.RawMessage
		Task    struct {
			Type  string
			Index json.Number
		}
	}
	if err := json.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &parsed); err != nil {
		return fmt.Errorf(`it is not JSON like {"cluster": {"worker": ["host:port"]}, "task": {"type": "worker", "index": 0}}: %v`, err)
	}
	if job := strings.TrimSpace(parsed.Task.Type); job != "" && !given["job"] {
		config.Job = job
	}
	if parsed.Task.Index != "" && !given["task"] {
		var err error
		if config.Task, err = strconv.Atoi(parsed.Task.Index.String()); err != nil {
			return fmt.Errorf("%s is not a task number", parsed.Task.Index)
		}
	}
	if given["listen"] || len(parsed.Cluster) == 0 {
		return nil
	}
	if parsed.Task.Type == "" && parsed.Task.Index == "" && !given["task"] {
		return fmt.Errorf(`it does not say which task this is: add "task" to it, or pass --task or --listen`)
	}
	listed, err := taskAddress(parsed.Cluster[config.Job], config.Task)
	if err != nil {
		return fmt.Errorf("job %q %w", config.Job, err)
	}
	address, err := parseAddress(listed)
	if err != nil {
		return err
	}
	if !given["advertise"] {
		config.Advertise = address
	}
	// The name may be a service's or a NAT's, which no interface here has.
	config.Listen = address
	if host, port, _ := net.SplitHostPort(address); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		config.Listen = ":" + port
	}
	return nil
}

// taskAddress looks a task up in a job, which is a list, a dict by task number, or text with commas.
func taskAddress(job json.RawMessage, task int) (string, error) {
	var (
		text     string
		list     []string
		byNumber map[int]string
	)
	switch {
	case job == nil:
		return "", fmt.Errorf("is not in the cluster")
	case json.Unmarshal(job, &text) == nil:
		list = strings.Split(text, ",")
	case json.Unmarshal(job, &list) != nil && json.Unmarshal(job, &byNumber) != nil:
		return "", fmt.Errorf("is not a list of addresses")
	}
	if address, found := byNumber[task]; found {
		return address, nil
	}
	if task < 0 || task >= len(list) {
		return "", fmt.Errorf("has no task %d", task)
	}
	return list[task], nil
}
