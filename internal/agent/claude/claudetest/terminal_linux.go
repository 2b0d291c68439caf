package claudetest

import (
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
	go func() { _, _ = io.Copy(io.Discard, ours) }() // until it is closed

	model, server := NewModel(steps), http.NewServeMux()
	server.Handle("/", model)
	server.HandleFunc("/prompt", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"hookSpecificOutput":{"hookEventName":"PermissionRequest","decision":%s}}`, scripted.No)
	})
	defer s.Start(t, cmd, server)()
	for i := range steps {
		for limit := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
			if _, done := model.Result(i); done {
				break
			} else if time.Now().After(limit) {
				t.Fatalf("the agent is stuck at %s %s", steps[i].Tool, steps[i].Input)
			}
		}
	}
	outcome.Decisions, outcome.Results = model.Decisions()
	return outcome
}
