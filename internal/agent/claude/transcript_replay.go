package claude

import (
	"cmp"
	"slices"

	"countersign/internal/policy"
)

// Replay answers a past call from the folder that it was made in. It also returns the rules that
// had a say, of which a shell script may need one for each command.
func (s *Settings) Replay(mode string, c PastCall) (policy.Decision, []policy.Rule) {
	j := s.judge(mode)
	j.cwd = cmp.Or(c.Dir, j.cwd)
	d := j.decideStep(c.Step)
	rules := []policy.Rule{d.Rule}
	if in, _ := parseInput(c.Step); among(c.Tool, "Bash Monitor") && !d.Barred {
		script := parseScript(in.text("command"), j.home)
		if script.opaque == "" {
			rules = append(rules, j.scriptPaths(script).rule)
			for _, command := range script.commands {
				rules = append(rules, j.command(script, command).rule)
			}
		}
	}
	return d, slices.DeleteFunc(rules, func(r policy.Rule) bool { return r.File == "" })
}
