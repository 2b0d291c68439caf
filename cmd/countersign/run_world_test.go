//go:build linux

package main

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/gate"
	"countersign/internal/ledger"
)

// upstream is the one way out of a world's network namespace, which has only loopback.
const upstream = "127.0.0.1:8787"

// world is a scratch project and home for a user who isn't root. Its hosts, all under .test, are
// behind an upstream proxy that the test plays.
type world struct {
	*machine
	scratch *claudetest.Scratch
	before  string // shell text that runs before an agent starts
	after   string // and once it has ended
	sites   map[string]http.Handler
	tunnels map[string]func(net.Conn) // by host:port
	arrived output                    // a line for each request to any other host
}

func need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			claudetest.Unavailable(t, program+" is not installed")
		}
	}
}

func newWorld(t testing.TB, c claudetest.Case) *world {
	t.Helper()
	need(t, "bwrap", "curl")
	if out, err := exec.Command("bwrap", "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "true").CombinedOutput(); err != nil {
		claudetest.Unavailable(t, "bubblewrap doesn't work: "+string(out))
	}
	c.Execute, c.Setup = true, `mkdir ../bin; self=$(command -v countersign); cp "$self" ../bin/`+"\n"+c.Setup
	s := c.LayOut(t)
	s.Write(t, "~/.gitconfig", "[user]\nname = dev\nemail = dev@example.com\n")
	m := &machine{TB: t, home: s.Home, project: s.Root, state: s.Home + "/.local/state/countersign"}
	m.env = []string{"HOME=" + s.Home, "PATH=" + s.Base + "/bin:" + os.Getenv("PATH"), "USER=dev", "TERM=xterm-256color", "COUNTERSIGN_MANAGED_DIR=" + s.Base + "/managed"}
	return &world{machine: m, scratch: s, sites: map[string]http.Handler{}, tunnels: map[string]func(net.Conn){}}
}

func (w *world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	if serve := w.tunnels[r.Host]; serve != nil && r.Method == http.MethodConnect {
		conn, _, _ := http.NewResponseController(out).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		serve(conn)
	} else if site := w.sites[r.Host]; site != nil {
		site.ServeHTTP(out, r)
	} else {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(&w.arrived, r.Host+" "+string(body)+"\n")
		_, _ = io.WriteString(out, "thanks from "+r.Host+"\n")
	}
}

// shell runs a script on a terminal, in the world's network. A world has one.
func (w *world) shell(script string) *process {
	w.Helper()
	ours, theirs, err := pty.Open()
	if err != nil {
		w.Fatal(err)
	}
	defer theirs.Close()
	w.Cleanup(func() { ours.Close() })
	if err := pty.Setsize(ours, &pty.Winsize{Rows: 40, Cols: 80}); err != nil {
		w.Fatal(err)
	}
	if os.Getuid() == 0 {
		_ = theirs.Chown(65534, 65534)
	}
	cmd := w.scratch.Command(w, "bash", "-c", script+"\necho \"over with $?.\"; read")
	cmd.Env = append(append(cmd.Env, w.env...), "HTTP_PROXY=http://"+upstream, "HTTPS_PROXY=http://"+upstream, "ANTHROPIC_BASE_URL=http://model.test")
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = theirs, theirs, theirs, &syscall.SysProcAttr{Setctty: true}
	p := &process{m: w.machine, cmd: cmd, keys: ours}
	w.scratch.Start(w, cmd, w)
	w.Cleanup(func() { _ = w.person("countersign stop").Run() }) // it knows only this world's runs
	go func() { _, _ = io.Copy(&p.stdout, ours) }()
	return p
}

// person returns a command of the world's user, outside any run.
func (w *world) person(script string) *exec.Cmd {
	cmd := w.command(script)
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}, Cloneflags: syscall.CLONE_NEWNET}
	}
	return cmd
}

// held waits for a request that a call is waiting on, and returns its record.
func (w *world) held(screen *process) (record string) {
	w.Helper()
	g := &gate.Gate{Dir: w.state}
	w.eventually("held call", func() bool {
		pending, _ := g.Pending()
		for _, r := range pending {
			if r.Waiting() {
				record, _ = g.Record(r)
			}
		}
		return record != ""
	}, &screen.stdout)
	return record
}

// sign answers the one pending request with review.
func (w *world) sign(answers ...string) {
	w.Helper()
	review := w.onTerminal(w.person("exec countersign review"))
	for _, answer := range answers {
		review.answer(answer)
	}
	// It would go on to a request that the answer has led to.
	verdict := "Approved"
	if answers[0] == "no" {
		verdict = "Refused"
	}
	review.expect(verdict)
	_ = review.cmd.Process.Kill()
}

// decisions returns the ledger's entries that aren't for a passing call, as "source outcome".
func (w *world) decisions() string {
	var all []string
	for _, e := range w.entries() {
		if e.Outcome != ledger.Passed {
			all = append(all, e.Source+" "+string(e.Outcome))
		}
	}
	return strings.Join(all, ", ")
}

func (w *world) want(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("want %q in\n%s", part, text)
		}
	}
}

// overTLS serves a tunnel, with a certificate that nobody trusts.
func overTLS(site http.Handler) func(net.Conn) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	return func(conn net.Conn) { _ = http.Serve(&oneConn{Conn: tls.Server(conn, certified.TLS)}, site) }
}

// oneConn is a listener for a connection that is open already.
type oneConn struct {
	net.Conn
	once sync.Once
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	err = net.ErrClosed
	l.once.Do(func() { conn, err = l.Conn, nil })
	return conn, err
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.LocalAddr() }
