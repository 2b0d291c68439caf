package check

import (
	"maps"
	"slices"
	"strings"

	"countersign/internal/config"
	"countersign/internal/policy"
	"countersign/internal/safe"
	"countersign/internal/shell"
)

// Item is one cause in one region and mode: the unit that a team accepts, or that a change adds.
type Item struct {
	Cause
	Region, Mode string
	// Verdict is the region's, except that a mere doubt in a BYPASS region stays INCONCLUSIVE.
	// The worst of a region's items is always the region's verdict.
	Verdict Verdict
	Witness []Step // the region's, if this cause has a part in it
}

// ExitCode returns the code that a command with this verdict ends with.
func (v Verdict) ExitCode() int { return [...]int{Proof: 0, Bypass: 1, Inconclusive: 2}[v] }

// Items lists the causes of every finding.
func Items(results []Result) []Item {
	var items []Item
	for _, r := range results {
		for _, f := range r.Findings {
			first, witnessed := len(items), false
			for _, c := range f.Causes {
				item := Item{Cause: c, Region: f.Region, Mode: r.Policy.Mode, Verdict: Inconclusive}
				if c.Power != Screened && slices.ContainsFunc(f.Witness, func(s Step) bool { return s.Rule == c.Rule }) {
					item.Verdict, item.Witness, witnessed = Bypass, f.Witness, true
				} else if c.Power < Screened {
					item.Verdict = f.Verdict
				}
				items = append(items, item)
			}
			if f.Verdict == Bypass && !witnessed {
				items[first].Verdict, items[first].Witness = Bypass, f.Witness
			}
		}
	}
	return items
}

// Accepts reports whether a covers a rule in a region. A rule that holds a credential can be named
// as reports print it, so that the credential needn't be copied into the config.
func Accepts(a config.AcceptedFinding, region string, rule policy.Rule) bool {
	if a.Region != "*" && !strings.EqualFold(a.Region, region) {
		return false
	}
	if a.Rule == rule.Text || !strings.Contains(a.Rule, "[redacted") {
		return a.Rule == rule.Text
	}
	shown, _ := safe.Redact(shell.Show(rule.Text))
	return a.Rule == shown
}

// Scripts returns the files that have been read so far, to work out what calls do.
func (c *Checker) Scripts() []string {
	files := map[string]bool{}
	for _, label := range c.labels {
		for _, file := range label.Scripts {
			files[file] = true
		}
	}
	return slices.Sorted(maps.Keys(files))
}
