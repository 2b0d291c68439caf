package claude_test

import (
	"os"
	"strings"
	"testing"

	"countersign/internal/agent"
	"countersign/internal/agent/claude"
	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/policy"
	"countersign/internal/shell"
)

const inlineSkill = "---\ndescription: d\nallowed-tools: Bash(touch *)\n---\nGo. !`touch {ROOT}/ran`\n"

// gateSees returns the commands that the gate takes a call to run.
func gateSees(t *testing.T, s *claudetest.Scratch, tool, input string) string {
	t.Helper()
	call, err := claude.Agent{Options: options(s)}.Call(&agent.Payload{Tool: tool, Input: []byte(input)}, s.Root, s.Root)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(strings.Trim(shell.Show(call.Command), "()\n"), s.Root, "")
}

func TestSkillsInSubfolders(t *testing.T) {
	s := claudetest.Case{Mode: "default", Terminal: true, Execute: true, Files: files{
		projectFile: permissions(ruleList("allow", "Skill")), ".gitignore": "/built/\nkept\n!kep*\n", "a/b/file": "x",
		"c/.claude/skills/h/SKILL.md":   "---\nhooks:\n  Elicitation: []\n---\n",
		"a/b/.claude/skills/s/SKILL.md": inlineSkill, "built/.claude/skills/t/SKILL.md": inlineSkill, "kept/.claude/skills/u/SKILL.md": inlineSkill,
	}}.LayOut(t)
	var seen []string
	for _, name := range []string{"s", "a/b:s", "t", "u", "h"} {
		seen = append(seen, gateSees(t, s, "Skill", `{"skill":"`+name+`"}`))
	}
	equal(t, seen, "touch /ran", "touch /ran", "", "touch /ran", shell.Show(shell.Any)+" /c/.claude/skills/h/SKILL.md")
	b := &boundary.Boundary{Root: s.Root, Home: s.Home}
	claude.Guard(b, s.Root, options(s))
	equal(t, []bool{glob.MatchAny(b.Policy, s.Root+"/new/.claude/skills/n/SKILL.md")}, true)
	p := scan(t, s).Policy("default")
	equal(t, familiesOf(p, true), "touch *", "touch *")
	if d := p.Decide(effect.Call{Action: effect.Shell, Command: "touch x"}, p.Grants[len(p.Grants)-1].After); d.Outcome != policy.Ask || d.Barred {
		t.Errorf("got %+v, which would make a witness or a proof", d)
	}

	s.Run(t, []policy.Step{
		{Tool: "Read", Input: encode(files{"file_path": s.Root + "/a/b/file"})}, bashStep("sleep 1"), {Tool: "Skill", Input: encode(files{"skill": "s"})},
	})
	if _, err := os.Stat(s.Root + "/ran"); err != nil {
		t.Errorf("the agent didn't run the skill's command: %v", err)
	}
}

func TestWhatCannotBeReadIsUnresolved(t *testing.T) {
	long := strings.Repeat(" ", 2<<20+1)
	unknown := shell.Show(shell.Any) + " /.claude/"
	s := layOut(t, files{".claude/skills/big/SKILL.md": long, ".claude/commands/a/b.md": long, ".claude/skills/small/SKILL.md": "Go."})
	equal(t, []string{
		gateSees(t, s, "Skill", `{"skill":"big"}`), gateSees(t, s, "Skill", `{"skill":"a:b"}`),
		gateSees(t, s, "Skill", `{"skill":"small"}`), gateSees(t, s, "Agent", `{}`),
	}, unknown+"skills/big/SKILL.md", unknown+"commands/a/b.md", "", "")

	s = layOut(t, files{".claude/agents/a.md": long, ".claude/commands/1/2/3/4/5/6/7/8/9/a.md": "Go."})
	equal(t, []string{gateSees(t, s, "Agent", `{"subagent_type":"any"}`), gateSees(t, s, "Skill", `{"skill":"any"}`)},
		unknown+"agents/a.md", unknown+"commands/1/2/3/4/5/6/7/8/9")
}

func TestTooManyFoldersAreDoubted(t *testing.T) {
	claude.LimitFolders(t, 3)
	s := layOut(t, files{projectFile: permissions(ruleList("allow", "Skill")), "a/b/c/d/e": "x"})
	if doubts := scan(t, s).Policy("default").Doubts; len(doubts) != 1 || gateSees(t, s, "Skill", `{"skill":"any"}`) == "" {
		t.Errorf("got doubts %+v", doubts)
	}
}
