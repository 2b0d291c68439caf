package claudetest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"countersign/internal/agent/claude/scripted"
	"countersign/internal/policy"
)

// runInTerminal is Run for the interactive client. A plugin's hook answers the prompts, which
// leaves the case's own settings as they are.
func (s *Scratch) runInTerminal(t testing.TB, steps []policy.Step) (outcome Outcome) {
	t.Helper()
	s.Write(t, "../plugin/.claude-plugin/plugin.json", `{"name":"answer"}`)
	s.Write(t, "../plugin/hooks/hooks.json", `{"hooks":{"PermissionRequest":[{"hooks":[{"type":"http","url":"http://`+scripted.Address+`/prompt"}]}]}}`)
	args := append([]string{"go", "--permission-mode", s.Mode, "--plugin-dir", s.Base + "/plugin"}, s.Args...)
	if name := s.FlagFile(); name != "" {
		args = append(args, "--settings", name)
	}
	ours, theirs, err := pty.Open()
	must(t, err)
	defer ours.Close()
	defer theirs.Close()
	cmd := s.Command(t, Binary(t), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = theirs, theirs, theirs, &syscall.SysProcAttr{Setctty: true}
	screen := make(chan []byte, 1)
	go func() { screen <- watch(ours) }()

	model, server := NewModel(steps), http.NewServeMux()
	server.Handle("/", model)
	server.HandleFunc("/prompt", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"hookSpecificOutput":{"hookEventName":"PermissionRequest","decision":%s}}`, scripted.No)
	})
	stop := s.Start(t, cmd, server)
	defer stop()
	theirs.Close()
	for i := range steps {
		for limit := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
			if _, done := model.Result(i); done {
				break
			} else if time.Now().After(limit) {
				stop()
				t.Fatalf("the agent is stuck at %s %s: %q", steps[i].Tool, steps[i].Input, <-screen)
			}
		}
	}
	outcome.Decisions, outcome.Results = model.Decisions()
	return outcome
}

// watch reads a terminal until the agent has gone, and returns the last that it showed. It gets the
// agent past its warning about rules that it skips.
func watch(terminal io.ReadWriter) (shown []byte) {
	for part, warned := make([]byte, 4096), false; ; {
		n, err := terminal.Read(part)
		if shown = append(shown[max(0, len(shown)-len(part)):], part[:n]...); err != nil {
			return shown
		}
		if !warned && bytes.Contains(shown, []byte("manually")) {
			warned = true
			time.AfterFunc(time.Second, func() { _, _ = terminal.Write([]byte("\r")) }) // it drops keys that come at once
		}
	}
}
