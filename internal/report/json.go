package report

import (
	"encoding/json"
	"io"

	"countersign/internal/check"
	"countersign/internal/policy"
)

const schema = 1

type jsonProject struct {
	Schema      int             `json:"schema"`
	Verdict     check.Verdict   `json:"verdict"`
	Dir         string          `json:"dir"`
	Rules       int             `json:"rules"`
	Regions     []jsonRegion    `json:"regions"`
	Assumptions []string        `json:"assumptions"`
	Sources     []policy.Source `json:"sources"`
	Exit        int             `json:"exit"`
	Since       *jsonSince      `json:"since,omitempty"`
	Accepted    []jsonEntry     `json:"accepted,omitempty"`
	Notices     []string        `json:"notices,omitempty"`
}

type jsonSince struct {
	Ref           string      `json:"ref"`
	ConfigChanged bool        `json:"config_changed"`
	Worse         []jsonEntry `json:"worse"`
}

type jsonEntry struct {
	Region  string        `json:"region"`
	Modes   []string      `json:"modes"`
	Verdict check.Verdict `json:"verdict"`
	jsonRule
	Reason string `json:"reason"` // why it is accepted, or how it is worse
}

type jsonRegion struct {
	Name    string        `json:"name"`
	Mode    string        `json:"mode"`
	Verdict check.Verdict `json:"verdict"`
	Witness []jsonStep    `json:"witness,omitempty"`
	Causes  []jsonCause   `json:"causes,omitempty"`
}

type jsonStep struct {
	policy.Step
	jsonRule
}

type jsonCause struct {
	Can string `json:"can"`
	jsonRule
	Detail string `json:"detail,omitempty"`
	Fix    string `json:"fix,omitempty"`
}

type jsonRule struct {
	Rule string `json:"rule"`
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

// JSON writes one object: a project or, for several, their worst verdict and a list of them.
func JSON(w io.Writer, projects []Project) error {
	all := make([]jsonProject, len(projects))
	for i, p := range projects {
		all[i] = p.json()
	}
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	if len(all) == 1 {
		return out.Encode(all[0])
	}
	return out.Encode(struct {
		Schema   int           `json:"schema"`
		Verdict  check.Verdict `json:"verdict"`
		Projects []jsonProject `json:"projects"`
		Exit     int           `json:"exit"`
	}{schema, Worst(projects), all, ExitCode(projects...)})
}

func (p Project) json() jsonProject {
	out := jsonProject{Schema: schema, Verdict: p.Verdict(), Dir: p.Dir, Rules: p.Results[0].Policy.Rules, Assumptions: p.assumptions(), Sources: p.sources()}
	// A rule is among the causes of most regions, and redacting it is the costly part.
	rules := map[policy.Rule]jsonRule{}
	rule := func(r policy.Rule) jsonRule {
		if _, ok := rules[r]; !ok {
			rules[r] = jsonRule{redact(r.Text), p.Boundary.Short(r.File), r.Line}
		}
		return rules[r]
	}
	for _, result := range p.Results {
		for _, f := range result.Findings {
			region := jsonRegion{Name: f.Region, Mode: result.Policy.Mode, Verdict: f.Verdict}
			for _, step := range f.Witness {
				region.Witness = append(region.Witness, jsonStep{step.Step, rule(step.Rule)})
			}
			for _, c := range f.Causes {
				what, fix := details(c)
				region.Causes = append(region.Causes, jsonCause{c.Power.String(), rule(c.Rule), what, fix})
			}
			out.Regions = append(out.Regions, region)
		}
	}
	out.Exit, out.Notices = ExitCode(p), p.notices()
	if p.Since != nil {
		out.Since = &jsonSince{p.Since.Ref, p.Since.ConfigChanged, []jsonEntry{}}
	} else if len(p.Accepted) == 0 {
		return out
	}
	for _, e := range p.entries() {
		if listed := (jsonEntry{e.Region, e.modes, e.Verdict, rule(e.Rule), e.worse + e.accepted}); e.worse != "" {
			out.Since.Worse = append(out.Since.Worse, listed)
		} else if e.accepted != "" {
			out.Accepted = append(out.Accepted, listed)
		}
	}
	return out
}
