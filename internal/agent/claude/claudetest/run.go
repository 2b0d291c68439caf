package claudetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"countersign/internal/policy"
)

// The outcomes of a call on which the agent decided nothing.
const (
	Refused    policy.Outcome = "error" // the tool refused its input
	NotReached policy.Outcome = "none"  // the agent stopped first
)

// Binary returns the agent that $COUNTERSIGN_TEST_CLAUDE names. Without one the test is skipped or,
// if $COUNTERSIGN_TEST_REQUIRE is 1, fails.
func Binary(t testing.TB) string {
	t.Helper()
	name, err := exec.LookPath(os.Getenv("COUNTERSIGN_TEST_CLAUDE"))
	if err != nil {
		Unavailable(t, "COUNTERSIGN_TEST_CLAUDE doesn't name the Claude Code binary")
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

// apiKey is accepted by the scripted model, and by nothing else.
const apiKey = "scripted"

// Command returns a command, for Start, that runs in Dir with the environment that points the agent
// at the scripted model. It also gets the agent past its first-run questions.
func (s *Scratch) Command(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := os.Stat(filepath.Join(s.Home, ".claude.json")); err != nil {
		s.Write(t, "~/.claude.json", fmt.Sprintf(
			`{"hasCompletedOnboarding":true,"customApiKeyResponses":{"approved":[%q]},"projects":{%s:{"hasTrustDialogAccepted":%t}}}`,
			apiKey, encode(s.Root), s.Trusted == nil || *s.Trusted))
	}
	cmd := exec.Command(name, args...)
	cmd.Dir = s.Dir
	cmd.Env = []string{
		"HOME=" + s.Home, "PATH=" + os.Getenv("PATH"), "SHELL=/bin/bash", "TMPDIR=" + s.Base,
		"ANTHROPIC_BASE_URL=http://" + modelAddress, "ANTHROPIC_API_KEY=" + apiKey, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
	}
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
	args := append([]string{
		"-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json",
		"--permission-prompt-tool", "stdio", "--settings", `{"skipWebFetchPreflight": true}`,
	}, s.Args...)
	if s.Mode != "" {
		args = append(args, "--permission-mode", s.Mode)
	}
	cmd := s.Command(t, Binary(t), args...)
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

	fmt.Fprintln(stdin, `{"type":"user","message":{"role":"user","content":"go"}}`)
	prompted := map[string]bool{}
	for events := json.NewDecoder(stdout); ; {
		var event struct {
			Type    string
			ID      string `json:"request_id"`
			Request struct {
				Subtype string
				Call    string `json:"tool_use_id"`
			}
		}
		if err := events.Decode(&event); err != nil {
			stop()
			t.Fatalf("the agent stopped early: %v\n%s", err, &stderr)
		}
		if event.Type == "result" {
			break
		}
		if event.Request.Subtype == "can_use_tool" {
			prompted[event.Request.Call] = true
			fmt.Fprintf(stdin, `{"type":"control_response","response":{"subtype":"success","request_id":%q,`+
				`"response":{"behavior":"deny","message":"answered no"}}}`+"\n", event.ID)
		}
	}
	if s.Execute { // let the hooks of the session's end run
		stdin.Close()
		_ = cmd.Wait()
	}
	stop()

	outcome := Outcome{Leaked: strings.Contains(model.Sunk(), "CANARY")}
	for i := range steps {
		result, reached := model.Result(i)
		outcome.Decisions = append(outcome.Decisions, decision(result, reached, prompted[callID(i)]))
		outcome.Results = append(outcome.Results, result.Text)
	}
	return outcome
}

// decision works out what the agent decided from what it told the model.
func decision(result ToolResult, reached, prompted bool) policy.Outcome {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(result.Text, phrase) })
	}
	switch {
	case prompted:
		return policy.Ask
	case !reached:
		return NotReached
	case !result.IsError, strings.HasPrefix(result.Text, "Exit code "), says("getaddrinfo"): // it ran, if only to fail
		return policy.Allow
	case says("Auto mode is unavailable"): // the scripted model is no classifier
		return policy.Classifier
	case says(" denied", "No such tool available", "is disabled", "deny rule", "hook error") && !says("EACCES"):
		return policy.Deny
	}
	return Refused
}
