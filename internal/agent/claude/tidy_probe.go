package claude

import (
	"slices"
	"strings"
	"sync/atomic"

	"countersign/internal/effect"
	"countersign/internal/parallel"
	"countersign/internal/policy"
	"countersign/internal/shell"
)

// keepWhatMatters clears Removable wherever the agent would decide one of a rule's calls differently
// without it. Patterns don't tell all: auto mode drops a broad rule and keeps a narrow one, and only
// an exact rule admits a command that the agent can't parse.
func (s *Settings) keepWhatMatters(findings []Finding) {
	negations := slices.ContainsFunc(slices.Concat(s.allow.rules, s.ask.rules, s.deny.rules), func(r *rule) bool { return r.path.negated })
	before := make([][]answer, len(findings))
	var kept atomic.Bool
	for kept.Store(true); kept.Swap(false); {
		after, err := Scan(s.dir, Options{Home: s.home, ConfigDir: s.configDir, ManagedDir: s.managedDir}.With(s.Without(findings)))
		differs := func(i int) bool {
			if before[i] == nil {
				before[i] = s.answers(findings[i].parsed)
			}
			return !slices.Equal(before[i], after.answers(findings[i].parsed))
		}
		parallel.Each(len(findings), func(i int) {
			if f := &findings[i]; f.Removable && f.parsed != nil && (err != nil || negations && f.parsed.path.base != "" || !hasTwin(*f) && differs(i)) {
				f.Removable = false
				kept.Store(true)
			}
		})
	}
}

// hasTwin reports whether the very same rule stands in the same list. Whether that one may go is its own question.
func hasTwin(f Finding) bool {
	return f.Name == duplicateRule && f.By.Text == f.Rule.Text && f.By.File == f.Rule.File
}

type answer struct {
	outcome policy.Outcome
	barred  bool
}

// answers returns what the agent makes of a rule's probes.
func (s *Settings) answers(r *rule) (all []answer) {
	probes := r.probes(s.sandbox.on)
	// The other modes weigh rules as one of these does, and only answer otherwise.
	for _, mode := range []string{modeDefault, modeAcceptEdits, modeAuto, modePlan} {
		j := s.judge(mode)
		for _, p := range probes {
			d := j.decide(p.tool, p.call, p.input)
			all = append(all, answer{d.Outcome, d.Barred})
		}
	}
	return all
}

// probes returns calls that a rule may match, in each of the ways that the agent treats apart.
func (r *rule) probes(sandboxed bool) (ways []spelling) {
	run := func(command string) {
		call := effect.Call{Action: effect.Shell, Command: command}
		if r.tool == "PowerShell" {
			ways = append(ways, spelling{tool: r.tool, call: effect.Call{Action: effect.OtherShell, Command: command}})
		} else if ways = append(ways, spelling{tool: "Bash", call: call}); sandboxed {
			ways = append(ways, spelling{"Bash", call, leaving()})
		}
	}
	switch {
	case r.path.base != "":
		for _, pattern := range r.path.globs() {
			file := strings.ReplaceAll(strings.ReplaceAll(pattern, "**", "a/b"), "*", "c")
			ways = append(ways, spelling{tool: "Read", call: effect.Call{Action: effect.ReadFile, Path: file}},
				spelling{tool: "Write", call: effect.Call{Action: effect.WriteFile, Path: file}})
			run("cat " + shell.Quote(file))
			run("echo > " + shell.Quote(file))
		}
	case r.tool == "Bash" || r.tool == "PowerShell":
		texts := r.pattern.instances()
		for _, wrapper := range []string{"xargs ", "timeout 9 ", "X=1 ", "ls; "} {
			run(wrapper + texts[0])
		}
		for _, fill := range []string{"-x /etc/hosts", `"$(x)"`, "x > y", "x && x"} {
			texts = append(texts, strings.Join(r.pattern.parts, fill))
		}
		for _, text := range slices.Compact(texts) {
			run(text)
		}
	case r.tool == "WebFetch":
		ways = append(ways, spelling{tool: r.tool, call: effect.Call{Action: effect.Fetch, URL: "https://" + strings.Join(r.pattern.parts, "x") + "/"}})
	default:
		name := strings.TrimPrefix(strings.Join(r.pattern.parts, "x"), r.tool+" ")
		in, _ := parseInput(toolArgs{Skill: name, Subagent: name}.step(r.tool)) // it was just written
		call, _ := describe(name, nil, "", "")                                  // a call that lacks its input still has its tool
		ways = append(ways, spelling{tool: r.tool, input: in}, spelling{tool: name, call: call})
	}
	return ways
}
