// Package fix finds the cheapest edit of a project's settings that turns its verdict into PROOF.
// Every edit takes permission away, and none is trusted: each is checked as the agent would read it.
package fix

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"countersign/internal/agent/claude"
	"countersign/internal/check"
	"countersign/internal/policy"
	"countersign/internal/safe"
)

// Fixer looks for a fix for one project.
type Fixer struct {
	Dir     string
	Options claude.Options
	Mode    string   // the mode to check in; empty for those that the settings select
	Regions []string // the regions that must be proved; empty for all
	Checker *check.Checker
	History []Past
	// Installed means that the Checker's gate is in place already, so that what it holds costs nothing more.
	Installed bool
	// Sandbox means that the agent's sandbox can run on this machine.
	Sandbox bool

	before *claude.Settings
	exact  map[policy.Rule][]string // the calls that each wildcard was really used for
	uses   map[policy.Rule]int
}

// Past is a call that the agent has made, and how often.
type Past struct {
	Step  policy.Step
	Count int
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
	results  []check.Result
}

// Move is one part of a plan, for a person to read.
type Move struct {
	Rule policy.Rule // the zero Rule for a setting
	What string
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

// Find returns the verdict as it is, and the best plan, which is to do nothing if nothing is better.
func (f *Fixer) Find() (now, best *Plan, err error) {
	if f.before, err = claude.Scan(f.Dir, f.Options); err != nil {
		return nil, nil, err
	}
	f.readHistory()
	now = f.try(claude.Edit{})
	best = now
	starts := []claude.Edit{{}}
	// With no history to cost it by, confining every command is the biggest change there is.
	if f.Sandbox && len(f.History) > 0 && now.Verdict != check.Proof {
		starts = append(starts, claude.Edit{Sandbox: true})
	}
	for _, start := range starts {
		base := f.close(f.try(start), nil)
		sides := []side{both}
		if slices.ContainsFunc(base.Left, isPair) {
			sides = []side{runners, writers, files, both}
		}
		for _, side := range sides {
			plan := f.close(base, &side)
			if side == both {
				plan = f.restore(plan, base)
			}
			// Guarding some of the files that get run would only hide the witness.
			open := len(plan.edit.Protect) > 0 && slices.ContainsFunc(plan.Left, isPair)
			if plan = f.finish(plan); plan.Better(best) && !open {
				best = plan
			}
		}
	}
	return now, best, nil
}

func (f *Fixer) readHistory() {
	f.exact, f.uses = map[policy.Rule][]string{}, map[policy.Rule]int{}
	counts := map[string]int{}
	for _, past := range f.History {
		f.uses[f.before.Decide(f.Mode, past.Step).Rule] += past.Count
		for rule, texts := range f.before.Exactly(past.Step) {
			for _, text := range texts {
				if _, secrets := safe.Redact(text); len(secrets) == 0 {
					if counts[text] == 0 {
						f.exact[rule] = append(f.exact[rule], text)
					}
					counts[text] += past.Count
				}
			}
		}
	}
	for rule, texts := range f.exact {
		slices.SortFunc(texts, func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
		f.exact[rule] = texts[:min(len(texts), maxExact)]
	}
}

// try checks the project as it would be after an edit.
func (f *Fixer) try(edit claude.Edit) *Plan {
	p := &Plan{edit: edit, Changes: f.before.Changes(edit)}
	var err error
	if p.settings, err = claude.Scan(f.Dir, f.Options.With(p.Changes)); err != nil {
		p.settings = f.before // the folder has gone since, which writing will report
	}
	p.results = f.check(p.settings)
	p.Verdict, p.Left = f.judge(p.results)
	return p
}

func (f *Fixer) check(settings *claude.Settings) (results []check.Result) {
	modes := settings.Modes()
	if f.Mode != "" {
		modes = []string{f.Mode}
	}
	for _, mode := range modes {
		results = append(results, f.Checker.Check(settings.Policy(mode))...)
	}
	return results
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
	if verdict, _ := f.judge(f.check(settings)); verdict != promised {
		return fmt.Errorf("the edited files are %s, not %s as promised", verdict, promised)
	}
	return nil
}

// Better reports whether p has a better verdict than other, or else costs fewer prompts, or else touches less.
func (p *Plan) Better(other *Plan) bool {
	return cmp.Or(cmp.Compare(p.Verdict, other.Verdict), cmp.Compare(p.Prompts, other.Prompts), cmp.Compare(p.Touched, other.Touched)) < 0
}

func isPair(c check.Cause) bool { return c.Power == check.WritesCode || c.Power == check.RunsWritten }

// close gates all that a check blames, until nothing more can be. It leaves write-then-run paths
// open unless it is given a side.
func (f *Fixer) close(p *Plan, side *side) *Plan {
	for range maxRounds {
		edit, changed := clone(p.edit), false
		for _, c := range p.Left {
			if !isPair(c) {
				changed = f.gate(&edit, p, c) || changed
			}
		}
		if !changed && (side == nil || !f.gatePair(&edit, p, *side)) {
			break
		}
		p = f.try(edit)
	}
	return p
}

func (f *Fixer) gatePair(edit *claude.Edit, p *Plan, side side) (changed bool) {
	for _, c := range p.Left {
		runs := c.Power == check.RunsWritten
		switch {
		case !isPair(c), runs && side == writers, !runs && (side == runners || side == files):
		case side != files && f.gate(edit, p, c):
			changed = true
		case runs && c.File != "" && len(edit.Protect) < maxExact:
			// A hook can't be gated, but the file that it runs can be kept as it is.
			if !slices.Contains(edit.Protect, c.File) {
				edit.Protect, changed = append(edit.Protect, c.File), true
			}
		case side == files:
			changed = f.gate(edit, p, c) || changed
		}
	}
	return changed
}

// gate adds to edit the move that answers a cause, and reports whether there was one left to make.
func (f *Fixer) gate(edit *claude.Edit, p *Plan, c check.Cause) bool {
	switch {
	case !p.settings.IsAllow(c.Rule):
		return edit.Answer(c.Rule, f.Mode != "")
	case !p.settings.Owns(c.Rule):
		if slices.Contains(edit.Ask, c.Rule) {
			return false
		}
		edit.Ask = append(edit.Ask, c.Rule)
		return true
	}
	// Lines have moved, so the rule is found by its text: among those that narrowing added, or in the file.
	changed := false
	for rule, with := range edit.Replace {
		if rule.File == c.Rule.File && slices.Contains(with, c.Rule.Text) {
			edit.Replace[rule], changed = slices.DeleteFunc(slices.Clone(with), func(text string) bool { return text == c.Rule.Text }), true
		}
	}
	for _, grant := range f.before.Allows() {
		if _, done := edit.Replace[grant]; !done && grant.File == c.Rule.File && grant.Text == c.Rule.Text {
			edit.Replace[grant], changed = f.exact[grant], true
		}
	}
	return changed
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
func (f *Fixer) restore(p, base *Plan) *Plan {
	rules := slices.SortedFunc(maps.Keys(p.edit.Replace), func(a, b policy.Rule) int {
		return cmp.Or(cmp.Compare(f.uses[b], f.uses[a]), byPlace(a, b))
	})
	if p.results[0].Policy.Sandbox == nil {
		rules = slices.DeleteFunc(rules, func(r policy.Rule) bool { _, needed := base.edit.Replace[r]; return needed })
	}
	for _, rule := range rules[:min(len(rules), maxRestored)] {
		edit := clone(p.edit)
		delete(edit.Replace, rule)
		if lighter := f.try(edit); lighter.Verdict <= p.Verdict && len(lighter.Left) <= len(p.Left) {
			p = lighter
		}
	}
	return p
}

func byPlace(a, b policy.Rule) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Text, b.Text))
}
