package meter

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// buffers are borrowed only while there are bytes to move, so a quiet connection costs none.
var buffers = sync.Pool{New: func() any { return new(buffer) }}

type buffer [128 << 10]byte

// Relay copies each way between two connections, and closes them when both ways have ended, one has
// failed or ctx ends.
func Relay(ctx context.Context, near, far net.Conn) {
	relay(ctx, near, far, new(atomic.Int64), new(atomic.Int64), func() ([]byte, error) { return nil, nil })
}

// relay counts bytes as they pass. The first to go to far are those that opening returns, and none do
// if it fails. Far may speak meanwhile.
func relay(ctx context.Context, near, far net.Conn, sent, received *atomic.Int64, opening func() ([]byte, error)) {
	cut := func() {
		near.Close()
		far.Close()
	}
	defer cut()
	defer context.AfterFunc(ctx, cut)()
	var oneEnded atomic.Bool
	way := func(to, from net.Conn, count *atomic.Int64) {
		failed := !errors.Is(pump(to, from, count), io.EOF)
		if failed || oneEnded.Swap(true) {
			cut()
			return
		}
		// The other way goes on, if this one can be closed by itself.
		if half, ok := to.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
			cut()
		}
	}
	var other sync.WaitGroup
	defer other.Wait()
	other.Go(func() { way(near, far, received) })
	first, err := opening()
	if err == nil && len(first) > 0 {
		sent.Add(int64(len(first)))
		_, err = far.Write(first)
	}
	if err != nil {
		cut()
		return
	}
	way(far, near, sent)
}

func pump(to io.Writer, from net.Conn, count *atomic.Int64) error {
	for read := frugalReader(from); ; {
		b, n, err := read()
		if n > 0 {
			count.Add(int64(n))
			if _, failed := to.Write(b[:n]); failed != nil {
				err = failed
			}
		}
		if b != nil {
			buffers.Put(b)
		}
		if err != nil {
			return err
		}
	}
}

// readFunc waits for bytes, and returns them in a borrowed buffer.
type readFunc func() (*buffer, int, error)

// plainReader holds its buffer while it waits.
func plainReader(from net.Conn) readFunc {
	return func() (*buffer, int, error) {
		b := buffers.Get().(*buffer)
		n, err := from.Read(b[:])
		return b, n, err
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
