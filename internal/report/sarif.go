package report

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"countersign/internal/check"
	"countersign/internal/git"
	"countersign/internal/policy"
	"countersign/internal/safe"
)

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name  string      `json:"name"`
			Rules []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Invocations [1]struct {
		Successful bool          `json:"executionSuccessful"`
		ExitCode   int           `json:"exitCode"`
		Notices    []sarifNotice `json:"toolConfigurationNotifications,omitempty"`
	} `json:"invocations"`
	Results []sarifResult `json:"results"`

	repository string
	status     check.Verdict
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifNotice struct {
	Message sarifText `json:"message"`
}

type sarifRule struct {
	ID          string    `json:"id"`
	Description sarifText `json:"shortDescription"`
	Help        sarifText `json:"help"`
}

type sarifResult struct {
	RuleID       string             `json:"ruleId"`
	RuleIndex    int                `json:"ruleIndex"`
	Level        string             `json:"level"`
	Message      sarifText          `json:"message"`
	Locations    [1]sarifLocation   `json:"locations"`
	Fingerprints map[string]string  `json:"partialFingerprints"`
	Baseline     string             `json:"baselineState,omitempty"`
	CodeFlows    []sarifFlow        `json:"codeFlows,omitempty"`
	Suppressions []sarifSuppression `json:"suppressions"`
	Properties   struct {
		Verdict check.Verdict `json:"verdict"`
		Modes   []string      `json:"modes"`
	} `json:"properties"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI  string `json:"uri"`
			Base string `json:"uriBaseId"`
		} `json:"artifactLocation"`
		Region struct {
			Line int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
	Message sarifText `json:"message,omitzero"`
}

type sarifFlow struct {
	Threads [1]struct {
		Steps []sarifStep `json:"locations"`
	} `json:"threadFlows"`
}

type sarifStep struct {
	Location sarifLocation `json:"location"`
}

type sarifSuppression struct {
	Kind          string `json:"kind"`
	Status        string `json:"status"`
	Justification string `json:"justification"`
}

// sarifFormat writes a SARIF 2.1.0 log, with one run for each repository. Its projects must come together.
type sarifFormat struct {
	out *bufio.Writer
	run *sarifRun // the one being filled
}

const sarifStart = `{"$schema":"https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json","version":"2.1.0","runs":[`

func (s *sarifFormat) add(p Project) {
	repository := filepath.ToSlash(git.Root(p.Boundary.Root))
	switch {
	case s.run == nil:
		s.out.WriteString(sarifStart)
	case s.run.repository != repository:
		encode(s.out, s.run)
		s.out.WriteString(",")
		s.run = nil
	}
	if s.run == nil {
		s.run = &sarifRun{repository: repository, Results: []sarifResult{}}
		s.run.Tool.Driver.Name = "countersign"
	}
	s.run.status = max(s.run.status, p.status())
	s.run.Invocations[0].Successful, s.run.Invocations[0].ExitCode = true, s.run.status.ExitCode()
	s.run.add(p)
}

func (s *sarifFormat) end(totals) {
	if s.run == nil {
		s.out.WriteString(sarifStart)
	} else {
		encode(s.out, s.run)
	}
	s.out.WriteString("]}\n")
}

// rule returns the index of a region's rule, which it adds if need be.
func (run *sarifRun) rule(region string) int {
	rules, id := &run.Tool.Driver.Rules, safe.Line(region)
	if i := slices.IndexFunc(*rules, func(r sarifRule) bool { return r.ID == id }); i >= 0 {
		return i
	}
	*rules = append(*rules, sarifRule{id, sarifText{"With no gate, the agent can " + meaning(region) + "."}, sarifText{"To close it, " + usualFix + "."}})
	return len(*rules) - 1
}

func (run *sarifRun) add(p Project) {
	for _, f := range p.Results[0].Findings {
		run.rule(f.Region)
	}
	for _, notice := range p.notices() {
		run.Invocations[0].Notices = append(run.Invocations[0].Notices, sarifNotice{plain(notice)})
	}
	twins := map[string]int{}
	for _, e := range p.entries() {
		what, _ := details(e.Cause)
		text := fmt.Sprintf("%s in %s mode: %s can %s", e.Verdict, e.Mode, p.name(e), e.Power)
		if what != "" {
			text += " (" + what + ")"
		}
		if e.Rule.File != "" && !strings.HasPrefix(e.Rule.File, run.repository+"/") {
			text += ". It is set outside the repository, in " + p.where(e.Rule)
		}
		if e.worse != "" {
			text += ". Worse: " + e.worse
		}
		result := sarifResult{
			RuleID: safe.Line(e.Region), RuleIndex: run.rule(e.Region), Level: "warning", Message: plain(text + ". Fix: " + p.advice(e.Cause) + "."),
			Locations: [1]sarifLocation{run.location(p, e.Rule)}, Suppressions: []sarifSuppression{},
		}
		result.Properties.Verdict, result.Properties.Modes = e.Verdict, e.modes
		if e.Verdict == check.Bypass {
			result.Level = "error"
		}
		// No line, verdict or place on this machine goes in, so a finding keeps its identity as the file changes.
		identity := strings.ReplaceAll(strings.Join([]string{e.Region, p.Boundary.Root, p.Boundary.Short(e.Rule.File), cmp.Or(Redact(e.Rule.Text), what)}, "\x00"), run.repository, "")
		twins[identity]++
		result.Fingerprints = map[string]string{"countersign/v1": fmt.Sprintf("%.16x:%d", sha256.Sum256([]byte(identity)), twins[identity])}
		if p.Since != nil {
			if result.Baseline = "unchanged"; e.fails {
				result.Baseline = "new"
			}
		}
		if e.accepted != "" {
			result.Suppressions = append(result.Suppressions, sarifSuppression{"external", "accepted", safe.Line(e.accepted)})
		}
		if e.Witness != nil {
			var flow sarifFlow
			for _, step := range e.Witness {
				at := run.location(p, step.Rule)
				at.Message = plain(step.Tool + ": " + p.step(step))
				flow.Threads[0].Steps = append(flow.Threads[0].Steps, sarifStep{at})
			}
			result.CodeFlows = []sarifFlow{flow}
		}
		run.Results = append(run.Results, result)
	}
}

// location returns a rule's place in the repository. Viewers drop a result that has none, so for a rule
// from elsewhere it is the project's settings, where a deny would go.
func (run *sarifRun) location(p Project, rule policy.Rule) (at sarifLocation) {
	name, inside := strings.CutPrefix(rule.File, run.repository+"/")
	if !inside {
		name, rule.Line = ".", 0
		if i := slices.IndexFunc(p.Boundary.Policy, p.Boundary.Inside); i >= 0 {
			name = strings.TrimPrefix(p.Boundary.Policy[i], run.repository+"/")
		}
	}
	at.Physical.Artifact.URI, at.Physical.Artifact.Base = (&url.URL{Path: name}).String(), "%SRCROOT%"
	at.Physical.Region.Line = max(rule.Line, 1)
	return at
}

// plain escapes what SARIF reads in a message as a link or a placeholder.
func plain(text string) sarifText { return sarifText{sarifEscapes().Replace(safe.Line(text))} }

var sarifEscapes = sync.OnceValue(func() *strings.Replacer {
	return strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}")
})
