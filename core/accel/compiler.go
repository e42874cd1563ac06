package accel

import (
	"container/list"
	"crypto/sha256"
	"log/slog"
	"runtime"
	"sync"

	"github.com/tensorwire/tensorwire/core/pjrt"
)

// maxCompiled bounds the programs that are kept. The one that was used longest ago goes first.
const maxCompiled = 1024

// compiler compiles each text once, for all clients, on threads that nothing else needs.
type compiler struct {
	client  *pjrt.Client
	observe func(text []byte)
	log     *slog.Logger
	// running has an entry for each compile. There is always room for one beside a long one.
	running chan struct{}

	mu       sync.Mutex
	byText   map[[sha256.Size]byte]*compiled
	byUse    list.List // of the same, the latest first
	compiles int64
}

// compiled is a program that has been given to the compiler.
type compiled struct {
	// executable or err is set once done is closed.
	done       chan struct{}
	executable *pjrt.Executable
	err        error

	owner *compiler
	text  [sha256.Size]byte
	// place is nil once it has been dropped, and users counts the launches that then keep it.
	place *list.Element
	users int
}

func (c *compiler) start(client *pjrt.Client, observe func([]byte), log *slog.Logger) {
	c.client, c.observe, c.log = client, observe, log
	c.running, c.byText = make(chan struct{}, max(runtime.GOMAXPROCS(0), 4)), map[[sha256.Size]byte]*compiled{}
}

func (c *compiler) counts() (compiles, kept int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.compiles, int64(len(c.byText))
}

// find returns the program with that text, and starts to compile it if it is new.
func (c *compiler) find(text []byte) *compiled {
	key := sha256.Sum256(text)
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.byText[key]; p != nil {
		return p
	}
	p := &compiled{done: make(chan struct{}), owner: c, text: key, users: 1}
	c.byText[key], p.place = p, c.byUse.PushFront(p)
	if c.compiles++; len(c.byText) > maxCompiled {
		c.byUse.Back().Value.(*compiled).dropLocked()
	}
	go func() {
		c.running <- struct{}{}
		if c.observe != nil {
			c.observe(text)
		}
		if p.executable, p.err = c.client.Compile(text); p.err != nil {
			c.log.Warn("the accelerator's compiler refused a program", "error", p.err)
		}
		<-c.running
		close(p.done)
		p.release()
	}()
	return p
}

func (p *compiled) ready() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// use reports whether p is still kept, in which case the caller must release it.
func (p *compiled) use() bool {
	p.owner.mu.Lock()
	defer p.owner.mu.Unlock()
	if p.place != nil {
		p.owner.byUse.MoveToFront(p.place)
		p.users++
	}
	return p.place != nil
}

func (p *compiled) release() {
	p.owner.mu.Lock()
	defer p.owner.mu.Unlock()
	p.users--
	p.freeLocked()
}

// drop makes the next use of the text compile it again.
func (p *compiled) drop() {
	p.owner.mu.Lock()
	defer p.owner.mu.Unlock()
	p.dropLocked()
}

func (p *compiled) dropLocked() {
	if p.place != nil {
		p.owner.byUse.Remove(p.place)
		delete(p.owner.byText, p.text)
		p.place = nil
		p.freeLocked()
	}
}

func (p *compiled) freeLocked() {
	if p.place == nil && p.users == 0 && p.executable != nil {
		go p.executable.Free()
	}
}
