package harness

import (
	"io"
	"net"
	"sync"
	"testing"
)

// Relay passes TCP connections on to a target, and can be cut.
type Relay struct {
	// Address is where it listens.
	Address string

	mu   sync.Mutex
	cut  bool
	open []net.Conn
}

// NewRelay serves listener, or a new loopback address if that is nil, for the length of the test.
func NewRelay(t testing.TB, listener net.Listener, target string) *Relay {
	t.Helper()
	if listener == nil {
		var err error
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		Must(t, err)
	}
	r := &Relay{Address: listener.Addr().String()}
	t.Cleanup(func() {
		_ = listener.Close()
		r.Cut(true)
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.pass(client, target)
		}
	}()
	return r
}

// Cut closes all connections and refuses new ones, or ends that.
func (r *Relay) Cut(cut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.open {
		_ = conn.Close()
	}
	r.cut, r.open = cut, nil
}

func (r *Relay) pass(client net.Conn, target string) {
	defer client.Close()
	r.mu.Lock()
	cut := r.cut
	r.open = append(r.open, client)
	r.mu.Unlock()
	if cut {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
