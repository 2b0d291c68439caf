package report

import (
	"cmp"
	"fmt"
	"slices"

	"countersign/internal/check"
	"countersign/internal/config"
	"countersign/internal/plural"
	"countersign/internal/policy"
)

// Since is how a project compares with an earlier commit.
type Since struct {
	Ref           string
	Worse         []check.Regression
	ConfigChanged bool
	// Hidden is what else is worse when the project is judged by the config that it had then.
	Hidden []check.Regression
}

// status returns the verdict that sets the exit code: the worst of what hasn't been accepted or, in a
// comparison, of what got worse.
func (p Project) status() (worst check.Verdict) {
	if p.Since == nil && len(p.Accepted) == 0 {
		return p.Verdict()
	}
	for _, e := range p.entries() {
		if e.fails {
			worst = max(worst, e.Verdict)
		}
	}
	return worst
}

// entry is one cause in one region, at its worst in any mode. Every format lists the same entries.
type entry struct {
	check.Item
	modes    []string
	accepted string // the reason
	worse    string // how it got worse
	fails    bool
}

// name returns what an entry is about: its rule or, with none, the file that is in doubt.
func (p Project) name(e entry) string {
	return cmp.Or(Redact(e.Rule.Text), p.where(e.Rule), "the settings")
}

func (p Project) entries() []entry {
	type key struct {
		region, what string
		rule         policy.Rule
	}
	var all []entry
	places := map[key]int{}
	add := func(item check.Item) *entry {
		k := key{region: item.Region, rule: item.Rule}
		if item.Rule.Text == "" {
			k.what = item.What
		}
		i, seen := places[k]
		if !seen {
			i, places[k] = len(all), len(all)
			reason := p.reason(item.Region, item.Rule)
			all = append(all, entry{Item: item, accepted: reason, fails: reason == "" && p.Since == nil})
		}
		e := &all[i]
		if item.Verdict > e.Verdict {
			e.Item = item
		}
		if !slices.Contains(e.modes, item.Mode) {
			e.modes = append(e.modes, item.Mode)
		}
		return e
	}
	for _, item := range check.Items(p.Results) {
		add(item)
	}
	if p.Since == nil {
		return all
	}
	for i, r := range slices.Concat(p.Since.Worse, p.Since.Hidden) {
		e := add(r.Item)
		if e.fails {
			continue
		}
		switch {
		case r.Verdict > r.Was:
			e.worse = fmt.Sprintf("was %s, now %s", r.Was, r.Verdict)
		case r.New:
			e.worse = "a new cause"
		default:
			e.worse = "can do more than it could"
		}
		if i >= len(p.Since.Worse) || e.accepted != "" {
			e.worse += ", which this change's own edit of " + config.ProjectFile + " would hide"
		}
		e.fails, e.accepted = true, ""
	}
	return all
}

// reason returns why a rule is accepted in a region, or "" if it isn't.
func (p Project) reason(region string, rule policy.Rule) string {
	for _, a := range p.Accepted {
		if check.Accepts(a, region, rule) {
			return Redact(a.Reason)
		}
	}
	return ""
}

// unused returns the acceptances that match no finding.
func (p Project) unused() []config.AcceptedFinding {
	if len(p.Accepted) == 0 {
		return nil
	}
	items := check.Items(p.Results)
	return slices.DeleteFunc(slices.Clone(p.Accepted), func(a config.AcceptedFinding) bool {
		return slices.ContainsFunc(items, func(item check.Item) bool { return check.Accepts(a, item.Region, item.Rule) })
	})
}

// notices returns what a reader should know about the config.
func (p Project) notices() []string {
	var list []string
	if p.Since != nil && p.Since.ConfigChanged {
		list = append(list, fmt.Sprintf("%s has changed since %s. Review it: once merged, it decides what counts.", config.ProjectFile, p.Since.Ref))
	}
	for _, a := range p.unused() {
		list = append(list, fmt.Sprintf("The acceptance of %s in %s matches no finding. Correct or remove it.", Redact(a.Rule), a.Region))
	}
	return list
}

// outcome says why the exit code may not be the verdict's. It is empty where it must be.
func (p Project) outcome(entries []entry) string {
	failing, accepted := 0, 0
	for _, e := range entries {
		if e.fails {
			failing++
		} else if e.accepted != "" {
			accepted++
		}
	}
	switch {
	case p.Since != nil && failing == 0:
		return "Passes: nothing is worse than at " + p.Since.Ref + "."
	case p.Since != nil:
		return fmt.Sprintf("Fails: %s worse than at %s.", plural.Of(failing, "finding"), p.Since.Ref)
	case accepted > 0 && failing == 0:
		return "Passes: every finding has been accepted. That is not a proof."
	case accepted > 0:
		return fmt.Sprintf("Fails: %s accepted, %d not.", plural.Of(accepted, "finding"), failing)
	}
	return ""
}

// group is the entries that differ only in their region.
type group struct {
	entry
	regions []string
}

// section is a list of findings under one heading.
type section struct {
	title  string
	groups []group
}

// sections sorts entries for a person: what got worse, what was accepted, and then the rest.
func (p Project) sections(entries []entry) (worse, accepted, causes, doubts section) {
	worse, accepted, causes, doubts = section{title: "Worse"}, section{title: "Accepted"}, section{title: "Causes, worst first"}, section{title: "Not established"}
	if p.Since != nil {
		worse.title, causes.title, doubts.title = "Made worse by this change", "Causes that were there before", "Not established, as before"
	}
	entries = slices.Clone(entries)
	slices.SortStableFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(b.Verdict, a.Verdict), cmp.Compare(a.Power, b.Power), cmp.Compare(a.Rule.File, b.Rule.File), cmp.Compare(a.Rule.Line, b.Rule.Line))
	})
	type key struct {
		check.Cause
		verdict         check.Verdict
		accepted, worse string
	}
	places := map[key]int{}
	for _, e := range entries {
		s := &doubts
		switch {
		case e.worse != "":
			s = &worse
		case e.accepted != "":
			s = &accepted
		case e.Verdict == check.Bypass:
			s = &causes
		}
		k := key{e.Cause, e.Verdict, e.accepted, e.worse}
		if _, seen := places[k]; !seen {
			places[k], s.groups = len(s.groups), append(s.groups, group{entry: e})
		}
		s.groups[places[k]].regions = append(s.groups[places[k]].regions, e.Region)
	}
	return worse, accepted, causes, doubts
}
