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

// finish moves each removed rule to "ask", where that holds no call which would otherwise run, and
// works out the plan's moves and cost.
func (f *Fixer) finish(p *Plan) *Plan {
	edit, removed := clone(p.edit), slices.SortedFunc(maps.Keys(p.edit.Replace), byPlace)
	calls, bare := f.ordinaryCalls(p)
	builtIn := func(rule policy.Rule) bool {
		step, ok := bare[rule]
		return ok && p.settings.Decide("default", step).Outcome == policy.Allow && p.settings.Decide("default", step).Rule.File == ""
	}
	for _, rule := range removed {
		_, secrets := safe.Redact(rule.Text)
		if len(edit.Replace[rule]) == 0 && !builtIn(rule) && len(secrets) == 0 && !slices.ContainsFunc(edit.Ask, func(r policy.Rule) bool { return r.Text == rule.Text }) {
			edit.Ask = append(edit.Ask, rule)
		}
	}
	for dropped := true; dropped; {
		dropped = false
		asking, err := claude.Scan(f.Dir, f.Options.With(f.before.Changes(edit)))
		for _, step := range calls {
			if err != nil || p.settings.Decide(f.Mode, step).Outcome != policy.Allow {
				continue
			}
			d := asking.Decide(f.Mode, step)
			if i := slices.IndexFunc(edit.Ask, func(r policy.Rule) bool { return r.Text == d.Rule.Text }); d.Outcome != policy.Allow && i >= len(p.edit.Ask) {
				edit.Ask, dropped = slices.Delete(edit.Ask, i, i+1), true
			}
		}
	}
	done := f.try(edit)
	for _, rule := range removed {
		what := "delete it, so that the agent asks"
		switch with := edit.Replace[rule]; {
		case len(with) > 0:
			what = "narrow it to what was used: " + strings.Join(with, ", ")
		case builtIn(rule):
			what = "delete it: the plain forms are built in"
		case slices.Contains(edit.Ask, rule):
			what = `move it to "ask"`
		}
		done.Moves = append(done.Moves, Move{rule, what})
	}
	done.describeSettings(p.edit.Ask)
	done.Touched, done.Prompts = len(done.Moves), f.prompts(done)
	return done
}

// ordinaryCalls returns calls that should go on running unasked if they can: everyday reads, the
// history, and what each remaining rule is plainly for. With them comes the plain call of each old rule.
func (f *Fixer) ordinaryCalls(p *Plan) (calls []policy.Step, bare map[policy.Rule]policy.Step) {
	plain := func(matcher policy.Matcher, call effect.Call) policy.Step {
		steps := matcher.Spell(check.Plain(call), nil)
		return steps[len(steps)-1]
	}
	after, before := p.results[0].Policy, f.before.Policy(f.Mode)
	for command := range strings.SplitSeq("ls,cat README.md,grep -r x .,git status,git log,git diff,git show,git branch", ",") {
		calls = append(calls, plain(after, effect.Call{Action: effect.Shell, Command: command}))
	}
	for _, grant := range after.Grants {
		calls = append(calls, plain(after, grant.Call))
	}
	for _, past := range f.History {
		calls = append(calls, past.Step)
	}
	bare = map[policy.Rule]policy.Step{}
	for _, grant := range before.Grants {
		if grant.Call.Action == effect.Shell && check.Plain(grant.Call).Command != "" {
			bare[grant.Rule] = plain(before, grant.Call)
		}
	}
	return calls, bare
}

func (p *Plan) describeSettings(asked []policy.Rule) {
	for _, rule := range asked {
		p.Moves = append(p.Moves, Move{rule, `add it to "ask", which wins over a rule in another file`})
	}
	for _, name := range p.edit.Protect {
		p.Moves = append(p.Moves, Move{What: "deny edits to " + name + ", which gets run"})
	}
	for _, setting := range []struct {
		set  bool
		what string
	}{
		{p.edit.NoAuto, "disable auto mode, in which a classifier answers for you"},
		{p.edit.NoBypass, "disable bypassPermissions mode"},
		{p.edit.DefaultMode, "start in default mode, which asks before edits"},
		{p.edit.NoAutoAllow, "stop the sandbox from allowing every command"},
		{p.edit.Sandbox, "confine commands with the agent's sandbox"},
	} {
		if setting.set {
			p.Moves = append(p.Moves, Move{What: setting.what})
		}
	}
}

// prompts counts the calls of the history that ran unasked, and under the plan would not.
func (f *Fixer) prompts(p *Plan) (n int) {
	for _, past := range f.History {
		before, after := f.before.Decide(f.Mode, past.Step), p.settings.Decide(f.Mode, past.Step)
		if before.Outcome != policy.Allow && before.Outcome != policy.Classifier {
			continue
		}
		stopped := after.Outcome == policy.Ask || after.Outcome == policy.Deny
		if call, err := claude.ToCall(past.Step, f.Dir, p.settings.Server); err == nil && !stopped {
			sends := func(e effect.Effect) bool { return e.Kind == effect.Send }
			stopped = after.Confined && !before.Confined && slices.ContainsFunc(f.Checker.Labeller.Label(call).Effects, sends) ||
				f.Checker.Gate != nil && !f.Installed && f.Checker.Gate.Holds([]effect.Call{call})
		}
		if stopped {
			n += past.Count
		}
	}
	return n
}
