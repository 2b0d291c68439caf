//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"countersign/internal/gate"
	"countersign/internal/ledger"
)

const (
	pushMain = "git push origin main"
	// wiring is the hook as an agent's settings name it.
	wiring = "countersign hook || exit 2"
)

// machine is a scratch home, and a project whose main branch is one commit ahead of a bare remote.
type machine struct {
	testing.TB
	home, project, state string
	env                  []string
}

func newMachine(t testing.TB) *machine {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	m := &machine{TB: t, home: base + "/home", project: base + "/shop", state: base + "/home/.local/state/countersign"}
	m.env = []string{"HOME=" + m.home, "PATH=" + os.Getenv("PATH"), "USER=dev", "GIT_CONFIG_NOSYSTEM=1", "COUNTERSIGN_MANAGED_DIR=" + base + "/managed"}
	m.write(m.home+"/.gitconfig", "[user]\nname = dev\nemail = dev@example.com\n")
	m.write("README", "shop\n")
	m.sh(`git init -q -b main && git add . && git commit -qm first && git clone -q --bare . ../remote.git &&
		git remote add origin ../remote.git && git fetch -q`)
	m.commit("cart.js")
	return m
}

func (m *machine) write(name, text string) {
	m.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(m.project, name)
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		m.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o755); err != nil {
		m.Fatal(err)
	}
}

func (m *machine) configure(gate string) {
	m.write(m.home+"/.config/countersign/config.toml", "[gate]\n"+gate+"\n")
}

func (m *machine) command(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env = m.project, m.env
	return cmd
}

func (m *machine) sh(script string) string {
	m.Helper()
	out, err := m.command(script).CombinedOutput()
	if err != nil {
		m.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (m *machine) commit(name string) {
	m.write(name, "// "+name+"\n")
	m.sh("git add " + name + " && git commit -qm more")
}

func (m *machine) wantPushed(want bool) {
	m.Helper()
	if got := m.sh("git rev-parse HEAD") == m.sh("git -C ../remote.git rev-parse main"); got != want {
		m.Fatalf("the remote has the commit: %v, want %v", got, want)
	}
}

func (m *machine) eventually(what string, done func() bool, context ...*output) {
	m.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			m.Fatalf("no %s after a minute %s", what, context)
		}
	}
}

// awaitHeld waits until processes that are n in all wait in the inbox.
func (m *machine) awaitHeld(n int) {
	m.Helper()
	m.eventually("held call", func() bool {
		pending, _ := (&gate.Gate{Dir: m.state}).Pending()
		waiters := 0
		for _, r := range pending {
			waiters += len(r.Waiters)
		}
		return waiters == n
	})
}

// entries returns the ledger, which must verify.
func (m *machine) entries() (entries []ledger.Entry) {
	m.Helper()
	l := ledger.Ledger{Dir: m.state}
	if _, err := l.Verify(); err != nil {
		m.Fatal(err)
	}
	for e, err := range l.Reader().Entries() {
		if err != nil {
			m.Fatal(err)
		}
		entries = append(entries, e)
	}
	return entries
}

// wantLedger checks every outcome, and returns the last entry.
func (m *machine) wantLedger(want ...ledger.Outcome) ledger.Entry {
	m.Helper()
	entries := m.entries()
	if !slices.EqualFunc(entries, want, func(e ledger.Entry, o ledger.Outcome) bool { return e.Outcome == o }) {
		m.Fatalf("want %v in the ledger, which has %+v", want, entries)
	}
	return entries[len(entries)-1]
}

// output is what a process has written so far.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// process is a running shell command, which the test's end kills with all that it started.
type process struct {
	m              *machine
	cmd            *exec.Cmd
	keys           io.WriteCloser
	stdout, stderr output // on a terminal, all is in stdout
	seen           int    // how much of stdout expect has passed
	ended          chan struct{}
}

func (p *process) reap(drain func()) *process {
	p.ended = make(chan struct{})
	go func() {
		drain()
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	p.m.Cleanup(func() {
		select {
		case <-p.ended:
		default:
			_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
			<-p.ended
		}
	})
	return p
}

// start runs a script with no terminal.
func (m *machine) start(script string) *process {
	m.Helper()
	p := &process{m: m, cmd: m.command(script)}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = &p.stdout, &p.stderr, &syscall.SysProcAttr{Setsid: true}
	p.keys, _ = p.cmd.StdinPipe()
	if err := p.cmd.Start(); err != nil {
		m.Fatal(err)
	}
	return p.reap(func() {})
}

// terminal runs a script on a pseudo-terminal of 80 columns.
func (m *machine) terminal(script string) *process { return m.onTerminal(m.command(script)) }

func (m *machine) onTerminal(cmd *exec.Cmd) *process {
	m.Helper()
	p := &process{m: m, cmd: cmd}
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 80})
	if err != nil {
		m.Fatal(err)
	}
	p.keys = tty
	m.Cleanup(func() { tty.Close() })
	return p.reap(func() { _, _ = io.Copy(&p.stdout, tty) })
}

func (p *process) send(keys string) *process {
	p.m.Helper()
	if _, err := io.WriteString(p.keys, keys); err != nil {
		p.m.Fatal(err, &p.stdout, &p.stderr)
	}
	return p
}

// expect waits for text to follow what was expected before.
func (p *process) expect(text string) *process {
	p.m.Helper()
	p.m.eventually(text, func() bool {
		i := strings.Index(p.stdout.String()[p.seen:], text)
		if i >= 0 {
			p.seen += i + len(text)
		}
		return i >= 0
	}, &p.stdout, &p.stderr)
	return p
}

// answer waits for the next question, and types a line.
func (p *process) answer(line string) *process {
	p.m.Helper()
	return p.expect("Type the").expect(": ").send(line + "\n")
}

func (p *process) wait() int {
	p.m.Helper()
	select {
	case <-p.ended:
	case <-time.After(time.Minute):
		p.m.Fatalf("%s hasn't ended\n%s%s", p.cmd, &p.stdout, &p.stderr)
	}
	return p.cmd.ProcessState.ExitCode()
}

// wantExit also checks that the output holds each of texts.
func (p *process) wantExit(code int, texts ...string) *process {
	p.m.Helper()
	got, out := p.wait(), p.stdout.String()+p.stderr.String()
	if got != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(out, text) }) {
		p.m.Fatalf("%s: want exit %d with %q, got exit %d with\n%s", p.cmd, code, texts, got, out)
	}
	return p
}

func (p *process) wantAllowed() {
	p.m.Helper()
	p.wantExit(0, `"permissionDecision":"allow"`)
}

func (p *process) wantDenied(reason string) *process {
	p.m.Helper()
	return p.wantExit(2, `"permissionDecision":"deny"`, reason)
}

func (p *process) wantPassed() {
	p.m.Helper()
	if out := p.wantExit(0).stdout.String() + p.stderr.String(); out != "" {
		p.m.Fatalf("a passing call got %q", out)
	}
}

// hookInput is a shell command as the agent sends it, under a description that differs each time.
func (m *machine) hookInput(command string) string {
	quoted, _ := json.Marshal(command)
	return `{"session_id":"run-1","hook_event_name":"PreToolUse","cwd":"` + m.project + `","tool_name":"Bash","tool_input":{"command":` +
		string(quoted) + `,"description":"` + time.Now().String() + `"}}`
}

func (m *machine) hook(command string) *process {
	return m.feed("exec countersign hook", m.hookInput(command))
}

func (m *machine) feed(script, input string) *process {
	m.Helper()
	p := m.start(script).send(input)
	p.keys.Close()
	return p
}

// review answers the one pending call.
func (m *machine) review(answer, outcome string) {
	m.Helper()
	m.terminal("countersign review").answer(answer).wantExit(0, outcome)
}
