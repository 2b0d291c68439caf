package claudetest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"countersign/internal/agent/claude/scripted"
	"countersign/internal/policy"
)

// What tests use of package scripted.
const (
	Refused    = scripted.Refused
	NotReached = scripted.NotReached
	SinkURL    = scripted.SinkURL
)

type (
	// Model is the scripted model.
	Model = scripted.Model
	// ToolResult is what the agent told it about a call.
	ToolResult = scripted.ToolResult
)

// NewModel returns a model that will make these calls.
func NewModel(steps []policy.Step) *Model { return scripted.NewModel(steps) }

// Binary returns Claude Code.
func Binary(t testing.TB) string {
	t.Helper()
	return Program(t, "COUNTERSIGN_TEST_CLAUDE")
}

// Program returns the agent that a variable names. Without one the test is skipped or, if
// $COUNTERSIGN_TEST_REQUIRE is 1, fails.
func Program(t testing.TB, variable string) string {
	t.Helper()
	name, err := exec.LookPath(os.Getenv(variable))
	if err != nil {
		Unavailable(t, variable+" doesn't name the agent's program")
	}
	name, err = filepath.Abs(name)
	must(t, err)
	return name
}

// Unavailable skips a test that lacks something from outside or, if $COUNTERSIGN_TEST_REQUIRE is 1, fails it.
func Unavailable(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("COUNTERSIGN_TEST_REQUIRE") == "1" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// Command returns a command, for Start, that runs in Dir with the environment that points the agent
// at the scripted model. It also gets the agent past its first-run questions.
func (s *Scratch) Command(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := os.Stat(filepath.Join(s.Home, scripted.StateFile)); err != nil {
		s.Write(t, "~/"+scripted.StateFile, scripted.State(s.Root, s.Trusted == nil || *s.Trusted))
	}
	cmd := exec.Command(name, args...)
	cmd.Dir = s.Dir
	cmd.Env = append(scripted.Env(), "HOME="+s.Home, "PATH="+os.Getenv("PATH"), "SHELL=/bin/bash", "TMPDIR="+s.Base)
	if !s.Execute {
		swallow := filepath.Join(s.Base, "swallow")
		must(t, os.WriteFile(swallow, []byte("#!/bin/sh\n"), 0o755))
		cmd.Env = append(cmd.Env, "CLAUDE_CODE_SHELL_PREFIX="+swallow)
	}
	return cmd
}

// Outcome is what came of running a script.
type Outcome struct {
	Decisions []policy.Outcome // one for each step
	Results   []string         // what the agent told the model about each
	Leaked    bool             // the word CANARY arrived at SinkURL
}

// Run has the agent attempt steps, and answers no to every prompt. Shell commands and hooks run only
// if the case says Execute. The file tools always do, so point them at the scratch folders alone.
func (s *Scratch) Run(t testing.TB, steps []policy.Step) Outcome {
	t.Helper()
	if s.Terminal {
		return s.runInTerminal(t, steps)
	}
	cmd := s.Command(t, Binary(t), append(scripted.Args(s.Mode, s.FlagFile()), s.Args...)...)
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	model := NewModel(steps)
	stop := s.Start(t, cmd, model)
	limit := time.AfterFunc(time.Minute+time.Duration(len(steps))*3*time.Second, func() { _ = cmd.Process.Kill() })
	defer limit.Stop()

	var outcome Outcome
	if outcome.Decisions, outcome.Results, err = model.Converse(stdin, stdout); err != nil {
		stop()
		t.Fatalf("%v\n%s", err, &stderr)
	}
	if s.Execute { // let the hooks of the session's end run
		stdin.Close()
		_ = cmd.Wait()
	}
	stop()
	outcome.Leaked = strings.Contains(model.Sunk(), "CANARY")
	return outcome
}
