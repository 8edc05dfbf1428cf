package testenv

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A Proxy relays TCP to a local server, and fails on demand as networks do.
type Proxy struct {
	listener net.Listener
	relays   sync.WaitGroup

	mu      sync.Mutex
	resumed *sync.Cond
	target  string
	open    map[net.Conn]struct{}
	silent  bool
	cut     bool
	marker  []byte // empty unless a reply is to be dropped
	dropped int
}

// NewProxy relays to target until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", Loopback(0))
	if err != nil {
		t.Fatalf("starting a proxy: %v", err)
	}
	p := &Proxy{listener: listener, target: target, open: map[net.Conn]struct{}{}}
	p.resumed = sync.NewCond(&p.mu)
	p.relays.Go(p.accept)
	t.Cleanup(func() {
		listener.Close()
		p.Cut()
		p.relays.Wait()
	})
	return p
}

// Addr returns the address for clients.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Silence accepts connections but holds all bytes back, like a frozen server.
// They are delivered on [Proxy.Restore].
func (p *Proxy) Silence() { p.change(func() { p.silent, p.cut = true, false }) }

// Cut closes every connection, and each new one until [Proxy.Restore]. Bytes
// that were held back are lost.
func (p *Proxy) Cut() {
	p.change(func() {
		p.silent, p.cut = false, true
		for conn := range p.open {
			conn.Close()
		}
	})
}

// Restore ends a silence or a cut.
func (p *Proxy) Restore() { p.change(func() { p.silent, p.cut = false, false }) }

// Redirect sends new connections to another server. Open ones stay where they are.
func (p *Proxy) Redirect(target string) { p.change(func() { p.target = target }) }

// DropReply delivers the next request that contains marker, and closes its
// connection when the reply comes. Clients also send handshakes and calls of their
// own, so the marker must be one that those lack. An empty one drops nothing.
func (p *Proxy) DropReply(marker string) { p.change(func() { p.marker = []byte(marker) }) }

// Dropped returns how many replies have been dropped.
func (p *Proxy) Dropped() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dropped
}

func (p *Proxy) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	p.resumed.Broadcast()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.relays.Go(func() { p.relay(client) })
	}
}

func (p *Proxy) relay(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	target, cut := p.target, p.cut
	p.open[client] = struct{}{}
	p.mu.Unlock()
	defer p.change(func() { delete(p.open, client) })
	if cut {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	var doomed atomic.Bool
	p.relays.Go(func() {
		p.copy(client, server, func([]byte) bool {
			if doomed.Load() {
				p.dropped++
				return false
			}
			return !p.cut
		})
	})
	p.copy(server, client, func(request []byte) bool {
		if len(p.marker) > 0 && bytes.Contains(request, p.marker) {
			p.marker = nil
			doomed.Store(true)
		}
		return !p.cut
	})
}

// copy relays until either side fails or pass, called with p.mu held, says no.
func (p *Proxy) copy(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		p.mu.Lock()
		for p.silent {
			p.resumed.Wait()
		}
		ok := err == nil && pass(buf[:n])
		p.mu.Unlock()
		if !ok {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
