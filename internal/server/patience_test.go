package server

import (
	"io"
	"log/slog"
	"net"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"countersign/internal/team"
)

// pipes is a listener whose connections are in memory, so that a test's clock can be a pretended one.
type pipes chan net.Conn

func (l pipes) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipes) Close() error { close(l); return nil }
func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

func TestSlowCallersAreCutOff(t *testing.T) {
	for request, limit := range map[string]time.Duration{
		"GET /join HTTP/1.1\r\n": 10 * time.Second,
		"POST /auth/join HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n{": time.Minute,
		"GET /join HTTP/1.1\r\nHost: a\r\n\r\n": 2 * time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &Server{url: &url.URL{Scheme: "http", Host: "localhost"}, config: Config{Log: slog.New(slog.DiscardHandler)}}
			server, listener := s.httpServer(), make(pipes)
			go server.Serve(listener) //nolint:errcheck // the caller would wait
			defer server.Close()
			ours, theirs := net.Pipe()
			listener <- theirs
			began := time.Now()
			_, _ = io.WriteString(ours, request)
			if _, _ = io.ReadAll(ours); time.Since(began) != limit {
				t.Errorf("%q was cut off after %s", request, time.Since(began))
			}
		})
	}
}

func TestLongPollEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := &Server{changes: newChanges()}, time.Now()
		err := s.await(t.Context(), topic{}, func() (bool, error) { return false, nil })
		if err != nil || time.Since(began) != team.LongPoll || s.changes.count() != 0 {
			t.Error(err, time.Since(began))
		}
	})
}
