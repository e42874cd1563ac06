// Command relay forwards a loopback port to an address, and delays each
// direction. It prints its own address, and stops when its input closes.
//
//	relay ADDRESS DELAY
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"time"
)

// What may be under way in one direction, as a long link's window bounds it.
const (
	chunkBytes = 256 << 10
	chunks     = 128
)

type chunk struct {
	data []byte
	due  time.Time
}

func forward(to, from net.Conn, delay time.Duration) {
	underWay, free := make(chan chunk, chunks), make(chan []byte, chunks)
	for range chunks {
		free <- make([]byte, chunkBytes)
	}
	go func() {
		defer close(underWay)
		for buffer := range free {
			n, err := from.Read(buffer[:chunkBytes])
			if err != nil {
				return
			}
			underWay <- chunk{buffer[:n], time.Now().Add(delay)}
		}
	}()
	for c := range underWay {
		time.Sleep(time.Until(c.due))
		_, _ = to.Write(c.data) // the other direction notices a failure
		free <- c.data
	}
	_ = to.Close()
}

func main() {
	delay, err := time.ParseDuration(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listener.Addr())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // any end will do
		os.Exit(0)
	}()
	for {
		near, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		far, err := net.Dial("tcp", os.Args[1])
		if err != nil {
			log.Fatal(err)
		}
		go forward(far, near, delay)
		go forward(near, far, delay)
	}
}
