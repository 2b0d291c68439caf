package claude_test

import (
	"path/filepath"
	"testing"

	"countersign/internal/agent/claude"
	"countersign/internal/agent/claude/claudetest"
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
	return claude.Options{Home: s.Home, ManagedDir: filepath.Join(s.Base, "managed")}
}

func scan(t testing.TB, s *claudetest.Scratch) *claude.Settings {
	t.Helper()
	settings, err := claude.Scan(s.Dir, options(s))
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

func TestMatcherAgreesWithRecordings(t *testing.T) {
	calls, agreed := 0, 0
	for _, c := range recordings(t) {
		s := c.LayOut(t)
		settings := scan(t, s)
		for _, call := range s.Calls {
			got := settings.Decide(s.Mode, call.Step)
			calls++
			switch {
			case got.Outcome == call.Decision:
				agreed++
			case c.Trusted != nil && !*c.Trusted && got.Outcome == "allow": // a folder is always taken to be trusted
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
