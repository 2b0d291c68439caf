// Package gate decides whether a call goes ahead: it gives the call a tier, holds it until a person
// has typed a fact from its record, and writes each decision to the ledger.
package gate

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/ledger"
	"countersign/internal/meter"
	"countersign/internal/record"
	"countersign/internal/safe"
)

// Gate is the gate whose state is in the folder Dir. Any number of processes may use it at once.
type Gate struct {
	Dir string
	// Notify, if set, tells a person of a waiting request that no dialog shows. It must not block.
	Notify func(*Request)
	// Decided, if set, sees every decision once it is final. It must not block.
	Decided func(ledger.Entry)
	// Team, if set, returns the team that this machine has joined, or nil. Only a cosign asks.
	Team func() (Team, error)
}

// Call is a call that is about to run.
type Call struct {
	effect.Call
	Source string // an agent's name, or "exec"
	Name   string // what that source calls the tool
	Run    string // empty if it is part of none
	Agent  int    // the agent's process, whose dialog shows the call
	Width  int    // of the agent's terminal; 0 if not known
	Floor  Tier   // the least that the call costs
	Watch  bool   // record what would be stopped, and stop nothing

	Scene Scene
	// Again looks at the call afresh, to find out whether an approval still fits it.
	Again func() (Scene, error)
}

// Scene is a call as the machine shows it at one moment.
type Scene struct {
	Label    effect.Label
	Boundary *boundary.Boundary
	Tiers    map[string]string
	// Traffic returns what was contacted since the run began, which is zero if that isn't known.
	Traffic func(began time.Time) meter.Traffic
}

// Decision is what became of a call.
type Decision struct {
	ledger.Entry
	Err error // why it Failed
}

// Examine decides a call that needs no person. For any other it returns a Held, and no decision.
func (g *Gate) Examine(c *Call) (Decision, *Held) {
	if g.Stopped(c.Run) {
		return g.deny(c.entry()), nil
	}
	r, j, err := g.judge(c, c.Scene)
	if err != nil {
		return g.Fail(c, err), nil
	}
	e := c.entry()
	e.Tier, e.Why = j.Tier.String(), why(j.Reasons)
	if j.Tier == Pass {
		e.Outcome = ledger.Passed
		return g.admit(c, e, j.Learned), nil
	}
	if j.Tier == Forbid && !c.Watch {
		e.Outcome = ledger.Forbidden
		return g.decide(e), nil
	}

	h := &Held{Record: c.record(c.Scene, r, j), gate: g, call: c, judgement: j}
	if j.Tier == Cosign && g.Team != nil && !c.Watch {
		h.team, err = g.Team()
		if err := cmp.Or(err, h.unverifiable()); err != nil {
			return g.fail(c, e, err), nil
		}
	}
	e.Request, e.Digest, e.Alone = newRequest(), h.Record.Digest(), j.Tier == Cosign && h.team == nil
	e.Record = page(h.Record, e)
	if c.Watch {
		e.Outcome, e.Alone, j.Learned.Signed, j.Learned.Opened = ledger.Watched, false, nil, nil
		return g.admit(c, e, j.Learned), nil
	}
	h.entry = e
	return Decision{}, h
}

// Fail is the decision for a call that couldn't be judged.
func (g *Gate) Fail(c *Call, err error) Decision { return g.fail(c, c.entry(), err) }

func (g *Gate) fail(c *Call, e ledger.Entry, err error) Decision {
	e.Outcome, e.Note = ledger.Failed, safe.Clean(err.Error())
	if c.Watch {
		e.Outcome = ledger.Watched
	}
	d := g.decide(e)
	d.Outcome, d.Note, d.Err = e.Outcome, e.Note, err // the first fault is the one to mend
	return d
}

// admit lets a call go ahead, once its run has learned from it.
func (g *Gate) admit(c *Call, e ledger.Entry, learned Memory) Decision {
	if err := g.learn(c, learned, e.Call); err != nil {
		return g.fail(c, e, err)
	}
	g.noteMade(c)
	d := g.decide(e)
	if c.Watch && d.Err != nil {
		d.Outcome = ledger.Watched
	}
	return d
}

// decide makes a decision final. Every one passes through here, and one that can't be written fails.
func (g *Gate) decide(e ledger.Entry) Decision {
	e.Alone = e.Alone && (e.Outcome.Ran() || e.Outcome == ledger.Deferred)
	e, err := ledger.Ledger{Dir: g.Dir}.Append(e)
	if err != nil {
		err = unwritable(err)
		e.Outcome, e.Note = ledger.Failed, safe.Clean(err.Error())
	}
	if g.Decided != nil {
		g.Decided(e)
	}
	return Decision{e, err}
}

// unwritable adds the next step to an error of the file system's.
func unwritable(err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); !ok {
		return err
	}
	return fmt.Errorf("%w; free some disk space, or make the state folder writable", err)
}

func (g *Gate) judge(c *Call, s Scene) (run, Judgement, error) {
	r, err := g.loadRun(c)
	if err != nil {
		return r, Judgement{}, err
	}
	j := Judge(g.lessOwnFiles(c, s), s.Boundary, s.Tiers, r.Memory)
	j.Tier = max(j.Tier, c.Floor)
	return r, j, nil
}

func (c *Call) record(s Scene, r run, j Judgement) *record.Record {
	in := record.Input{Call: c.Call, Label: s.Label, Boundary: s.Boundary, Traffic: s.Traffic(r.Began), Signed: r.Memory.Signed, Read: r.Read}
	for _, reason := range j.Reasons {
		in.Held = append(in.Held, reason.Effect)
	}
	return record.Build(in)
}

// entry is what the ledger says of a call, whatever becomes of it. It leaves out a file's content.
func (c *Call) entry() ledger.Entry {
	e := ledger.Entry{
		Source: c.Source, Run: safe.Line(c.Run), Dir: safe.Line(c.Dir), Tool: safe.Line(c.Name),
		Call: c.Clean(cmp.Or(c.Command, c.URL, c.Path, string(c.Args))),
	}
	e.Bound()
	return e
}

// Clean returns text that spells the call out as one line, with no secret in it.
func (c *Call) Clean(text string) string {
	if s := c.Scene; s.Boundary != nil { // a call that couldn't be read has none
		text = safe.Values(text, record.SecretsWritten(c.Call, s.Label, s.Boundary))
	}
	return safe.Clean(text)
}

// why names the reasons, without their targets: a target may be the answer.
func why(reasons []Reason) string {
	var names []string
	for _, r := range reasons {
		if !slices.Contains(names, r.Name) {
			names = append(names, r.Name)
		}
	}
	return strings.Join(names, ", ")
}

func newRequest() string { return strings.ToLower(rand.Text()[:12]) }

// page is what a signer reads: the record, and then what the call costs.
func page(r *record.Record, e ledger.Entry) string {
	var text strings.Builder
	_ = r.Render(&text) // which can't fail
	line := "\nTier: " + e.Tier
	if e.Why != "" {
		line += " (" + e.Why + ")"
	}
	if e.Alone {
		line += ", signed alone: no second person is enrolled"
	} else if e.Tier == Cosign.String() {
		line += ", so a second person signs after you"
	}
	return text.String() + line + "\n"
}
