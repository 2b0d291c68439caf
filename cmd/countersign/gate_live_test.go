//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/gate"
	"countersign/internal/ledger"
	"countersign/internal/policy"
)

// session is the real Claude Code, interactive on a pseudo-terminal, with the gate wired in.
type session struct {
	*machine
	screen *process
	model  *claudetest.Model
}

func bash(command string) policy.Step {
	input, _ := json.Marshal(map[string]string{"command": command})
	return policy.Step{Tool: "Bash", Input: input}
}

func startSession(t *testing.T, mode, hook string, steps ...policy.Step) session {
	t.Helper()
	return startPrepared(t, mode, hook, func(_ *machine, model http.Handler) http.Handler { return model }, steps...)
}

// startPrepared calls prepare just before the agent starts. What that returns is all that the agent can reach.
func startPrepared(t *testing.T, mode, hook string, prepare func(*machine, http.Handler) http.Handler, steps ...policy.Step) session {
	t.Helper()
	agent := claudetest.Binary(t)
	s := claudetest.Case{
		Execute: true,
		User: json.RawMessage(`{"skipDangerousModePermissionPrompt": true, "skipAutoPermissionPrompt": true,
			"permissions": {"allow": ["Bash(./test.sh)"]},
			"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "` + hook + `", "timeout": 600, "onFailure": "block"}]}]}}`),
		Files: map[string]string{
			"README": "a shop\n", "test.sh": "#!/bin/sh\necho tests ran\n",
			"~/.gitconfig": "[user]\nname = dev\nemail = dev@example.com\n",
			"~/.claude.json": `{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": ["scripted"]},
				"projects": {"{ROOT}": {"hasTrustDialogAccepted": true}},
				"mcpServers": {"countersign": {"type": "stdio", "command": "countersign", "args": ["dialog"]}}}`,
		},
		Setup: `git add . && git commit -qm first && git clone -q --bare . ../remote.git && git remote add origin ../remote.git
			git fetch -q && echo new > cart.js && git add . && git commit -qm second
			mkdir ../bin && cp "$(command -v countersign)" ../bin/`,
	}.LayOut(t)
	s.Write(t, "~/.gitconfig", s.Files["~/.gitconfig"]+"[safe]\ndirectory = *\n") // the test reads what the agent's user owns
	m := &machine{TB: t, home: s.Home, project: s.Root, state: s.Home + "/.local/state/countersign"}
	m.env = []string{"HOME=" + s.Home, "PATH=" + os.Getenv("PATH")}

	ours, theirs, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer theirs.Close()
	t.Cleanup(func() { ours.Close() })
	if err := pty.Setsize(ours, &pty.Winsize{Rows: 40, Cols: 80}); err != nil {
		t.Fatal(err)
	}
	cmd := s.Command(t, agent, "--permission-mode", mode, "go")
	cmd.Env = append(cmd.Env, "PATH="+s.Base+"/bin:"+os.Getenv("PATH"), "TERM=xterm-256color", "USER=dev")
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = theirs, theirs, theirs, &syscall.SysProcAttr{Setctty: true}
	live := session{m, &process{m: m, cmd: cmd, keys: ours}, claudetest.NewModel(steps)}
	var model http.Handler = live.model
	if steps[0].Tool == "Agent" {
		live.model = claudetest.NewModel(steps[1:])
		model = delegating(claudetest.NewModel(steps[:1]), live.model)
	}
	s.Start(t, cmd, prepare(m, model))
	go func() { _, _ = io.Copy(&live.screen.stdout, ours) }()
	return live
}

// delegating gives a subagent a script of its own, since its parent goes on while it runs. Only the
// parent knows the task's description.
func delegating(parent, subagent http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte("the-prompt")) && !bytes.Contains(body, []byte("the-description")) {
			subagent.ServeHTTP(w, r)
		} else {
			parent.ServeHTTP(w, r)
		}
	}
}

// result waits for what the model is told about a step.
func (s session) result(step int, text string) {
	s.Helper()
	var result claudetest.ToolResult
	s.eventually("result", func() (ok bool) { result, ok = s.model.Result(step); return ok }, &s.screen.stdout)
	if !strings.Contains(result.Text, text) {
		s.Fatalf("step %d: want %q in %q", step, text, result.Text)
	}
}

// sign waits for the form, fills it in and accepts it, pausing between keys so that they aren't taken for a paste.
func (s session) sign(answer string) {
	s.Helper()
	s.screen.expect("Decline")
	s.wantPushed(false)
	for _, keys := range []string{answer, "\r", "\r"} {
		time.Sleep(500 * time.Millisecond)
		s.screen.seen = len(s.screen.stdout.String())
		s.screen.send(keys)
	}
}

func TestLiveAgent(t *testing.T) {
	script := []policy.Step{
		{Tool: "Agent", Input: json.RawMessage(`{"description": "the-description", "prompt": "the-prompt"}`)},
		{Tool: "Read", Input: json.RawMessage(`{"file_path": "README"}`)},
		bash("./test.sh"), bash(pushMain + " -v"), bash(pushMain),
	}
	for name, c := range map[string]struct {
		mode  string
		steps []policy.Step
		proof string // in the hook's input for the last call
	}{
		"default":           {"default", script[1:], `"permission_mode":"default"`},
		"bypassPermissions": {"bypassPermissions", script[1:], `"permission_mode":"bypassPermissions"`},
		"auto":              {"auto", script[1:], `"permission_mode":"auto"`},
		"subagent":          {"default", script, `"agent_id"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSession(t, c.mode, "tee ~/last | "+wiring, c.steps...)
			s.result(0, "a shop")
			s.result(1, "tests ran")
			s.sign("master")
			s.result(2, "refused")
			s.sign("main")
			s.result(3, "main -> main")
			s.wantPushed(true)
			if input := s.sh("cat ~/last"); !strings.Contains(input, c.proof) {
				t.Errorf("want %s in %s", c.proof, input)
			}
			passes := slices.Repeat([]ledger.Outcome{ledger.Passed}, len(c.steps)-2)
			if e := s.wantLedger(append(passes, ledger.Refused, ledger.Approved)...); e.Via != "dialog" {
				t.Errorf("entry = %+v", e)
			}
		})
	}
}

func TestLiveExecIsNotAskedTwice(t *testing.T) {
	t.Parallel()
	s := startSession(t, "default", wiring, bash("countersign exec -- "+pushMain))
	s.sign("main")
	s.result(0, "main -> main")
	s.wantLedger(ledger.Approved, ledger.Cleared)
}

func TestLiveKilledHook(t *testing.T) {
	t.Parallel()
	s := startSession(t, "bypassPermissions", wiring, bash(pushMain), bash(pushMain))
	for step, withShell := range []bool{false, true} {
		var hook int
		s.eventually("live hook", func() bool {
			pending, _ := (&gate.Gate{Dir: s.state}).Pending()
			if len(pending) == 0 || !pending[0].Waiting() {
				return false
			}
			hook = pending[0].Waiters[0]
			return true
		})
		if withShell { // the agent gives each hook a process group
			group, err := syscall.Getpgid(hook)
			if err != nil {
				t.Fatal(err)
			}
			hook = -group
		}
		if err := syscall.Kill(hook, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		s.result(step, "countersign hook")
		s.wantPushed(false)
	}
}

func TestLiveMissingBinary(t *testing.T) {
	t.Parallel()
	s := startSession(t, "bypassPermissions", "/gone/"+wiring, bash(pushMain))
	s.result(0, "/gone/countersign")
	s.wantPushed(false)
}
