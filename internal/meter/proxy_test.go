package meter

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// stubbed is a proxy that never looks a name up or dials an address: whatever it asks for, it gets an
// echo on loopback.
type stubbed struct {
	*Proxy
	address string
	mu      sync.Mutex
	asked   []string
}

func newStubbed(t *testing.T, resolvesTo string, change func(*Proxy)) *stubbed {
	echo, listener := listen(t), listen(t)
	go func() {
		for conn, err := echo.Accept(); err == nil; conn, err = echo.Accept() {
			go func() {
				_, _ = io.Copy(conn, conn)
				conn.Close()
			}()
		}
	}()
	s := &stubbed{address: listener.Addr().String()}
	s.Proxy = &Proxy{
		Admit: func(context.Context, Target) error { return nil },
		Resolve: func(_ context.Context, host string) (addrs []netip.Addr, _ error) {
			s.note("resolve " + host)
			for addr := range strings.FieldsSeq(resolvesTo) {
				addrs = append(addrs, netip.MustParseAddr(addr))
			}
			return addrs, nil
		},
		Dial: func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
			s.note("dial " + to.String())
			return net.Dial("tcp", echo.Addr().String())
		},
	}
	if change != nil {
		change(s.Proxy)
	}
	go s.Serve(listener) //nolint:errcheck // a client would fail
	t.Cleanup(s.Close)
	return s
}

func (s *stubbed) note(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked = append(s.asked, what)
}

func (s *stubbed) history() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.asked, ", ")
}

func (s *stubbed) dial(t *testing.T) *net.TCPConn {
	conn, err := net.Dial("tcp", s.address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn.(*net.TCPConn)
}

func (s *stubbed) connect(t *testing.T, address string) (*net.TCPConn, error) {
	conn := s.dial(t)
	return conn, Connect(conn, &url.URL{}, address)
}

func (s *stubbed) status(t *testing.T, request string) string {
	conn := s.dial(t)
	_, _ = io.WriteString(conn, request)
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return line
}

func TestTunnelIsCountedWhileOpenAndCutOnClose(t *testing.T) {
	s := newStubbed(t, "192.0.2.1", nil)
	conn, err := s.connect(t, "API.test.:443")
	if err != nil {
		t.Fatal(err)
	}
	sent := bytes.Repeat([]byte("0123456789"), 100_000)
	go conn.Write(sent) //nolint:errcheck // the echo would differ
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent) {
		t.Fatal("the echo differs", err)
	}
	if f := s.Traffic().Flows["api.test"]; f.Sent != 1e6 || f.Received != 1e6 || f.Open != 1 || f.Last.IsZero() {
		t.Errorf("flow = %+v", f)
	}
	s.Close()
	if _, err := conn.Read(got); !errors.Is(err, io.EOF) {
		t.Errorf("after Close, a read gives %v", err)
	}
}

func TestEarlyBytesAndHalfClose(t *testing.T) {
	conn := newStubbed(t, "192.0.2.1", nil).dial(t)
	_, _ = io.WriteString(conn, "CONNECT a.test:22 HTTP/1.0\r\n\r\nearly")
	_ = conn.CloseWrite()
	if got, _ := io.ReadAll(conn); !strings.HasSuffix(string(got), "\r\n\r\nearly") {
		t.Errorf("got %q", got)
	}
}

// TestHostBehindAnother has a tunnel to a listed host ask, in its TLS hello, for a neighbour at that address.
func TestHostBehindAnother(t *testing.T) {
	evil := helloFor("evil.test")
	for what, c := range map[string]struct {
		hello []byte
		hosts string
	}{
		"its own name":        {helloFor("Listed.test"), "[{listed.test 1 0 0}]"},
		"no name":             {helloFor(""), "[{listed.test 1 0 0}]"},
		"another listed name": {helloFor("www.listed.test"), "[{listed.test 1 0 0} {www.listed.test 1 0 0}]"},
		"a stranger":          {evil, "[{evil.test 0 1 0} {listed.test 1 0 0}]"},
		"in small records":    {inRecords(evil, 7), "[{evil.test 0 1 0} {listed.test 1 0 0}]"},
		"after a warning":     {append([]byte{21, 3, 1, 0, 2, 1, 90}, evil...), "[{evil.test 0 1 0} {listed.test 1 0 0}]"},
		"an odd name":         {helloFor("a b.test"), "[{listed.test 1 1 0}]"},
		"past the limit":      {inRecords(append([]byte{0, 0, 0, 0, 0, 1, 0, 0xff, 0xff}, make([]byte, maxHello)...), 1000), "[{listed.test 1 1 0}]"},
	} {
		s := newStubbed(t, "192.0.2.1", func(p *Proxy) {
			p.Admit = func(_ context.Context, target Target) error {
				if !strings.HasSuffix(target.Host, "listed.test") {
					return errors.New("not signed")
				}
				return nil
			}
		})
		conn, err := s.connect(t, "listed.test:443")
		if err != nil {
			t.Fatal(err)
		}
		_, _ = conn.Write(c.hello)
		_ = conn.CloseWrite()
		echo, _ := io.ReadAll(conn)
		if hosts, open := fmt.Sprint(s.Traffic().Hosts), !strings.Contains(c.hosts, "1 0} ") && !strings.Contains(c.hosts, "1 1"); hosts != c.hosts || open != bytes.Equal(echo, c.hello) || !open && len(echo) > 0 {
			t.Errorf("%s: hosts %s, and %d bytes passed", what, hosts, len(echo))
		}
	}
}

func TestHostsAreBounded(t *testing.T) {
	s := newStubbed(t, "192.0.2.1", nil)
	for i := range maxTallied {
		s.tallies.of(fmt.Sprintf("h%d.test", i))
	}
	if _, err := s.connect(t, "one-more.test:1"); !strings.Contains(fmt.Sprint(err), "too many hosts") || s.history() != "" {
		t.Error(err, s.history())
	}
	if _, err := s.connect(t, "h0.test:1"); err != nil {
		t.Error("a host that is counted already:", err)
	}
}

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

func TestSilenceIsCutOff(t *testing.T) {
	for request, limit := range map[string]time.Duration{
		"CONNECT a.test:1 HTTP/1.1\r\n":        headerWait,
		"GET / HTTP/1.1\r\nHost: a\r\n\r\n":    idleWait,
		"CONNECT 192.0.2.1:1 HTTP/1.0\r\n\r\n": dialWait,
	} {
		synctest.Test(t, func(t *testing.T) {
			p, listener := &Proxy{
				Admit: func(context.Context, Target) error { return nil },
				Dial:  func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) { <-ctx.Done(); return nil, ctx.Err() },
			}, make(pipes)
			go p.Serve(listener) //nolint:errcheck // the client would wait
			defer p.Close()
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

func TestHeldBeforeAnyLookUp(t *testing.T) {
	var s *stubbed
	var whileHeld string
	s = newStubbed(t, "192.0.2.1", func(p *Proxy) {
		p.Admit = func(context.Context, Target) error {
			whileHeld = s.history() + fmt.Sprint(s.Traffic().Hosts)
			return errors.New("not signed")
		}
	})
	if _, err := s.connect(t, "secret.evil.test:443"); err == nil || !strings.Contains(err.Error(), "403 Forbidden: countersign: not signed") {
		t.Error(err)
	}
	if got := s.history() + fmt.Sprint(s.Traffic().Hosts); whileHeld != "[]" || got != "[{secret.evil.test 0 1 0}]" {
		t.Errorf("while held: %s; after: %s", whileHeld, got)
	}
}

func TestPrivateAddresses(t *testing.T) {
	for addrs, dialled := range map[string]string{
		"10.1.2.3": "", "172.16.0.1": "", "192.168.1.1": "", "169.254.1.1": "", "127.0.0.1": "", "0.0.0.0": "", "100.64.0.1": "",
		"::1": "", "fe80::1": "", "fd00::1": "", "::ffff:10.1.2.3": "", "64:ff9b::a01:203": "",
		"10.1.2.3 192.0.2.1": "192.0.2.1:443", "2001:db8::1": "[2001:db8::1]:443", "10.9.9.9": "10.9.9.9:443",
	} {
		s := newStubbed(t, addrs, func(p *Proxy) {
			p.Private = func(_ Target, addr netip.Addr) bool { return addr.String() == "10.9.9.9" }
		})
		_, err := s.connect(t, "listed.test:443")
		want := "resolve listed.test"
		if dialled != "" {
			want += ", dial " + dialled
		} else if status := s.status(t, "GET http://listed.test/ HTTP/1.0\r\n\r\n"); !strings.Contains(status, "403") {
			t.Errorf("%s: a plain request got %s", addrs, status)
		}
		if s.history() != want || (err == nil) != (dialled != "") {
			t.Errorf("%s: got %s, %v; want %s", addrs, s.history(), err, want)
		}
	}
}

func TestBadRequests(t *testing.T) {
	s := newStubbed(t, "192.0.2.1", nil)
	for request, status := range map[string]string{
		"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n":                                               "400",
		"GET ftp://a.test/ HTTP/1.0\r\n\r\n":                                                   "400",
		"CONNECT a.test HTTP/1.0\r\n\r\n":                                                      "400",
		"CONNECT a.test:0 HTTP/1.0\r\n\r\n":                                                    "400",
		"CONNECT a..test:1 HTTP/1.0\r\n\r\n":                                                   "400",
		"CONNECT :1 HTTP/1.0\r\n\r\n":                                                          "400",
		"CONNECT *.test:1 HTTP/1.0\r\n\r\n":                                                    "400",
		"CONNECT \u212a.test:1 HTTP/1.0\r\n\r\n":                                               "400",
		"CONNECT " + strings.Repeat("a", 254) + ":1 HTTP/1.0\r\n\r\n":                          "400",
		"CONNECT a.test:1 HTTP/1.0\r\nX: " + strings.Repeat("x", maxHeader+8<<10) + "\r\n\r\n": "431",
	} {
		if got := s.status(t, request); !strings.Contains(got, status) {
			t.Errorf("%.40q: got %q, want %s", request, got, status)
		}
	}
	if s.history() != "" {
		t.Error(s.history())
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	s := newStubbed(t, "192.0.2.1", nil)
	s.clients.Add(maxClients - 1)
	last, err := s.connect(t, "a.test:1")
	if status := s.status(t, ""); err != nil || !strings.Contains(status, "503") {
		t.Fatal(err, status)
	}
	last.Close()
	for deadline := time.Now().Add(time.Minute); s.clients.Load() != maxClients-1; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a connection is still counted")
		}
	}
}

func TestUpstreamResolvesAndGetsItsPassword(t *testing.T) {
	far := newStubbed(t, "192.0.2.1", func(p *Proxy) { p.Password = "secret" })
	for password, want := range map[string]string{"secret": "<nil>", "wrong": "407"} {
		near := newStubbed(t, "", func(p *Proxy) {
			p.Upstream, p.Dial = http.ProxyURL(&url.URL{Scheme: "http", Host: far.address, User: url.UserPassword("run", password)}), nil
		})
		if _, err := near.connect(t, "a.test:443"); !strings.Contains(fmt.Sprint(err), want) || near.history() != "" {
			t.Errorf("%s: %v, %s", password, err, near.history())
		}
	}
	if got := far.history(); got != "resolve a.test, dial 192.0.2.1:443" {
		t.Error(got)
	}
}

func TestAddTakesTheLargerCount(t *testing.T) {
	got := Traffic{Hosts: []Host{{"b", 2, 0, 0}}}.Add(Traffic{Hosts: []Host{{"a", 1, 0, 0}, {"b", 1, 1, 0}}, Unknown: "a gap"})
	if !slices.Equal(got.Hosts, []Host{{"a", 1, 0, 0}, {"b", 2, 1, 0}}) || got.Unknown != "a gap" {
		t.Errorf("%+v", got)
	}
}
