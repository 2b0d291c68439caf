// Package fix finds the cheapest edit of a project's settings that turns its verdict into PROOF.
// Every edit takes permission away, and none is trusted: each is checked as the agent would read it.
package fix

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"countersign/internal/agent/claude"
	"countersign/internal/check"
	"countersign/internal/policy"
)

// Fixer looks for a fix for one project.
type Fixer struct {
	Dir     string
	Options claude.Options
	Mode    string   // the mode to check in; empty for those that the settings select
	Regions []string // the regions that must be proved; empty for all
	Checker *check.Checker
	// Offer is the Checker as it would be with the gate installed. It is nil if that is no change.
	Offer   *check.Checker
	History []Past
	// Sandbox means that the agent's sandbox can run on this machine.
	Sandbox bool

	before  *claude.Settings
	own     map[[2]string][]policy.Rule // the allow rules that an edit can change, by file and text
	exact   map[policy.Rule][]string    // the calls that each wildcard was really used for
	uses    map[policy.Rule]int
	unasked []unasked
}

// Plans is what a Fixer finds.
type Plans struct {
	Now   *Plan // which changes nothing
	Best  *Plan // Now, if nothing is better
	Gated *Plan // with the gate installed, if that gives a PROOF for less
}

// Plan is an edit, and what comes of it.
type Plan struct {
	Moves   []Move
	Changes []claude.Change
	Verdict check.Verdict
	Left    []check.Cause // what still stands in the way of a PROOF
	Prompts int           // how many calls of the history it would newly ask about
	Touched int           // rules and settings

	edit     claude.Edit
	settings *claude.Settings
	policy   *policy.Policy // of the first mode
}

// search is a search for a plan, with or without the gate.
type search struct {
	*Fixer
	checker *check.Checker
	blamed  map[string]check.Power // what each rule was gated for
}

// Limits on the search.
const (
	maxRounds   = 40 // of gating what a check blames, each of which can uncover more
	maxExact    = 20 // rules that replace one wildcard
	maxRestored = 60 // rules that are tried back one by one
)

// side is which half of a write-then-run path a plan closes.
type side int

const (
	runners side = iota
	writers
	files
	both
)

// Find looks for the best plan.
func (f *Fixer) Find() (plans Plans, err error) {
	if f.before, err = claude.Scan(f.Dir, f.Options); err != nil {
		return plans, err
	}
	s := &search{f, f.Checker, map[string]check.Power{}}
	plans.Now = s.settle(s.try(claude.Edit{}))
	if plans.Best = plans.Now; plans.Now.Verdict == check.Proof {
		return plans, nil
	}
	f.own = map[[2]string][]policy.Rule{}
	for _, rule := range f.before.Allows() {
		if key := [2]string{rule.File, rule.Text}; f.before.Owns(rule) {
			f.own[key] = append(f.own[key], rule)
		}
	}
	f.readHistory()
	gated := sync.OnceValue(func() *Plan {
		if f.Offer == nil {
			return plans.Now
		}
		s := &search{f, f.Offer, map[string]check.Power{}}
		plan, _ := s.cheapest(plans.Now)
		return plan
	})
	go func() {
		defer func() { _ = recover() }() // it panics again when it is asked for below
		gated()
	}()
	if best, running := s.cheapest(plans.Now); best != plans.Now {
		plans.Best = s.finish(best, running)
	}
	if gated().Verdict == check.Proof && gated().better(plans.Best) {
		plans.Gated = gated()
	}
	return plans, nil
}

// cheapest returns the best of the plans that it tries and best, with the past calls that run under it.
func (s *search) cheapest(best *Plan) (_ *Plan, running []policy.Step) {
	starts := []claude.Edit{{}}
	// With no history to cost it by, confining every command is the biggest change there is.
	if s.Sandbox && len(s.History) > 0 {
		starts = append(starts, claude.Edit{Sandbox: true})
	}
	var tried []claude.Edit
	for _, start := range starts {
		base := s.close(s.try(start), nil)
		sides := []side{both}
		if slices.ContainsFunc(base.Left, isPair) {
			sides = []side{runners, writers, files, both}
		}
		for _, side := range sides {
			plan := s.close(base, &side)
			if side == both {
				plan = s.restore(plan, base)
			}
			// Guarding some of the files that get run would only hide the witness.
			open := len(plan.edit.Protect) > 0 && slices.ContainsFunc(plan.Left, isPair)
			if open || plan.Verdict > best.Verdict || slices.ContainsFunc(tried, func(e claude.Edit) bool { return reflect.DeepEqual(e, plan.edit) }) {
				continue
			}
			tried = append(tried, plan.edit)
			var runs []policy.Step
			plan.Prompts, runs = s.cost(plan)
			if plan.Touched = len(plan.edit.Replace) + len(plan.edit.Ask) + len(settingsIn(plan.edit)); s.settle(plan).better(best) {
				best, running = plan, runs
			}
		}
	}
	return best, running
}

// try looks for a proof of the project as it would be after an edit. Most tries are only a step on
// the way, so the search for a witness is left to settle.
func (s *search) try(edit claude.Edit) *Plan {
	p := &Plan{edit: edit, Changes: s.before.Changes(edit)}
	var err error
	if p.settings, err = claude.Scan(s.Dir, s.Options.With(p.Changes)); err != nil {
		p.settings = s.before // the folder has gone since, which writing will report
	}
	results := s.checker.Prove(s.policies(p.settings)...)
	p.policy = results[0].Policy
	p.Verdict, p.Left = s.judge(results)
	return p
}

// settle tells a BYPASS from an INCONCLUSIVE.
func (s *search) settle(p *Plan) *Plan {
	if p.Verdict == check.Inconclusive {
		p.Verdict, _ = s.judge(s.checker.Check(s.policies(p.settings)...))
	}
	return p
}

func (f *Fixer) policies(settings *claude.Settings) (policies []*policy.Policy) {
	modes := settings.Modes()
	if f.Mode != "" {
		modes = []string{f.Mode}
	}
	for _, mode := range modes {
		policies = append(policies, settings.Policy(mode))
	}
	return policies
}

func (f *Fixer) judge(results []check.Result) (worst check.Verdict, causes []check.Cause) {
	seen := map[check.Cause]bool{}
	for _, r := range results {
		for _, finding := range r.Findings {
			if len(f.Regions) > 0 && !slices.Contains(f.Regions, finding.Region) {
				continue
			}
			worst = max(worst, finding.Verdict)
			for _, c := range finding.Causes {
				if !seen[c] {
					seen[c], causes = true, append(causes, c)
				}
			}
		}
	}
	return worst, causes
}

// Verify checks that the project, as it is on disk, has the promised verdict.
func (f *Fixer) Verify(promised check.Verdict) error {
	settings, err := claude.Scan(f.Dir, f.Options)
	if err != nil {
		return err
	}
	if verdict, _ := f.judge(f.Checker.Check(f.policies(settings)...)); verdict != promised {
		return fmt.Errorf("the edited files are %s, not %s as promised", verdict, promised)
	}
	return nil
}

// better reports whether p has a better verdict than other, or else costs fewer prompts, or else touches less.
func (p *Plan) better(other *Plan) bool {
	return cmp.Or(cmp.Compare(p.Verdict, other.Verdict), cmp.Compare(p.Prompts, other.Prompts), cmp.Compare(p.Touched, other.Touched)) < 0
}

func isPair(c check.Cause) bool { return c.Power == check.WritesCode || c.Power == check.RunsWritten }

// close gates all that a check blames, until nothing more can be. It leaves write-then-run paths
// open unless it is given a side.
func (s *search) close(p *Plan, side *side) *Plan {
	for range maxRounds {
		edit, changed := clone(p.edit), false
		for _, c := range p.Left {
			if !isPair(c) {
				changed = s.gate(&edit, p, c) || changed
			}
		}
		if !changed && (side == nil || !s.gatePair(&edit, p, *side)) {
			break
		}
		p = s.try(edit)
	}
	return p
}

func (s *search) gatePair(edit *claude.Edit, p *Plan, side side) (changed bool) {
	for _, c := range p.Left {
		runs := c.Power == check.RunsWritten
		switch {
		case !isPair(c), runs && side == writers, !runs && (side == runners || side == files):
		case side != files && s.gate(edit, p, c):
			changed = true
		case runs && c.File != "" && len(edit.Protect) < maxExact:
			// A hook can't be gated, but the file that it runs can be kept as it is.
			if !slices.Contains(edit.Protect, c.File) {
				edit.Protect, changed = append(edit.Protect, c.File), true
			}
		case side == files:
			changed = s.gate(edit, p, c) || changed
		}
	}
	return changed
}

// gate adds to edit the move that answers a cause, and reports whether there was one left to make.
func (s *search) gate(edit *claude.Edit, p *Plan, c check.Cause) bool {
	if _, known := s.blamed[c.Rule.Text]; !known {
		s.blamed[c.Rule.Text] = c.Power
	}
	// Lines have moved, so the rule is found by its text: in the file, or among those that narrowing added.
	if rules := s.own[[2]string{c.Rule.File, c.Rule.Text}]; len(rules) > 0 {
		if _, done := edit.Replace[rules[0]]; !done {
			for _, rule := range rules {
				edit.Replace[rule] = s.exact[rule]
			}
			return true
		}
	}
	changed := false
	for rule := range s.exact {
		if with := edit.Replace[rule]; rule.File == c.Rule.File && slices.Contains(with, c.Rule.Text) {
			edit.Replace[rule], changed = slices.DeleteFunc(slices.Clone(with), func(text string) bool { return text == c.Rule.Text }), true
		}
	}
	switch {
	case changed || s.own[[2]string{c.Rule.File, c.Rule.Text}] != nil:
		return changed
	case !p.settings.IsAllow(c.Rule):
		return edit.Answer(c.Rule, s.Mode != "")
	case p.settings.Owns(c.Rule) || slices.Contains(edit.Ask, c.Rule):
		return false
	}
	edit.Ask = append(edit.Ask, c.Rule)
	return true
}

func clone(e claude.Edit) claude.Edit {
	replace := map[policy.Rule][]string{}
	maps.Copy(replace, e.Replace)
	e.Replace, e.Ask, e.Protect = replace, slices.Clone(e.Ask), slices.Clone(e.Protect)
	return e
}

// restore takes a plan that closed both sides, and gives back each rule that the verdict can spare,
// the most used first. What base has gated is needed whatever the side, except in a sandbox, where a rule
// is blamed for all that it could do once others have written its files.
func (s *search) restore(p, base *Plan) *Plan {
	rules := slices.SortedFunc(maps.Keys(p.edit.Replace), func(a, b policy.Rule) int {
		return cmp.Or(cmp.Compare(s.uses[b], s.uses[a]), byPlace(a, b))
	})
	if p.policy.Sandbox == nil {
		rules = slices.DeleteFunc(rules, func(r policy.Rule) bool { _, needed := base.edit.Replace[r]; return needed })
	}
	for _, rule := range rules[:min(len(rules), maxRestored)] {
		edit := clone(p.edit)
		delete(edit.Replace, rule)
		if lighter := s.try(edit); lighter.Verdict <= p.Verdict && len(lighter.Left) <= len(p.Left) {
			p = lighter
		}
	}
	return p
}

func byPlace(a, b policy.Rule) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Text, b.Text))
}
