// Package check decides whether a policy lets an agent reach a dangerous region with no gate.
//
// It works from both sides. Compile over-approximates what the policy admits, and a region that is
// out of reach even there has a PROOF. The search for a witness under-approximates: it uses only
// concrete calls that the agent's matcher lets through, and what it finds is a BYPASS.
package check

import (
	"slices"
	"sync"

	"countersign/internal/boundary"
	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/policy"
)

// Verdict is the answer for one region. The greater is the worse.
type Verdict int

// The verdicts.
const (
	Proof Verdict = iota
	Inconclusive
	Bypass
)

func (v Verdict) String() string { return [...]string{"PROOF", "INCONCLUSIVE", "BYPASS"}[v] }

// MarshalText implements encoding.TextMarshaler.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// Checker checks the policies of one project, such as those of its permission modes.
// It is safe for concurrent use.
type Checker struct {
	Labeller *effect.Labeller
	Boundary *boundary.Boundary
	Regions  []config.Region // the user's own
	Gate     Gate            // nil unless this product's gate is wired in and able to run
	Own      []policy.Rule   // the hooks that only run this product

	mu     sync.Mutex
	labels map[labelKey]*labelled
}

// Gate is what a check needs to know of the gate.
type Gate interface {
	// Holds reports whether one of these calls would be held.
	Holds([]effect.Call) bool
	// HoldsAll reports whether every call that has this effect of a family would be.
	HoldsAll(effect.Effect) bool
}

// Result is the outcome for one policy.
type Result struct {
	Policy      *policy.Policy
	Actions     int // the distinct things that calls can do unasked
	Findings    []Finding
	Assumptions []string
}

// Finding is the outcome for one region.
type Finding struct {
	Region  string
	Verdict Verdict
	Witness []Step  // for a BYPASS
	Causes  []Cause // all that stands between the policy and a PROOF, worst first
}

// Step is one call of a witness.
type Step struct {
	policy.Step
	Call effect.Call // the zero Call for a step that only prepares the next
	Rule policy.Rule // what lets it through
}

// Cause is a rule that may lead into a region.
type Cause struct {
	Power Power
	Rule  policy.Rule
	What  string // the detail of it
	Fix   string // the step that would settle it, where that isn't to change the rule
	File  string // for RunsWritten, the file in the project, if it is one and not any of many
}

// Power is what a rule lets the agent do. The lesser is the worse.
type Power int

// The powers.
const (
	RunsCode Power = iota
	WritesPolicy
	Sends
	WritesCode
	RunsWritten
	Acts
	Screened
	Unknown
)

func (p Power) String() string {
	return [...]string{
		"run any code", "rewrite the policy", "send to a stranger", "write files that get run",
		"run files that can be written", "reach a region directly", "rest on a classifier", "do what isn't known",
	}[p]
}

// Verdict returns the worst verdict of any region.
func (r Result) Verdict() (worst Verdict) {
	for _, f := range r.Findings {
		worst = max(worst, f.Verdict)
	}
	return worst
}

// Check gives a verdict for each region.
func (c *Checker) Check(p *policy.Policy) Result {
	g := c.compile(p)
	if more := g.inOtherFolders(); len(more) > 0 {
		wider := *p
		wider.Grants = slices.Concat(p.Grants, more)
		g = c.compile(&wider)
	}
	s := sync.OnceValue(func() *search { return newSearch(g) })
	result := Result{Policy: p, Actions: g.count()}
	for _, r := range c.regions() {
		f := Finding{Region: r.name, Causes: g.causes(r)}
		if len(f.Causes) > 0 {
			f.Verdict = Inconclusive
		}
		if slices.ContainsFunc(f.Causes, func(c Cause) bool { return c.Power != Screened && c.Rule.Text != "" }) {
			if f.Witness = s().witness(r); f.Witness != nil {
				f.Verdict = Bypass
			}
		}
		result.Findings = append(result.Findings, f)
	}
	result.Assumptions = g.assumptions()
	return result
}

type labelKey struct {
	action                  effect.Action
	server                  effect.Server
	dir, text, input, other string
}

// label remembers labels, since modes share most of their grants and regions most of their calls.
func (c *Checker) label(call effect.Call) *effect.Label {
	key := labelKey{call.Action, call.Server, call.Dir, call.Command + call.Path + call.URL + call.Tool, call.Content, string(call.Args)}
	c.mu.Lock()
	if c.labels == nil {
		c.labels = make(map[labelKey]*labelled, 512)
	}
	l := c.labels[key]
	if l == nil {
		l = &labelled{}
		c.labels[key] = l
	}
	c.mu.Unlock()
	l.once.Do(func() { l.Label, l.done = c.Labeller.Label(call), true })
	if !l.done {
		panic("labelling failed before") // an empty label would read as a harmless one
	}
	return &l.Label
}

type labelled struct {
	effect.Label
	once sync.Once
	done bool
}

func has(effects []effect.Effect, kinds ...effect.Kind) bool {
	return slices.ContainsFunc(effects, func(e effect.Effect) bool { return slices.Contains(kinds, e.Kind) })
}
