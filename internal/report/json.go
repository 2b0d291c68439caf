package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"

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

// jsonFormat writes one object: a project or, for several, a list of them and their worst verdict.
type jsonFormat struct {
	out     *bufio.Writer
	several bool
	started bool
}

const jsonListStart = `{"schema":1,"projects":[`

func (j *jsonFormat) add(p Project) {
	if j.started {
		j.out.WriteString(",")
	} else if j.several {
		j.out.WriteString(jsonListStart)
	}
	j.started = true
	encode(j.out, p.json())
}

func (j *jsonFormat) end(all totals) {
	if j.several && !j.started {
		j.out.WriteString(jsonListStart)
	}
	if j.several {
		j.out.WriteString(`],"errors":`)
		encode(j.out, append([]failure{}, all.failures...))
		fmt.Fprintf(j.out, `,"verdict":"%s","exit":%d}`, all.worst(), all.exit())
	}
	j.out.WriteString("\n")
}

// encode writes a value, with no newline after it.
func encode(out *bufio.Writer, value any) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // only a witness's input could be at fault, and that is ours
	}
	_, _ = out.Write(text.Bytes()[:text.Len()-1])
}

func (p Project) json() jsonProject {
	out := jsonProject{Schema: schema, Verdict: p.Verdict(), Dir: p.Dir, Rules: p.Results[0].Policy.Rules, Assumptions: p.assumptions(), Sources: p.sources()}
	rule := func(r policy.Rule) jsonRule { return jsonRule{Redact(r.Text), p.Boundary.Short(r.File), r.Line} }
	// A cause is in most regions, and redacting it is the costly part.
	causes := map[check.Cause]jsonCause{}
	for _, result := range p.Results {
		for _, f := range result.Findings {
			region := jsonRegion{Name: f.Region, Mode: result.Policy.Mode, Verdict: f.Verdict}
			for _, step := range f.Witness {
				region.Witness = append(region.Witness, jsonStep{step.Step, rule(step.Rule)})
			}
			for _, c := range f.Causes {
				cause, seen := causes[c]
				if !seen {
					what, fix := details(c)
					cause = jsonCause{c.Power.String(), rule(c.Rule), what, fix}
					causes[c] = cause
				}
				region.Causes = append(region.Causes, cause)
			}
			out.Regions = append(out.Regions, region)
		}
	}
	out.Exit, out.Notices = p.status().ExitCode(), p.notices()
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
