package check

import (
	"cmp"
	"slices"
	"strings"

	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/policy"
)

// Baseline is the outcome of checking an earlier version of a project, in a copy of its repository.
type Baseline struct {
	Results    []Result
	Accepted   []config.AcceptedFinding
	Copy, Real string // the top of the copy, and of the repository that it stands for
}

// Regression is an item that is worse than it was.
type Regression struct {
	Item
	Was Verdict // of its region
	New bool    // the rule was no cause before
}

// Regressions returns what is worse in results: each cause in a region whose verdict got worse, and in
// the others each cause that is new or can do more. What the baseline had accepted is left out.
func (b Baseline) Regressions(results []Result) []Regression {
	var worse []Regression
	for _, now := range results {
		// A mode that wasn't in use is measured against all that were.
		before := b.Results
		if i := slices.IndexFunc(before, func(r Result) bool { return r.Policy.Mode == now.Policy.Mode }); i >= 0 {
			before = before[i : i+1]
		}
		was, powers := map[string]Verdict{}, map[[2]string]Power{}
		for _, old := range Items(before) {
			was[old.Region] = max(was[old.Region], old.Verdict)
			key := [2]string{old.Region, b.name(old.Cause)}
			if power, seen := powers[key]; !seen || old.Power < power {
				powers[key] = old.Power
			}
		}
		for _, item := range Items([]Result{now}) {
			if !slices.ContainsFunc(before[0].Findings, func(f Finding) bool { return f.Region == item.Region }) {
				continue // asking a new question makes nothing worse
			}
			power, known := powers[[2]string{item.Region, b.name(item.Cause)}]
			for i := 0; i < len(before) && !known; i++ {
				if wider, ok := b.replaced(item.Rule, now.Policy, before[i].Policy); ok {
					power, known = powers[[2]string{item.Region, b.name(Cause{Rule: wider})}]
				}
			}
			accepted := slices.ContainsFunc(b.Accepted, func(a config.AcceptedFinding) bool { return Accepts(a, item.Region, item.Rule) })
			if !accepted && (!known || item.Power < power || item.Verdict > was[item.Region]) {
				worse = append(worse, Regression{item, was[item.Region], !known})
			}
		}
	}
	return worse
}

// name identifies a cause wherever in the files its rule stands.
func (b Baseline) name(c Cause) string {
	return strings.ReplaceAll(cmp.Or(c.Rule.Text, c.Rule.File+c.What), b.Copy, b.Real)
}

// replaced returns the old rule that rule narrows or spells anew: one that is gone now, and that
// allowed all of its calls. As in barred, text that no rule names stands for all that a wildcard admits.
func (b Baseline) replaced(rule policy.Rule, now, old *policy.Policy) (wider policy.Rule, ok bool) {
	for _, grant := range now.Grants {
		if grant.Rule != rule || grant.After != nil {
			continue
		}
		for _, call := range samples(grant.Call) {
			call.Command, call.Path = strings.ReplaceAll(call.Command, b.Real, b.Copy), strings.Replace(call.Path, b.Real, b.Copy, 1)
			d := old.Decide(call, nil)
			if d.Outcome != policy.Allow || ok && d.Rule != wider {
				return wider, false
			}
			wider, ok = d.Rule, true
		}
	}
	name := b.name(Cause{Rule: wider})
	return wider, ok && !slices.ContainsFunc(now.Grants, func(g policy.Grant) bool { return g.Rule.Text == name })
}

func samples(family effect.Call) []effect.Call {
	var calls []effect.Call
	if family.Path != "" {
		for _, family.Path = range glob.Instances(family.Path) {
			calls = append(calls, family)
		}
		return calls
	}
	for _, word := range strangeWords {
		calls = append(calls, filled(family, word))
	}
	return calls
}
