package meter

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// A quiet connection waits on a small buffer, and borrows a large one only while it fills that.
const (
	smallBuffer = 4 << 10
	largeBuffer = 128 << 10
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}

// Relay copies each way between two connections, and closes them when both ways have ended, one has
// failed or ctx ends. It counts bytes as they pass.
func Relay(ctx context.Context, near, far net.Conn, sent, received *atomic.Int64) {
	cut := func() {
		near.Close()
		far.Close()
	}
	defer cut()
	defer context.AfterFunc(ctx, cut)()
	way := func(to, from net.Conn, count *atomic.Int64) {
		half, ok := to.(interface{ CloseWrite() error })
		if err := pump(to, from, count); !errors.Is(err, io.EOF) || !ok || half.CloseWrite() != nil {
			cut()
		}
	}
	var other sync.WaitGroup
	other.Go(func() { way(near, far, received) })
	way(far, near, sent)
	other.Wait()
}

func pump(to io.Writer, from io.Reader, count *atomic.Int64) error {
	move := func(buffer []byte) (int, error) {
		n, err := from.Read(buffer)
		if n > 0 {
			count.Add(int64(n))
			if _, err := to.Write(buffer[:n]); err != nil {
				return n, err
			}
		}
		return n, err
	}
	for small := make([]byte, smallBuffer); ; {
		n, err := move(small)
		if n == smallBuffer {
			large := largeBuffers.Get().(*[largeBuffer]byte)
			for err == nil && n >= smallBuffer {
				n, err = move(large[:])
			}
			largeBuffers.Put(large)
		}
		if err != nil {
			return err
		}
	}
}

// countedConn adds what passes over it to a host's tally.
type countedConn struct {
	net.Conn
	tally *tally
	done  func()
}

// counted also has conn cut when the proxy is closed.
func (p *Proxy) counted(conn net.Conn, t *tally) net.Conn {
	t.open.Add(1)
	forget := context.AfterFunc(p.life, func() { conn.Close() })
	return countedConn{conn, t, sync.OnceFunc(func() {
		forget()
		t.open.Add(-1)
	})}
}

func (c countedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.tally.received.Add(int64(n))
	return n, err
}

func (c countedConn) Write(b []byte) (int, error) {
	c.tally.sent.Add(int64(len(b)))
	return c.Conn.Write(b)
}

func (c countedConn) Close() error {
	c.done()
	return c.Conn.Close()
}
