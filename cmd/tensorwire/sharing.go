package main

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/tensorwire/tensorwire/core/remote/shm"
)

// Workers that share something count each other through an abstract socket that is named after it.
// Whoever binds the name first leads: the others connect, and it tells them the count when that
// changes. Sockets close however their owner ends, and then the rest choose a leader again. So no
// one polls, and nothing is left behind.
const (
	// regroupTime lets the others find a new leader before it announces a count.
	regroupTime = 100 * time.Millisecond
	// firstCountWait bounds how long a leader that is frozen delays a worker's start.
	firstCountWait = 500 * time.Millisecond
)

// smallestShare follows the smallest of this worker's equal shares of several amounts.
type smallestShare struct {
	mu     sync.Mutex
	shares []share
	report func(amount float64, workers int)
}

type share struct {
	amount  float64
	workers int
}

// newSmallestShare starts with an amount that is not shared. It calls report now and at each change.
func newSmallestShare(own float64, report func(amount float64, workers int)) *smallestShare {
	report(own, 1)
	return &smallestShare{shares: []share{{own, 1}}, report: report}
}

// divide shares an amount with this user's other workers that give the same name.
// It returns once they are counted. Where that cannot be done, the worker counts as alone.
func (l *smallestShare) divide(name string, amount float64) {
	l.mu.Lock()
	i := len(l.shares)
	l.shares = append(l.shares, share{amount, 1})
	l.mu.Unlock()
	set := func(workers int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.shares[i] = share{amount / float64(workers), workers}
		smallest := l.shares[0]
		for _, s := range l.shares {
			if s.amount <= smallest.amount {
				smallest = s
			}
		}
		l.report(smallest.amount, smallest.workers)
	}
	set(1)
	counted := make(chan struct{})
	known := sync.OnceFunc(func() { close(counted) })
	go func() {
		defer known()
		countWorkers(fmt.Sprintf("@tensorwire-%d-%s", os.Geteuid(), name), func(workers int) {
			set(workers)
			known()
		})
	}()
	select {
	case <-counted:
	case <-time.After(firstCountWait):
	}
}

// countWorkers reports the number of workers under a name, until it finds that it cannot.
func countWorkers(name string, report func(workers int)) {
	address := &net.UnixAddr{Net: "unixpacket", Name: name}
	var delay time.Duration
	for failures := 0; failures < 50; failures++ {
		if listener, err := net.ListenUnix(address.Net, address); err == nil {
			lead(listener, delay, report)
		}
		if leader, err := net.DialUnix(address.Net, nil, address); err == nil {
			if follow(leader, report) {
				failures, delay = 0, regroupTime
				continue
			}
		}
		time.Sleep(2 * time.Millisecond) // the leader is between binding and listening, or has just ended
	}
}

// follow reads counts until the leader is gone, and reports whether there were any.
func follow(leader *net.UnixConn, report func(workers int)) (heard bool) {
	defer leader.Close()
	for message := make([]byte, 4); shm.SameUser(leader); heard = true {
		if n, _ := leader.Read(message); n != len(message) {
			break
		}
		report(max(int(binary.LittleEndian.Uint32(message)), 1))
	}
	return heard
}

// lead never returns.
func lead(listener *net.UnixListener, delay time.Duration, report func(workers int)) {
	came, left := make(chan *net.UnixConn), make(chan *net.UnixConn)
	go func() {
		for {
			switch conn, err := listener.AcceptUnix(); {
			case err != nil: // such as running out of descriptors, which passes
				time.Sleep(regroupTime)
			case !shm.SameUser(conn):
				_ = conn.Close()
			default:
				came <- conn
				go func() {
					_, _ = conn.Read(make([]byte, 1)) // followers say nothing, so this is their end
					left <- conn
				}()
			}
		}
	}()
	followers := map[*net.UnixConn]bool{}
	for due := time.After(delay); ; {
		select {
		case conn := <-came:
			followers[conn] = true
		case conn := <-left:
			delete(followers, conn)
			_ = conn.Close()
		case <-due:
			report(len(followers) + 1)
			for conn := range followers {
				// One that has been frozen for hundreds of changes misses this one.
				_ = conn.SetWriteDeadline(time.Now().Add(regroupTime))
				_, _ = conn.Write(binary.LittleEndian.AppendUint32(nil, uint32(len(followers)+1)))
			}
			due = nil
			continue
		}
		if due == nil {
			due = time.After(0)
		}
	}
}
