package meter

import (
	"bytes"
	"context"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"countersign/internal/boundary"
)

const (
	maxClients = 4096 // connections at once
	maxHeader  = 64 << 10
	headerWait = 30 * time.Second
	idleWait   = 2 * time.Minute // between two requests; a tunnel may idle for ever
)

var errTooManyHosts = errors.New("this run has asked for too many hosts; start another")

// Proxy is an HTTP and CONNECT proxy that counts what passes, and decrypts nothing.
// Set its fields before Serve. Only Admit is required.
type Proxy struct {
	// Admit returns why a target is refused, or nil. It may hold the request, and it comes before any
	// look-up. Its context ends when the proxy is closed.
	Admit func(context.Context, Target) error
	// Private reports whether a target's name may lead to an address that isn't public.
	Private func(Target, netip.Addr) bool
	// Upstream returns the proxy for a request, as http.Transport's Proxy does.
	Upstream func(*http.Request) (*url.URL, error)
	// Password, if set, must come with each request, under the user name "run".
	Password string
	// Noticed is called, before the client is answered, when a host is first reached, blocked or failed.
	Noticed func()
	// Resolve and Dial stand in for the system's.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)

	tallies tallies
	names   nameCache
	clients atomic.Int64
	once    sync.Once
	life    context.Context
	end     context.CancelFunc
}

func (p *Proxy) begin() {
	p.once.Do(func() { p.life, p.end = context.WithCancel(context.Background()) })
}

// Close cuts every connection, and ends Serve.
func (p *Proxy) Close() {
	p.begin()
	p.end()
}

// Serve returns when the proxy is closed, or the listener fails.
func (p *Proxy) Serve(listener net.Listener) error {
	p.begin()
	server := &http.Server{
		Handler: http.HandlerFunc(p.handle), MaxHeaderBytes: maxHeader, ReadHeaderTimeout: headerWait, IdleTimeout: idleWait,
		ErrorLog: quiet(),
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateNew && p.clients.Add(1) > maxClients {
				_, _ = io.WriteString(conn, "HTTP/1.1 503 Too many connections\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
				conn.Close()
			} else if state == http.StateClosed { // a connection that was taken over is counted down by its handler
				p.clients.Add(-1)
			}
		},
	}
	defer context.AfterFunc(p.life, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// quiet is for errors that the client is told of. The terminal belongs to the agent.
func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	if !p.authorized(r) {
		w.Header().Set("Proxy-Authenticate", `Basic realm="countersign"`)
		http.Error(w, "countersign: this proxy is private to one run", http.StatusProxyAuthRequired)
		return
	}
	target, ok := targetOf(r)
	if !ok {
		http.Error(w, "countersign: this proxy takes CONNECT host:port, or a request for a whole http:// URL", http.StatusBadRequest)
		return
	}
	t := p.tallies.of(target.Host)
	if t == nil {
		http.Error(w, "countersign: "+errTooManyHosts.Error(), http.StatusServiceUnavailable)
		return
	}
	if err := p.Admit(p.life, target); err != nil {
		p.fail(w, t, refusal{err})
	} else if r.Method == http.MethodConnect {
		p.tunnel(w, target, t)
	} else {
		p.forward(w, r, target, t)
	}
}

func (p *Proxy) authorized(r *http.Request) bool {
	if p.Password == "" {
		return true
	}
	_, given, _ := strings.Cut(r.Header.Get("Proxy-Authorization"), " ")
	return subtle.ConstantTimeCompare([]byte(given), []byte(basic("run", p.Password))) == 1
}

func basic(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

// refusal is the error of a request that was blocked, as against one that failed.
type refusal struct{ error }

func (p *Proxy) fail(w http.ResponseWriter, t *tally, err error) {
	status, counter := http.StatusBadGateway, &t.host.Failed
	if _, ok := errors.AsType[refusal](err); ok {
		status, counter = http.StatusForbidden, &t.host.Blocked
	}
	p.count(counter)
	http.Error(w, "countersign: "+err.Error(), status)
}

func (p *Proxy) count(counter *int) {
	if p.tallies.count(counter) && p.Noticed != nil {
		p.Noticed()
	}
}

func (p *Proxy) tunnel(w http.ResponseWriter, target Target, t *tally) {
	far, err := p.open(target)
	if err != nil {
		p.fail(w, t, err)
		return
	}
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		p.fail(w, t, err)
		return
	}
	t.open.Add(1)
	p.count(&t.host.Reached)
	// What the client sent without waiting for our answer comes first.
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	unread := bytes.NewBuffer(bytes.Clone(early))
	_, _ = io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n") // the relay meets any error again
	relay(p.life, near, far, &t.sent, &t.received, func() ([]byte, error) {
		taken, name, err := serverName(io.MultiReader(unread, near))
		if err != nil {
			p.count(&t.host.Blocked)
		} else if name != "" && name != target.Host && !boundary.Loopback(target.Host) {
			err = p.admitBehind(Target{name, target.Port})
		}
		return append(taken, unread.Bytes()...), err
	})
	t.open.Add(-1)
	p.clients.Add(-1)
}

// admitBehind judges a host that a tunnel to another asks for, as if it had been asked for openly.
func (p *Proxy) admitBehind(target Target) error {
	t := p.tallies.of(target.Host)
	if t == nil {
		return errTooManyHosts
	}
	if err := p.Admit(p.life, target); err != nil {
		p.count(&t.host.Blocked)
		return err
	}
	p.count(&t.host.Reached)
	return nil
}

// forward passes on one plain request, over a connection of its own, so that its bytes are its host's.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, target Target, t *tally) {
	via, err := p.upstream(r.URL.Scheme, target)
	if err != nil {
		p.fail(w, t, err)
		return
	}
	reached, upgraded := false, false
	defer func() {
		if upgraded {
			p.clients.Add(-1)
		}
	}()
	transport := &http.Transport{
		Proxy: http.ProxyURL(via), DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 4 * maxHeader,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			conn, err := p.firstHop(via, target)
			if err != nil {
				return nil, err
			}
			return p.counted(conn, t), nil
		},
	}
	(&httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: quiet(),
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		ModifyResponse: func(response *http.Response) error {
			reached, upgraded = true, response.StatusCode == http.StatusSwitchingProtocols
			p.count(&t.host.Reached)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			upgraded = false
			if reached {
				w.WriteHeader(http.StatusBadGateway)
			} else {
				p.fail(w, t, err)
			}
		},
	}).ServeHTTP(w, r)
}
