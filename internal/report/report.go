// Package report writes the results of a check, in each format. Rules and paths come from files that
// anyone may have written, so they are redacted and escaped on the way out.
package report

import (
	"fmt"
	"slices"

	"countersign/internal/boundary"
	"countersign/internal/check"
	"countersign/internal/policy"
	"countersign/internal/safe"
	"countersign/internal/shell"
)

// Project is the outcome for one folder.
type Project struct {
	Dir      string // as the user gave it
	Boundary *boundary.Boundary
	Results  []check.Result // one for each permission mode
	Config   []string       // the config files that were read
}

// Verdict returns the worst verdict of any mode.
func (p Project) Verdict() (worst check.Verdict) {
	for _, r := range p.Results {
		worst = max(worst, r.Verdict())
	}
	return worst
}

// Worst returns the worst verdict of any project.
func Worst(projects []Project) (worst check.Verdict) {
	for _, p := range projects {
		worst = max(worst, p.Verdict())
	}
	return worst
}

// where returns a rule's place as file:line, or "" for something that the agent does by itself.
func (p Project) where(rule policy.Rule) string {
	if rule.Line == 0 {
		return p.Boundary.Short(rule.File)
	}
	return fmt.Sprintf("%s:%d", p.Boundary.Short(rule.File), rule.Line)
}

// assumptions returns those of every mode that has a proof, each once.
func (p Project) assumptions() []string {
	all := []string{}
	for _, r := range p.Results {
		proved := slices.ContainsFunc(r.Findings, func(f check.Finding) bool { return f.Verdict == check.Proof })
		for _, a := range r.Assumptions {
			if a = redact(a); proved && !slices.Contains(all, a) {
				all = append(all, a)
			}
		}
	}
	return all
}

func (p Project) sources() []policy.Source {
	sources := slices.Clone(p.Results[0].Policy.Sources)
	for _, file := range p.Config {
		sources = append(sources, policy.Source{Name: file, Status: "read"})
	}
	for i := range sources {
		sources[i].Name, sources[i].Detail = p.Boundary.Short(sources[i].Name), redact(sources[i].Detail)
	}
	return sources
}

func redact(text string) string {
	text, _ = safe.Redact(shell.Show(text))
	return text
}

// details returns what is known of a cause beyond its rule. They may quote a word of the rule, which
// on its own may no longer look like the credential that it is.
func details(c check.Cause) (what, fix string) {
	if c.Power == check.Unknown && c.Rule.Text != "" {
		if _, found := safe.Redact(c.Rule.Text); len(found) > 0 {
			return "not all of it is in the catalog", ""
		}
	}
	return redact(c.What), redact(c.Fix)
}
