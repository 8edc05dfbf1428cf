package server

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"
)

// A listener counts its open connections, and bounds every write to them.
type listener struct {
	net.Listener
	stall time.Duration
	open  atomic.Int64
}

func (l *listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.open.Add(1)
	return &countedConn{boundedConn: boundedConn{c, l.stall}, open: &l.open}, nil
}

func (l *listener) awaitClosed(ctx context.Context) {
	for l.open.Load() > 0 {
		select {
		case <-ctx.Done():
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
}

type countedConn struct {
	boundedConn
	open   *atomic.Int64
	closed atomic.Bool
}

func (c *countedConn) Close() error {
	if c.closed.CompareAndSwap(false, true) {
		c.open.Add(-1)
	}
	return c.Conn.Close()
}

// BoundWrites makes a write to conn fail if the peer does not take it within stall.
func BoundWrites(conn net.Conn, stall time.Duration) net.Conn { return &boundedConn{conn, stall} }

type boundedConn struct {
	net.Conn
	stall time.Duration
}

func (c *boundedConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.stall)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// CloseWrite passes on a half close, which net/http and tunnels rely on.
func (c *boundedConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}
