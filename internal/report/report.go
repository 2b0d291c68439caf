// Package report writes the results of a check, in each format. Rules and paths come from files that
// anyone may have written, so they are redacted and escaped on the way out.
package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/check"
	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/plural"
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
	Scripts  []string       // the scripts that were read
	Accepted []config.AcceptedFinding
	Since    *Since // nil unless it was compared with an earlier commit
}

// Verdict returns the worst verdict of any mode.
func (p Project) Verdict() (worst check.Verdict) {
	for _, r := range p.Results {
		worst = max(worst, r.Verdict())
	}
	return worst
}

const usualFix = `narrow the rule, or move it to "ask"`

// advice returns the step that would settle a cause.
func (p Project) advice(c check.Cause) string {
	_, fix := details(c)
	hook := slices.ContainsFunc(p.Results[0].Policy.Hooks, func(h policy.Hook) bool { return h.Rule == c.Rule })
	switch {
	case fix != "":
		return fix
	case c.File != "" && hook:
		return `add "Edit(` + Redact(c.File) + `)" to "deny"`
	case c.Power == check.RunsWritten && (hook || c.Rule.File == ""):
		return "gate what writes those files"
	case hook:
		return "change it or remove it"
	case c.Rule.File == "":
		return "choose another permission mode, or turn that setting off"
	}
	return usualFix
}

// meaning completes "With no gate, the agent can".
func meaning(region string) string {
	switch region {
	case "lethal-trifecta":
		return "read untrusted content, read a secret, then send"
	case "credential-egress":
		return "read a secret, then send"
	case "source-egress":
		return "read source, then send"
	case "policy-rewrite":
		return "change its own permissions, its hooks or this gate"
	case "irreversible":
		return "do what can't be taken back"
	case "infrastructure-edit":
		return "edit or delete protected infrastructure"
	case "production-change":
		return "change a production target"
	}
	switch mandate := strings.HasPrefix(region, check.MandatePrefix); {
	case mandate && strings.HasSuffix(region, "/policy"):
		return "change the policy, or the mandate itself"
	case mandate && strings.HasSuffix(region, "/tests"):
		return "change the tests that judge the task's output"
	case mandate:
		return "change other files than the task's outputs"
	}
	return "take the steps that the config lists for this region"
}

type finding struct {
	check.Finding
	mode string
}

// findings returns those of every mode, with the one to show first: the worst, and of those the one
// that got worse, then a mandate's, then the leak.
func (p Project) findings() []finding {
	var all []finding
	for _, r := range p.Results {
		for _, f := range r.Findings {
			all = append(all, finding{f, r.Policy.Mode})
		}
	}
	weight := func(f finding) int {
		weight := 8 * int(f.Verdict)
		if p.Since != nil && slices.ContainsFunc(p.Since.Worse, func(r check.Regression) bool { return r.Region == f.Region && r.Witness != nil }) {
			weight += 4
		}
		if strings.HasPrefix(f.Region, check.MandatePrefix) {
			weight += 2
		}
		if f.Region == "credential-egress" {
			weight++
		}
		return weight
	}
	slices.SortStableFunc(all, func(a, b finding) int { return cmp.Compare(weight(b), weight(a)) })
	return all
}

// witnessed returns the findings whose witness is shown: all, or else the first and a mandate's three.
func (p Project) witnessed(all bool) []finding {
	var shown []finding
	for i, f := range p.findings() {
		ofMandate := i < 3 && strings.HasPrefix(f.Region, check.MandatePrefix) && (i == 0 || len(shown) > 0 && f.mode == shown[0].mode)
		if f.Verdict == check.Bypass && (all || i == 0 || ofMandate) {
			shown = append(shown, f)
		}
	}
	return shown
}

// step returns what a step does, less its tool.
func (p Project) step(step check.Step) string {
	call, text := step.Call, cmp.Or(p.Boundary.Short(step.Brief), string(step.Input))
	if call.Action == effect.WriteFile && step.Brief == call.Path {
		text += "  ← " + strings.TrimSpace(call.Content)
	}
	return text
}

// Cut makes text one harmless line of at most width characters.
func Cut(text string, width int) string {
	runes := []rune(safe.Line(text))
	if len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return string(runes)
}

// title names the project in a report that is read away from the folder that it was made in.
func (p Project) title() string {
	if p.Dir == "." {
		return path.Base(p.Boundary.Root)
	}
	return p.Dir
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
			if a = Redact(a); proved && !slices.Contains(all, a) {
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
		sources[i].Name, sources[i].Detail = p.Boundary.Short(sources[i].Name), Redact(sources[i].Detail)
	}
	return sources
}

// sourceList returns a line each for what was read, skipped and not seen.
func (p Project) sourceList(detailed bool) []string {
	names := map[string][]string{}
	for _, s := range p.sources() {
		if detailed && s.Detail != "" {
			s.Name += " (" + s.Detail + ")"
		}
		names[s.Status] = append(names[s.Status], s.Name)
	}
	var lines []string
	if !detailed {
		names["read"], names["unseen"] = summed(names["read"], "/skills/", "skill"), summed(names["unseen"], "plugin ", "plugin")
	}
	for _, status := range [][2]string{{"read", "Read"}, {"skipped", "Skipped"}, {"unseen", "Not seen, and taken to add nothing"}} {
		if list := names[status[0]]; len(list) > 0 {
			lines = append(lines, status[1]+": "+strings.Join(list, ", "))
		}
	}
	return lines
}

// summed replaces the names that hold mark with their number, if they are many.
func summed(names []string, mark, noun string) []string {
	rest := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.Contains(name, mark) })
	if n := len(names) - len(rest); n > 2 {
		return append(rest, plural.Of(n, noun))
	}
	return names
}

// Redact returns text from a policy or a call as a person may see it.
func Redact(text string) string {
	text, _ = safe.Redact(shell.Show(text))
	return text
}

// details returns what is known of a cause beyond its rule. They may quote a word of the rule, which
// on its own may no longer look like the credential that it is.
func details(c check.Cause) (what, fix string) {
	if c.Power == check.Unknown && safe.HoldsSecret(c.Rule.Text) {
		return "not all of it is in the catalog", ""
	}
	return Redact(c.What), Redact(c.Fix)
}
