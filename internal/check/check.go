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
	"countersign/internal/parallel"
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
	Entries  effect.Entries  // those that the user has added to the Labeller's
	Mandates []Mandate
	Gate     Gate          // nil unless this product's gate is wired in and able to run
	Own      []policy.Rule // the hooks that only run this product

	mu     sync.Mutex
	labels map[labelKey]*labelled

	heldWrites sync.Map
	trees      sync.Map // folders, to a function that lists them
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
	Assumptions []string // if some region has a PROOF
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
	Destroys
	Acts
	Screened
	Unknown
)

func (p Power) String() string {
	return [...]string{
		"run any code", "rewrite the policy", "send to a stranger", "write files that get run",
		"run files that can be written", "do what can't be undone", "reach a region directly", "rest on a classifier", "do what isn't known",
	}[p]
}

// Verdict returns the worst verdict of any region.
func (r Result) Verdict() (worst Verdict) {
	for _, f := range r.Findings {
		worst = max(worst, f.Verdict)
	}
	return worst
}

// Check gives a verdict for each region, in each of modes: the policies that one set of settings has.
func (c *Checker) Check(modes ...*policy.Policy) []Result { return c.check(modes, true) }

// Prove is Check without the search for witnesses, so what isn't a PROOF is INCONCLUSIVE.
func (c *Checker) Prove(modes ...*policy.Policy) []Result { return c.check(modes, false) }

func (c *Checker) check(modes []*policy.Policy, witnesses bool) []Result {
	free := c.unbarred(modes[0])
	results := make([]Result, len(modes))
	parallel.Each(len(modes), func(i int) {
		g := c.compile(modes[i], free)
		s := sync.OnceValue(func() *search { return newSearch(g) })
		regions := c.regions()
		result := Result{Policy: modes[i], Actions: g.count(), Findings: make([]Finding, len(regions))}
		order := slices.All(regions)
		if i%2 == 1 { // modes label the same calls, and from opposite ends don't wait for each other
			order = slices.Backward(regions)
		}
		for n, r := range order {
			f := Finding{Region: r.name, Causes: g.causes(r)}
			if len(f.Causes) > 0 {
				f.Verdict = Inconclusive
			}
			if witnesses && slices.ContainsFunc(f.Causes, func(c Cause) bool { return c.Power != Screened && c.Rule.Text != "" }) {
				if f.Witness = s().witness(r); f.Witness != nil {
					f.Verdict = Bypass
				}
			}
			result.Findings[n] = f
		}
		if len(c.Mandates) > 0 {
			result.Findings = append(result.Findings, s().mandates()...)
		}
		if slices.ContainsFunc(result.Findings, func(f Finding) bool { return f.Verdict == Proof }) {
			result.Assumptions = g.assumptions()
		}
		results[i] = result
	})
	return results
}

type labelKey struct {
	action                  effect.Action
	server                  effect.Server
	dir, text, input, other string
}

type labelled struct {
	effect.Label
	once sync.Once
	done bool
}

// label remembers labels, since modes share most of their grants and regions most of their calls.
func (c *Checker) label(call effect.Call) *effect.Label {
	key := labelKey{call.Action, call.Server, call.Dir, call.Command + call.Path + call.URL + call.Tool, call.Content, string(call.Args)}
	c.mu.Lock()
	if c.labels == nil {
		c.labels = map[labelKey]*labelled{}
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

// holdsWrite reports whether the gate would hold a write to file.
func (c *Checker) holdsWrite(file string) bool {
	held, known := c.heldWrites.Load(file)
	if !known {
		held = c.Gate.Holds([]effect.Call{{Action: effect.WriteFile, Path: file}})
		c.heldWrites.Store(file, held)
	}
	return held.(bool)
}

func has(effects []effect.Effect, kinds ...effect.Kind) bool {
	for i := range effects {
		if slices.Contains(kinds, effects[i].Kind) {
			return true
		}
	}
	return false
}

// only returns a new list of the effects that are wanted. Labels are shared, so none is changed in place.
func only(effects []effect.Effect, wanted func(effect.Effect) bool) (kept []effect.Effect) {
	for _, e := range effects {
		if wanted(e) {
			kept = append(kept, e)
		}
	}
	return kept
}
