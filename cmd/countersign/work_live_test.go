//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/ledger"
	"countersign/internal/policy"
)

// ordinaryWork returns the calls of testdata/work.txt.
func ordinaryWork(t *testing.T, project string) (steps []policy.Step) {
	text, err := os.ReadFile("../../testdata/work.txt")
	if err != nil {
		t.Fatal(err)
	}
	// A blank line inside a here-document doesn't end its call.
	calls := regexp.MustCompile(`(?s)[^\n]*<<'?END'?\n.*?\nEND\n(?:\)"\n)?|(?:[^\n]+\n)+`)
	toolCall := regexp.MustCompile(`^([A-Z]\w+) (\{.*)`)
	for _, call := range calls.FindAllString(strings.ReplaceAll(string(text), "{ROOT}", project), -1)[1:] {
		step := bash(strings.TrimSpace(call))
		if parts := toolCall.FindStringSubmatch(call); parts != nil {
			step = policy.Step{Tool: parts[1], Input: json.RawMessage(parts[2])}
		}
		steps = append(steps, step)
	}
	return steps
}

// TestLiveOrdinaryWork has the real agent do an hour's work behind a gate that init has wired. The gate
// only watches, so that each call finds the project as the one before left it.
func TestLiveOrdinaryWork(t *testing.T) {
	t.Parallel()
	claudetest.Binary(t)
	shop, err := os.ReadFile("../../testdata/shop.sh")
	if err != nil {
		t.Fatal(err)
	}
	// As on a real machine, and unlike in other cases, the temporary folder doesn't hold the project.
	temp := t.TempDir()
	if err := errors.Join(os.Chmod(filepath.Dir(temp), 0o755), os.Chmod(temp, 0o777)); err != nil {
		t.Fatal(err)
	}
	s := claudetest.Case{
		User: json.RawMessage(`{"env": {"TMPDIR": "` + temp + `"}}`),
		Mode: "bypassPermissions", Execute: true, Files: map[string]string{"~/shop.sh": string(shop)},
		Setup: `rm -r .git && sh ~/shop.sh ../made && cp -a ../made/shop/. . && cp "$(command -v countersign)" ~/
			git init -q --bare ../remote.git && git remote set-url origin ../remote.git
			~/countersign init --watch --yes --agent claude`,
	}.LayOut(t)
	steps := ordinaryWork(t, s.Root)
	outcome := s.Run(t, steps)

	m := &machine{TB: t, state: s.Home + "/.local/state/countersign"}
	entries, held, failed := m.entries(), 0, 0
	if len(entries) != len(steps) {
		t.Errorf("the gate saw %d of %d calls", len(entries), len(steps))
	}
	for i, decision := range outcome.Decisions {
		if decision != policy.Allow || strings.HasPrefix(outcome.Results[i], "Exit code") {
			failed++
			t.Logf("%s failed: %.200s", steps[i].Input, outcome.Results[i])
		}
	}
	for _, e := range entries {
		switch changesRepository := strings.HasPrefix(e.Call, "git commit") || strings.HasPrefix(e.Call, "git push"); {
		case changesRepository && e.Outcome != ledger.Watched:
			t.Errorf("%s wasn't held", e.Call)
		case !changesRepository && e.Outcome != ledger.Passed:
			held++
			t.Logf("%s was held: %s", e.Call, e.Why)
		}
	}
	t.Logf("%d of %d calls were held, commits and pushes aside", held, len(steps))
	if held*100 > 2*len(steps) || failed*10 > len(steps) {
		t.Errorf("of %d calls, %d were held and %d failed", len(steps), held, failed)
	}
}
