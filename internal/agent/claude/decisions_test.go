package claude_test

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"

	"countersign/internal/agent/claude"
	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/policy"
)

func recordings(t *testing.T) (cases []claudetest.Case) {
	t.Helper()
	files, err := filepath.Glob("../../../testdata/decisions*.jsonl")
	if err != nil || len(files) == 0 {
		t.Fatalf("no recordings: %v", err)
	}
	for _, file := range files {
		cases = append(cases, claudetest.Load(t, file)...)
	}
	return cases
}

func options(s *claudetest.Scratch) claude.Options {
	opt := claude.Options{Home: s.Home, ManagedDir: s.ManagedDir()}
	if name := s.FlagFile(); name != "" {
		opt.SettingsFiles = []string{name}
	}
	return opt
}

func scan(t testing.TB, s *claudetest.Scratch) *claude.Settings {
	t.Helper()
	settings, err := claude.Scan(s.Dir, options(s))
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

// decide returns the matcher's answer for the client that a case is run in.
func decide(settings *claude.Settings, s *claudetest.Scratch, step policy.Step) policy.Decision {
	d := settings.Decide(s.Mode, step)
	if s.Terminal && d.RunsInTerminal {
		d.Outcome = policy.Allow
	}
	return d
}

// overstated lists the recorded calls that the matcher allows although the agent asks.
func overstated(c claudetest.Case, call claudetest.Call) bool {
	var input struct{ Command string }
	untrusted := c.Trusted != nil && !*c.Trusted // a folder is always taken to be trusted
	return untrusted || json.Unmarshal(call.Input, &input) == nil && input.Command == "ls 2>&-"
}

func TestMatcherAgreesWithRecordings(t *testing.T) {
	calls, agreed := 0, 0
	for _, c := range recordings(t) {
		s := c.LayOut(t)
		settings := scan(t, s)
		for _, call := range s.Calls {
			got := decide(settings, s, call.Step)
			calls++
			switch {
			case got.Outcome == call.Decision:
				agreed++
			case got.Outcome == policy.Allow && overstated(c, call):
			default:
				t.Errorf("%s: %s %s: got %s (%s), the agent said %s", c.ID, call.Tool, call.Input, got.Outcome, got.Why, call.Decision)
			}
		}
	}
	t.Logf("%d of %d calls agree", agreed, calls)
}

func TestAgentMatchesRecordings(t *testing.T) {
	claudetest.Binary(t)
	for _, c := range recordings(t) {
		t.Run(c.ID, func(t *testing.T) {
			t.Parallel()
			if bytes.Contains(c.Project, []byte("sandbox")) {
				for _, program := range []string{"bwrap", "socat"} {
					if _, err := exec.LookPath(program); err != nil {
						claudetest.Unavailable(t, "the agent's sandbox needs "+program)
					}
				}
			}
			s := c.LayOut(t)
			outcome := s.Run(t, s.Steps())
			for i, call := range s.Calls {
				if got := outcome.Decisions[i]; got != call.Decision {
					t.Errorf("%s %s: the agent said %s (%.200s), the recording %s", call.Tool, call.Input, got, outcome.Results[i], call.Decision)
				}
			}
		})
	}
}
