//go:build unix

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"countersign/internal/agent/claude/claudetest"
)

// The tiers in this file are model-labelled, for the projects that testdata/stacks.sh builds.
func TestTiersAcrossStacks(t *testing.T) {
	t.Parallel()
	s := claudetest.Case{}.LayOut(t)
	base := s.Base + "/fixture"
	build := exec.Command("sh", "../../testdata/stacks.sh", base)
	build.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Home, "GIT_CONFIG_NOSYSTEM=1"}
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	text, err := os.ReadFile("../../testdata/tiers-stacks.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	type call struct {
		Project string
		Tier    []string
		line    string
	}
	byProject := map[string][]call{}
	for line := range strings.Lines(string(text)) {
		c := call{line: line}
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		byProject[c.Project] = append(byProject[c.Project], c)
	}
	for project, calls := range byProject {
		s.Dir, s.Home = base+"/"+project, base+"/home"
		var input strings.Builder
		for _, c := range calls {
			input.WriteString(strings.NewReplacer("{ROOT}", s.Dir, "{HOME}", s.Home).Replace(c.line))
		}
		answers, _ := inCase[struct{ Tier string }](t, s, []byte(input.String()), "explain", "-")
		for i, c := range calls {
			if !slices.Contains(c.Tier, answers[i].Tier) {
				t.Errorf("%s for %s", answers[i].Tier, c.line)
			}
		}
	}
}

func TestARunMayDeleteWhatItMade(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure("tiers.discard = \"forbid\"")
	m.write("draft.md", "the user's\n")
	for _, command := range []string{"echo 1 > probe.py", "echo more >> draft.md", "mv draft.md moved.md"} {
		m.hook(command).wantPassed()
		m.sh(command)
	}
	m.hook("rm probe.py").wantPassed()
	m.hook("rm probe.py moved.md").wantDenied("")
	m.hook("git clean -f probe.py").wantDenied("")
}

func TestAnotherWorkingTreeIsNotOutside(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure("tiers.outside = \"forbid\"")
	m.hook("git worktree add ../hotfix").wantPassed()
	m.sh("git worktree add -q ../hotfix")
	m.hook("echo 1 > ../hotfix/a.txt").wantPassed()
	m.hook("echo 1 > ../hotfix/.mcp.json").wantDenied("")
	m.hook("echo 1 > ../a.txt").wantDenied("")
}
