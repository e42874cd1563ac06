package worker

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"

	"github.com/tensorwire/tensorwire/core/accel"
	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/remote/wire"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// counters are the statistics of a session that go on counting for the worker after it has ended.
var counters = [...]struct{ stat, name, help string }{
	{"ops_run", "ops_total", "Ops run for Tensorwire clients."},
	{"bytes_sent", "sent_bytes_total", "Tensor data sent to Tensorwire clients and their other workers."},
	{"bytes_received", "received_bytes_total", "Tensor data received from Tensorwire clients and their other workers."},
}

// totals sums counters over the sessions that have ended.
type totals struct {
	mu    sync.Mutex
	ended [len(counters)]int64
	// shown is the latest scrape's. A session that is ending is in no sum for a moment, and a
	// counter that fell would read as a restart.
	shown [len(counters)]int64
}

// retire adds a session that is no longer listed.
func (t *totals) retire(s *session) {
	sent, received := s.peers.bytes()
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, n := range [...]int64{s.executor.OpsRun.Load(), sent + s.client.BytesSent.Load(), received + s.client.BytesReceived.Load()} {
		t.ended[i] += n
	}
}

// Metrics is a running metrics endpoint.
type Metrics struct {
	io.Closer
	URL string
}

// ServeMetrics serves Prometheus's text format at /metrics until the result is
// closed. It serves the same callers as the worker's own port.
func (s *Server) ServeMetrics(address string) (*Metrics, error) {
	config := s.config
	config.Listen = address
	listener, err := listen(config)
	if err != nil {
		return nil, err
	}
	scheme := "http"
	if config.Credentials.HasTLS() {
		settings := config.Credentials.ServerTLS()
		settings.NextProtos = []string{"http/1.1"}
		listener, scheme = tls.NewListener(listener, settings), "https"
	}
	server := &http.Server{
		Handler: http.HandlerFunc(s.scrape), ReadTimeout: greetingTimeout, WriteTimeout: greetingTimeout,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
	go server.Serve(listener) //nolint:errcheck // it ends only by Close
	return &Metrics{server, fmt.Sprintf("%s://%s/metrics", scheme, listener.Addr())}, nil
}

type connKey struct{}

func (s *Server) scrape(w http.ResponseWriter, request *http.Request) {
	switch refusal := s.checkUser(request.Context().Value(connKey{}).(net.Conn)); {
	case refusal != nil:
		http.Error(w, refusal.Error(), http.StatusForbidden)
	case s.config.Credentials.Check(strings.TrimPrefix(request.Header.Get(auth.Header), auth.Scheme)) != nil:
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "send the worker's token as a bearer token", http.StatusUnauthorized)
	case request.URL.Path != "/metrics":
		http.NotFound(w, request)
	default:
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		s.writeMetrics(w)
	}
}

// writeMetrics needs no client library: the names are fixed, and no label comes from a client.
func (s *Server) writeMetrics(w io.Writer) {
	write := func(kind, name, labels, help string, value int64) {
		fmt.Fprintf(w, "# HELP tensorwire_%[1]s %[2]s\n# TYPE tensorwire_%[1]s %[3]s\ntensorwire_%[1]s%[4]s %[5]d\n", name, help, kind, labels, value)
	}
	// Read before the sessions are listed, so that none is counted twice.
	s.totals.mu.Lock()
	sums := s.totals.ended
	s.totals.mu.Unlock()
	var connected, tensors int64
	sessions := s.allSessions()
	for _, session := range sessions {
		stats := session.stats()
		for i, counter := range counters {
			sums[i] += stats[counter.stat]
		}
		if tensors += stats["live_tensors"]; session.client.Connected() {
			connected++
		}
	}
	s.totals.mu.Lock()
	for i := range sums {
		sums[i] = max(sums[i], s.totals.shown[i])
	}
	s.totals.shown = sums
	s.totals.mu.Unlock()

	write("gauge", "build_info", fmt.Sprintf("{version=%q}", wire.Version), "The release, as a label.", 1)
	write("gauge", "start_time_seconds", "", "When the worker started, in Unix time.", s.started.Unix())
	write("gauge", "devices", "", "Devices offered.", int64(s.config.Devices))
	write("gauge", "memory_bytes", "", "Memory that tensors hold.", tensor.LiveBytes())
	write("gauge", "memory_limit_bytes", "", "Memory that tensors may hold.", tensor.Limit())
	write("gauge", "spilled_bytes", "", "Disk space that spilled tensors hold.", tensor.SpilledBytes())
	write("gauge", "clients", "", "Tensorwire clients whose lease has not ended.", int64(len(sessions)))
	write("gauge", "connected_clients", "", "Tensorwire clients that are connected.", connected)
	write("gauge", "tensors", "", "Tensors and variables that Tensorwire clients hold.", tensors)
	write("gauge", "published", "", "Published tensors and variables.", int64(len(s.published.names())))
	write("gauge", "goroutines", "", "Goroutines.", int64(runtime.NumGoroutine()))
	for i, counter := range counters {
		write("counter", counter.name, "", counter.help, sums[i])
	}
	if set := s.config.Accelerators; set != nil {
		writeAcceleratorMetrics(w, set)
	}
}

func writeAcceleratorMetrics(w io.Writer, set *accel.Set) {
	begin := func(kind, name, help string) {
		fmt.Fprintf(w, "# HELP tensorwire_accelerator_%[1]s %[2]s\n# TYPE tensorwire_accelerator_%[1]s %[3]s\n", name, help, kind)
	}
	each := func(kind, name, help string, value func(accel.Stats) int64) {
		begin(kind, name, help)
		for i, d := range set.Devices {
			fmt.Fprintf(w, "tensorwire_accelerator_%s{device=\"%s:%d\",model=%q} %d\n", name, set.Type, i, d.Model, value(d.Stats()))
		}
	}
	each("gauge", "memory_bytes", "Memory that tensors hold.", func(of accel.Stats) int64 { return of.LiveBytes })
	each("gauge", "memory_limit_bytes", "Memory that tensors and running programs may hold.", func(of accel.Stats) int64 { return of.MemoryLimit })
	each("counter", "launches_total", "Programs run.", func(of accel.Stats) int64 { return of.Launches })
	each("counter", "host_ops_total", "Ops that the CPU ran in its place.", func(of accel.Stats) int64 { return of.HostOps })
	begin("counter", "compiles_total", "Programs compiled.")
	fmt.Fprintln(w, "tensorwire_accelerator_compiles_total", set.Devices[0].Stats().Compiles)
}
