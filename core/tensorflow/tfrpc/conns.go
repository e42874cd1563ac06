package tfrpc

import (
	"sync"

	"github.com/tensorwire/tensorwire/core/remote/auth"
)

// Conns keeps one connection for each address. The zero value is ready.
type Conns struct {
	mu    sync.Mutex
	conns map[string]*Conn
	err   error // set once closed
}

// Dial returns the connection to an address, which stays the set's.
func (c *Conns) Dial(address string, credentials *auth.Credentials) (*Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn := c.conns[address]; conn != nil || c.err != nil {
		return conn, c.err
	}
	conn, err := Dial(address, credentials)
	if err == nil {
		if c.conns == nil {
			c.conns = map[string]*Conn{}
		}
		c.conns[address] = conn
	}
	return conn, err
}

// Close fails the calls in flight, and later dials with cause. It does not block.
func (c *Conns) Close(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		go conn.Close()
	}
	c.conns, c.err = nil, cause
}
