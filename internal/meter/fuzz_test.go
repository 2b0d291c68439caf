package meter

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"countersign/internal/boundary"
)

// scanned reads a log's text for a run that began at start.
func scanned(text string) *reader {
	r := &reader{since: start * 1000, hosts: map[string]*Host{}}
	r.scan(bufio.NewReaderSize(strings.NewReader(text), maxLine), "log")
	return r
}

// lineForms are formats, and the native one with log_mime_hdrs.
var lineForms = []func(int, string) string{formats["native"], formats["common"], formats["combined"], func(after int, host string) string {
	return strings.TrimSpace(nativeLine(after, host)) + ` [Host: x.test\r\nAccept: */*\r\n] [HTTP/1.1 200 OK\r\n]` + "\n"
}}

// FuzzDamagedLog puts any text before a request of the run, with no line end between them, as a
// writer that was killed leaves it. Either that request's host is shown, or the log is in doubt.
func FuzzDamagedLog(f *testing.F) {
	for _, torn := range lineForms {
		line := torn(5, "a.test")
		for form := range lineForms {
			for _, cut := range []int{12, 75, len(line) - 30, len(line) - 8, len(line) - 1} {
				f.Add(line[:cut], uint8(form), cut%2 == 0)
			}
		}
	}
	f.Fuzz(func(t *testing.T, damage string, form uint8, straggler bool) {
		line := lineForms[int(form)%len(lineForms)]
		old := line(-9000, "old.test")
		text := old + line(1, "first.test") + damage + line(7, "hidden.test")
		if straggler {
			text += old
		}
		if r := scanned(text); r.hosts["first.test"] == nil || r.hosts["hidden.test"] == nil && r.unknown == "" {
			t.Errorf("this log looks clean:\n%s", text)
		}
	})
}

// FuzzLogLine checks that a line of the run adds a host or a doubt, unless it is blank, is from before the run or names nowhere.
func FuzzLogLine(f *testing.F) {
	for _, line := range lineForms {
		f.Add(line(5, "a.test"))
		f.Add(line(5, "[2001:db8::1]"))
		f.Add(strings.Replace(line(5, "a.test"), "a.test:443", "-", 1))
	}
	f.Fuzz(func(t *testing.T, line string) {
		if line, _, _ = strings.Cut(line, "\n"); strings.TrimSpace(line) == "" {
			return
		}
		r := scanned(nativeLine(-9000, "old.test") + nativeLine(1, "first.test") + line + "\n" + nativeLine(-9000, "old.test"))
		counted := 0
		for _, host := range r.hosts {
			counted += host.Count()
		}
		request, ok := new(parser).parse(bytes.TrimSpace([]byte(line)))
		nowhere := !request.forwarded() && slices.ContainsFunc([]string{"-", "/", "*", "error:", "cache_object:"}, func(start string) bool {
			return strings.HasPrefix(string(request.url), start)
		})
		if counted != 2 && r.unknown == "" && (!ok || request.ended >= r.since && !nowhere) {
			t.Errorf("%q was dropped without a word", line)
		}
	})
}

// FuzzRequest checks that the proxy looks up and dials only what it has admitted. It never connects.
func FuzzRequest(f *testing.F) {
	for _, line := range []string{
		"CONNECT A.test.:443", "CONNECT [::ffff:192.0.2.1]:1", "CONNECT [fe80::1%25lo]:1", "CONNECT a.localhost:80", "CONNECT 0x7f.1:80",
		"GET http://listed.test:80@a.test/", "GET https://a.test?@b.test", "GET http://a.test#@b.test", "GET /", "OPTIONS *",
	} {
		f.Add(line + " HTTP/1.1\r\nHost: other.test\r\n\r\n")
	}
	f.Fuzz(func(t *testing.T, text string) {
		request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
		if err != nil {
			return
		}
		var admitted Target
		resolved := netip.MustParseAddr("192.0.2.99")
		p := &Proxy{
			Admit: func(_ context.Context, target Target) error {
				if admitted = target; boundary.Host(target.String()) != target.Host || target.Port == 0 {
					t.Errorf("the gate would read %q as another host", target)
				}
				return nil
			},
			Resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
				if host != admitted.Host {
					t.Errorf("looked up %q for %q", host, admitted)
				}
				return []netip.Addr{resolved}, nil
			},
			Dial: func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
				local := to.Addr().IsLoopback() && boundary.Loopback(admitted.Host)
				if to.Port() != admitted.Port || to.Addr() != resolved && to.Addr().String() != admitted.Host && !local {
					t.Errorf("dialled %s for %q", to, admitted)
				}
				return nil, errors.New("this test connects to nothing")
			},
		}
		p.begin()
		defer p.Close()
		answer := httptest.NewRecorder()
		if p.handle(answer, request); answer.Code < 400 || (admitted.Host != "") != (len(p.Traffic().Hosts) == 1) {
			t.Errorf("status %d for %q, with traffic %v", answer.Code, admitted, p.Traffic().Hosts)
		}
	})
}

// helloFor returns the first bytes that a TLS client sends.
func helloFor(name string) []byte {
	ours, theirs := net.Pipe()
	defer ours.Close()
	go tls.Client(theirs, &tls.Config{ServerName: name, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake() //nolint:errcheck // nobody answers it
	hello := make([]byte, 16<<10)
	n, _ := ours.Read(hello)
	return hello[:n]
}

// inRecords cuts a hello into TLS records of one size, which hides its name from a reader of the first alone.
func inRecords(hello []byte, size int) (records []byte) {
	for part := range slices.Chunk(hello[5:], size) {
		records = append(append(records, 22, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	return records
}

// FuzzHello checks that a tunnel's start passes unchanged, and gives the same name however it arrives.
func FuzzHello(f *testing.F) {
	hello := helloFor("A.test")
	for _, start := range [][]byte{hello, helloFor(""), inRecords(hello, 40), hello[:90], append([]byte{21, 3, 1, 0, 2, 1, 90}, hello...), []byte("SSH-2.0-x\r\n")} {
		f.Add(start)
	}
	f.Fuzz(func(t *testing.T, start []byte) {
		rest := bytes.NewReader(start)
		taken, name, err := serverName(rest)
		if left, _ := io.ReadAll(rest); !bytes.Equal(append(taken, left...), start) || len(taken) > maxHello {
			t.Error("bytes were lost or changed")
		}
		if _, slowName, slowErr := serverName(iotest.OneByteReader(bytes.NewReader(start))); slowName != name || !errors.Is(slowErr, err) {
			t.Errorf("got %q, %v at once, but %q, %v a byte at a time", name, err, slowName, slowErr)
		}
		if err == nil && name != "" && !plainName(name) && net.ParseIP(name) == nil {
			t.Errorf("%q is no host's name", name)
		}
	})
}

// FuzzAllowlist checks that a list opens only hosts that it names, and the same ones however it is saved.
func FuzzAllowlist(f *testing.F) {
	f.Add("a.test\n.b.test # c.test\n\nhttps://user@D.test:8443/e.test, '*.f.test'", "x.b.test")
	f.Add("b.test", "evilb.test")
	f.Add("https://", "a.test")
	f.Fuzz(func(t *testing.T, list, host string) {
		if host = strings.ToLower(host); !plainName(host) {
			return
		}
		covered := boundary.ParseHosts(list).Covers(host)
		if saved := "\r\n" + strings.ReplaceAll(list, "\n", " \r\n") + "\r\n"; !strings.HasPrefix(list, "\ufeff") && boundary.ParseHosts(saved).Covers(host) != covered {
			t.Errorf("line ends change what %q says of %s", list, host)
		}
		named := false
		for name, lower := host, strings.ToLower(strings.ToUpper(list)); name != ""; _, name, _ = strings.Cut(name, ".") {
			named = named || name == host && strings.Contains(lower, name) || strings.Contains(lower, "."+name)
		}
		if covered && !named && !strings.Contains(list, "*") {
			t.Errorf("%q opens %s", list, host)
		}
	})
}
