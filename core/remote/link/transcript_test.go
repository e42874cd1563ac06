package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/remote/wire"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// TestTranscripts joins two ends, a and b, by a network that moves nothing until it is told to.
// A transcript has comments (#), commands (>), and after each command all that it caused:
//
//	> connect                      new sockets for both lanes; what was in flight is lost
//	> connect claiming LANE N      the same, but b says that it has N control bytes or bulk messages
//	> cut                          the sockets break
//	> wait DURATION
//	> END item TEXT                an item takes 2 bytes more than its text
//	> END tensor NAME BYTES        its head takes 8 bytes more than its name
//	> END ping | close | status
//	> END reads LANE [BYTES]       of what is in flight, or all of it
//	> END full | room | fail       tensors find no memory; then they do, or never will
//
// A position is shown as control bytes, then whole bulk messages + bytes of the next.
func TestTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			live := tensor.LiveBytes()
			var got string
			synctest.Test(t, func(t *testing.T) { got = play(t, string(want)) })
			if leaked := tensor.LiveBytes() - live; leaked != 0 {
				t.Errorf("%d bytes of tensors are left", leaked)
			}
			if *update {
				_ = os.WriteFile(path, []byte(got), 0o644)
			} else if got != string(want) {
				t.Errorf("the transcript differs (-update rewrites it):\n%s", got)
			}
		})
	}
}

func play(t *testing.T, script string) string {
	ends := [2]*end{{name: "a"}, {name: "b"}}
	for _, e := range ends {
		e.link = New(e, time.Minute)
		defer e.link.Close(io.EOF)
	}
	var out strings.Builder
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		command, ok := strings.CutPrefix(line, "> ")
		if !ok {
			continue
		}
		if !run(ends, strings.Fields(command)) {
			t.Fatalf("unknown command: %s", line)
		}
		time.Sleep(10 * time.Millisecond) // on the bubble's clock, for the link's short timers
		synctest.Wait()
		for _, e := range ends {
			for _, event := range e.takeEvents() {
				fmt.Fprintf(&out, "  %s %s\n", e.name, event)
			}
		}
	}
	return out.String()
}

var lanes = map[string]int{"control": 0, "bulk": 1}

func run(ends [2]*end, words []string) (known bool) {
	switch words[0] {
	case "a":
		return ends[0].run(words[1], words[2:])
	case "b":
		return ends[1].run(words[1], words[2:])
	case "cut":
		for _, conn := range ends[0].conns {
			_ = conn.Close()
		}
	case "wait":
		duration, err := time.ParseDuration(words[1])
		time.Sleep(duration)
		return err == nil
	case "connect":
		connect(ends, words[1:])
	default:
		return false
	}
	return true
}

// connect does what the handshake does for each lane: both ends detach, swap positions, and attach.
func connect(ends [2]*end, claim []string) {
	var positions [2][2]*wirepb.Position // by end and lane
	for i, e := range ends {
		e.link.attaching.Lock()
		defer e.link.attaching.Unlock()
		positions[i] = [2]*wirepb.Position{e.link.detach(false), e.link.detach(true)}
	}
	if len(claim) == 3 {
		if n, _ := strconv.ParseUint(claim[2], 10, 64); claim[1] == "bulk" {
			positions[1][1].Messages = n
		} else {
			positions[1][0].Bytes = n
		}
	}
	for i, e := range ends {
		has := positions[i]
		e.note("has %d, %d+%d", has[0].GetBytes(), has[1].GetMessages(), has[1].GetBytes())
	}
	for lane := range 2 {
		shared := &pipe{}
		shared.changed.L = &shared.mu
		for i, e := range ends {
			e.conns[lane] = &pipeEnd{pipe: shared, side: i}
			if _, err := e.link.attach(lane == 1, e.conns[lane], positions[1-i][lane]); err != nil {
				e.note("cannot go on: %v", err)
			}
		}
	}
}

// end is a link with its handler and its sockets.
type end struct {
	name  string
	link  *Link
	conns [2]*pipeEnd // by lane

	mu      sync.Mutex
	events  []string
	full    bool
	waiting []func(err error) // the tensors that found no memory
	closed  bool
}

func (e *end) note(format string, args ...any) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.events = append(e.events, fmt.Sprintf(format, args...))
}

func pattern(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i + 1)
	}
	return data
}

func (e *end) run(command string, args []string) (known bool) {
	switch l := e.link; command {
	case "item":
		l.End(wire.AppendBytes(append(l.Begin(), byte(wire.Request)), args[0]), Now)
	case "tensor":
		size, _ := strconv.Atoi(args[1])
		t, _ := tensor.FromBytes(tensor.Uint8, tensor.Shape{size}, pattern(size))
		l.SendBulk([]byte(args[0]), t)
	case "ping":
		l.Ping()
	case "close":
		e.note("may have lost something: %v", l.Close(errors.New("by command")))
	case "status":
		e.note("is connected: %v, settled: %v", l.Connected(), l.Settled())
	case "reads":
		limit := 1 << 30
		if len(args) > 1 {
			limit, _ = strconv.Atoi(args[1])
		}
		e.conns[lanes[args[0]]].admit(limit)
	case "full", "room", "fail":
		e.mu.Lock()
		waiting := e.waiting
		e.full, e.waiting = command == "full", nil
		e.mu.Unlock()
		for _, resume := range waiting {
			resume(map[string]error{"fail": errors.New("no memory")}[command])
			synctest.Wait()
		}
	default:
		return false
	}
	return true
}

func (e *end) Items(batch []byte) error {
	d := wire.NewDecoder(batch)
	for d.More() {
		if kind := wire.Kind(d.Byte()); kind == wire.Request {
			e.note("gets item %s", d.Text())
		} else {
			e.link.HandleItem(kind, &d)
		}
	}
	return d.Err()
}

func (e *end) Place(_ []byte, dtype tensor.DType, shape tensor.Shape, _ tensor.Allocator) (*tensor.Tensor, exec.Later, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.full {
		t, err := tensor.Zeros(dtype, shape)
		return t, nil, err
	}
	return nil, func(resume func(*tensor.Tensor, error)) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.waiting = append(e.waiting, func(err error) {
			if err != nil {
				resume(nil, err)
			} else {
				resume(tensor.Zeros(dtype, shape))
			}
		})
	}, nil
}

func (e *end) Bulk(label []byte, t *tensor.Tensor, err error) {
	defer t.Release()
	switch {
	case err != nil:
		e.note("misses tensor %s: %v", label, err)
	case !bytes.Equal(t.Bytes(), pattern(t.Size())):
		e.note("gets tensor %s GARBLED", label)
	default:
		e.note("gets tensor %s", label)
	}
}

// takeEvents returns what the end handled, and then what it wrote, since the last call.
func (e *end) takeEvents() []string {
	if conn := e.conns[0]; conn != nil {
		for written := conn.takeWritten(); len(written) > 0; {
			written = written[e.noteFrame(written):]
		}
		if written := e.conns[1].takeWritten(); len(written) > 0 {
			e.note("writes %d bytes of bulk", len(written))
		}
	}
	if err := e.link.Err(); err != nil && !e.closed {
		e.closed = true
		e.note("is closed: %v", err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	events := e.events
	e.events = nil
	return events
}

func (e *end) noteFrame(frame []byte) (size int) {
	word := binary.LittleEndian.Uint32(frame)
	size = headerBytes + int(word&^pingFlag)
	var parts []string
	for d := wire.NewDecoder(frame[headerBytes:size]); d.More(); {
		switch wire.Kind(d.Byte()) {
		case wire.Keep:
			parts = append(parts, fmt.Sprint("keep ", d.Uint()))
		case wire.Resume:
			number := d.Uint()
			parts = append(parts, fmt.Sprint([]string{"drop ", "resend "}[d.Byte()], number))
		default:
			parts = append(parts, d.Text())
		}
	}
	if word&pingFlag != 0 {
		parts = append(parts, "ping")
	}
	field := func(i int) uint64 { return binary.LittleEndian.Uint64(frame[4+8*i:]) }
	e.note("writes [%s] acknowledging %d, %d+%d", strings.Join(parts, ", "), field(0), field(1), field(2))
	return size
}

// pipe is a socket. Its arrays are indexed by the side that the bytes go to.
type pipe struct {
	mu                         sync.Mutex
	changed                    sync.Cond
	closed                     bool
	written, inFlight, arrived [2][]byte
}

type pipeEnd struct {
	*pipe
	side int
}

func (p *pipeEnd) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return 0, io.ErrClosedPipe
	}
	to := 1 - p.side
	p.written[to], p.inFlight[to] = append(p.written[to], data...), append(p.inFlight[to], data...)
	return len(data), nil
}

func (p *pipeEnd) takeWritten() (written []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	written, p.written[1-p.side] = p.written[1-p.side], nil
	return written
}

func (p *pipeEnd) admit(limit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	flying := p.inFlight[p.side]
	n := min(limit, len(flying))
	p.arrived[p.side], p.inFlight[p.side] = append(p.arrived[p.side], flying[:n]...), flying[n:]
	p.changed.Broadcast()
}

func (p *pipeEnd) Read(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.arrived[p.side]) == 0 && !p.closed {
		p.changed.Wait()
	}
	if p.closed {
		return 0, io.EOF
	}
	n := copy(data, p.arrived[p.side])
	p.arrived[p.side] = p.arrived[p.side][n:]
	return n, nil
}

func (p *pipeEnd) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.changed.Broadcast()
	return nil
}
