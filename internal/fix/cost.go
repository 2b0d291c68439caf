package fix

import (
	"maps"
	"slices"
	"strings"

	"countersign/internal/agent/claude"
	"countersign/internal/check"
	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/safe"
)

// Move is one part of a plan, for a person to read.
type Move struct {
	Kind Kind
	Rule policy.Rule // the zero Rule for a setting
	What string
	Why  check.Power // what the Rule could do
}

// Kind is what a move does.
type Kind string

// The kinds of move.
const (
	Delete  Kind = "delete"
	Narrow  Kind = "narrow"
	Ask     Kind = "ask"
	Setting Kind = "setting"
)

// cost counts the calls of the history that ran unasked and under a plan would not, and returns those that still do.
func (s *search) cost(p *Plan) (prompts int, running []policy.Step) {
	for _, call := range s.unasked {
		after := p.settings.Decide(s.Mode, call.Step)
		if after.Outcome == policy.Allow {
			running = append(running, call.Step)
		}
		if after.Outcome == policy.Ask || after.Outcome == policy.Deny || after.Confined && !call.before.Confined && call.sends() ||
			s.checker == s.Offer && call.held() {
			prompts += call.Count
		}
	}
	return prompts, running
}

// finish moves each removed rule to "ask", where that holds no call which would otherwise run, and
// describes the plan's moves.
func (s *search) finish(p *Plan, running []policy.Step) *Plan {
	edit, removed := clone(p.edit), slices.SortedFunc(maps.Keys(p.edit.Replace), byPlace)
	builtIn := s.builtIn(p)
	asked := map[string]bool{}
	for _, rule := range edit.Ask {
		asked[rule.Text] = true
	}
	moved := map[string]bool{}
	for _, rule := range removed {
		if len(edit.Replace[rule]) == 0 && !builtIn[rule] && !asked[rule.Text] && !moved[rule.Text] && !safe.HoldsSecret(rule.Text) {
			edit.Ask, moved[rule.Text] = append(edit.Ask, rule), true
		}
	}
	// Each round drops the rule that stops a call, which may bare another that stops it too.
	for calls := append(s.ordinaryCalls(p), running...); len(calls) > 0 && len(moved) > 0; {
		asking, err := claude.Scan(s.Dir, s.Options.With(s.before.Changes(edit)))
		if err != nil {
			break // try reports it
		}
		dropped := map[string]bool{}
		calls = slices.DeleteFunc(calls, func(step policy.Step) bool {
			d := asking.Decide(s.Mode, step)
			stopped := d.Outcome != policy.Allow && moved[d.Rule.Text]
			dropped[d.Rule.Text] = dropped[d.Rule.Text] || stopped
			return !stopped
		})
		edit.Ask = slices.DeleteFunc(edit.Ask, func(r policy.Rule) bool { return dropped[r.Text] })
		maps.DeleteFunc(moved, func(text string, _ bool) bool { return dropped[text] })
	}
	done := s.try(edit)
	for _, rule := range removed {
		m := Move{Delete, rule, "delete it, so that the agent asks", s.blamed[rule.Text]}
		switch with := edit.Replace[rule]; {
		case len(with) > 0:
			m.Kind, m.What = Narrow, "narrow it to what was used: "+strings.Join(with, ", ")
		case builtIn[rule]:
			m.What = "delete it: the plain forms are built in"
		case moved[rule.Text]:
			m.Kind, m.What = Ask, `move it to "ask"`
		}
		done.Moves = append(done.Moves, m)
	}
	for _, rule := range p.edit.Ask {
		done.Moves = append(done.Moves, Move{Ask, rule, `add it to "ask", which wins over a rule in another file`, s.blamed[rule.Text]})
	}
	for _, what := range settingsIn(edit) {
		done.Moves = append(done.Moves, Move{Kind: Setting, What: what})
	}
	done.Prompts, done.Touched = p.Prompts, p.Touched
	return s.settle(done)
}

func plain(matcher policy.Matcher, call effect.Call) policy.Step {
	steps := matcher.Spell(check.Plain(call), nil)
	return steps[len(steps)-1]
}

// ordinaryCalls returns calls that run under a plan, and should go on running: everyday reads, and what
// each remaining rule is plainly for.
func (s *search) ordinaryCalls(p *Plan) (calls []policy.Step) {
	for command := range strings.SplitSeq("ls,cat README.md,grep -r x .,git status,git log,git diff,git show,git branch", ",") {
		calls = append(calls, plain(p.policy, effect.Call{Action: effect.Shell, Command: command}))
	}
	for _, grant := range p.policy.Grants {
		calls = append(calls, plain(p.policy, grant.Call))
	}
	return slices.DeleteFunc(calls, func(step policy.Step) bool { return p.settings.Decide(s.Mode, step).Outcome != policy.Allow })
}

// builtIn returns the rules that a plan removes, and whose plain call the agent runs by itself.
func (s *search) builtIn(p *Plan) map[policy.Rule]bool {
	rules, before := map[policy.Rule]bool{}, s.before.Policy(s.Mode)
	for _, grant := range before.Grants {
		if _, removed := p.edit.Replace[grant.Rule]; removed && grant.Call.Action == effect.Shell && check.Plain(grant.Call).Command != "" {
			d := p.settings.Decide("default", plain(before, grant.Call))
			rules[grant.Rule] = d.Outcome == policy.Allow && d.Rule.File == ""
		}
	}
	return rules
}

// settingsIn describes the parts of an edit that aren't about an allow rule.
func settingsIn(edit claude.Edit) (parts []string) {
	for _, name := range edit.Protect {
		parts = append(parts, "deny edits to "+name+", which gets run")
	}
	for _, setting := range []struct {
		set  bool
		what string
	}{
		{edit.NoAuto, "disable auto mode, in which a classifier answers for you"},
		{edit.NoBypass, "disable bypassPermissions mode"},
		{edit.DefaultMode, "start in default mode, which asks before edits"},
		{edit.NoAutoAllow, "stop the sandbox from allowing every command"},
		{edit.Sandbox, "confine commands with the agent's sandbox"},
	} {
		if setting.set {
			parts = append(parts, setting.what)
		}
	}
	return parts
}
