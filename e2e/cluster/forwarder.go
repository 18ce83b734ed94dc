package cluster

import (
	"io"
	"net"
	"slices"
	"sync"
)

// forwarder stands in for the chart's Service: it passes each connection to
// the next ready replica.
type forwarder struct {
	listener net.Listener
	tasks    sync.WaitGroup

	mu       sync.Mutex
	backends []string
	turn     int
	refusing bool
	open     map[net.Conn]struct{}
}

func newForwarder() (*forwarder, error) {
	listener, err := net.Listen("tcp", address("0"))
	if err != nil {
		return nil, err
	}
	f := &forwarder{listener: listener, open: map[net.Conn]struct{}{}}
	f.tasks.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			f.tasks.Go(func() { f.forward(conn) })
		}
	})
	return f, nil
}

func (f *forwarder) forward(conn net.Conn) {
	defer f.release(conn)
	for _, backend := range f.admit(conn) {
		replica, err := net.Dial("tcp", backend)
		if err != nil {
			continue
		}
		f.tasks.Go(func() {
			_, _ = io.Copy(replica, conn)
			_ = replica.Close()
		})
		_, _ = io.Copy(conn, replica)
		return
	}
}

// admit returns the backends to try for a connection, in order.
func (f *forwarder) admit(conn net.Conn) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.refusing || len(f.backends) == 0 {
		return nil
	}
	f.open[conn] = struct{}{}
	f.turn = (f.turn + 1) % len(f.backends)
	return slices.Concat(f.backends[f.turn:], f.backends[:f.turn])
}

func (f *forwarder) release(conn net.Conn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.open, conn)
	_ = conn.Close()
}

func (f *forwarder) setReady(backend string, ready bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.backends = slices.DeleteFunc(f.backends, func(b string) bool { return b == backend })
	if ready {
		f.backends = append(f.backends, backend)
	}
}

// refuse also cuts open connections, which the API server would keep using.
func (f *forwarder) refuse(refusing bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.refusing = refusing; refusing {
		for conn := range f.open {
			_ = conn.Close()
		}
	}
}

func (f *forwarder) close() {
	_ = f.listener.Close()
	f.refuse(true)
	f.tasks.Wait()
}
