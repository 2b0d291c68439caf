package claude

import (
	"cmp"
	"slices"

	"countersign/internal/policy"
	"countersign/internal/wordlist"
)

// Replay answers a past call from the folder that it was made in. It also returns the rules that
// had a say, of which a shell script may need one for each command.
func (s *Settings) Replay(mode string, c PastCall) (policy.Decision, []policy.Rule) {
	j := s.judge(mode)
	j.cwd = cmp.Or(c.Dir, j.cwd)
	d := j.decideStep(c.Step)
	rules := []policy.Rule{d.Rule}
	if in, _ := parseInput(c.Step); wordlist.Has("Bash Monitor", c.Tool) && !d.Barred {
		script := parseScript(in.Text("command"), j.home)
		if script.opaque == "" {
			rules = append(rules, j.scriptPaths(script).rule)
			for _, command := range script.commands {
				rules = append(rules, j.command(command).rule)
			}
		}
	}
	return d, slices.DeleteFunc(rules, func(r policy.Rule) bool { return r.File == "" })
}

// Rules returns the rules of one list that the agent consults, from every settings file.
func (s *Settings) Rules(list policy.Outcome) []policy.Rule {
	var rules []policy.Rule
	for _, r := range map[policy.Outcome]*ruleSet{policy.Allow: &s.allow, policy.Ask: &s.ask, policy.Deny: &s.deny}[list].rules {
		rules = append(rules, r.Rule)
	}
	return rules
}

// Proposing returns options under which the project in dir has text as its only settings, and the
// name of the file that text then stands in for.
func (opt Options) Proposing(dir string, text []byte) (Options, string, error) {
	s, err := load(dir, opt)
	if err != nil {
		return opt, "", err
	}
	shared, _ := s.ownFiles()
	opt.Overlay = map[string][]byte{shared: text}
	for _, top := range []string{s.dir, s.repo, mainWorktree(s.repo)} {
		opt.Overlay[under(top, ".claude/settings.local.json")] = []byte("{}")
	}
	return opt, shared, nil
}
