package gate

import (
	"regexp"
	"slices"
	"time"

	"countersign/internal/effect"
	"countersign/internal/ledger"
	"countersign/internal/textfile"
)

// Exec is the Source of a call that exec is about to become.
const Exec = "exec"

const maxScript = 1 << 20

// clearance carries an approval from the hook to an exec inside the approved call, so that the
// person isn't asked twice. The two see different text, so it is matched by effects.
type clearance struct {
	Approval ledger.Entry `json:"approval"`
	Held     []string     `json:"held"` // marks of the effects that were signed for, and that no exec has used
	Hosts    []string     `json:"hosts,omitempty"`
	Steps    string       `json:"steps"`    // of all the call's commands, less their wrappers
	Evidence string       `json:"evidence"` // of what the record said of them
	Expires  time.Time    `json:"expires"`
}

func (h *Held) leaveClearance(approval ledger.Entry, hosts []string) error {
	if h.call.Source == Exec || !h.mayRunExec() {
		return nil
	}
	approval.Record, approval.Summary, approval.Proof = "", "", ""
	c := clearance{approval, h.heldMarks(), hosts, h.steps(), h.evidence(), time.Now().Add(approvalLife)}
	return h.gate.changeInbox(func(b *inbox) error {
		b.Clearances = append(b.Clearances, c)
		return nil
	})
}

// mayRunExec is wary: a clearance that the call itself doesn't use would let it run a second time.
func (h *Held) mayRunExec() bool {
	runsExec := regexp.MustCompile(`countersign(\.sh['"]?\s|['"]?\s+exec\s)`)
	return runsExec.MatchString(h.call.Command) || slices.ContainsFunc(h.call.Scene.Label.Scripts, func(path string) bool {
		text, _ := textfile.ReadBytes(path, maxScript) // one that can't be read only means a second question
		return runsExec.Match(text)
	})
}

// Cleared decides the call, and returns true, if a person has just approved all of it at the hook.
func (h *Held) Cleared() (Decision, bool) {
	e, marks := h.entry, h.heldMarks()
	err := h.gate.changeInbox(func(b *inbox) error {
		for i, c := range b.Clearances {
			left, covered := without(c.Held, marks)
			if len(marks) > 0 && covered && h.fits(c) {
				b.Clearances[i].Held = left
				e.Outcome, e.Request, e.By, e.Via = ledger.Cleared, c.Approval.Request, c.Approval.By, c.Approval.Via
				e.Second = c.Approval.Second
				break
			}
		}
		return nil
	})
	if err != nil {
		return h.gate.fail(h.call, e, err), true
	}
	if e.Outcome == "" {
		return Decision{}, false
	}
	return h.gate.decide(e), true
}

// fits reports whether c was signed in this run, for all of the call's hosts, by enough people, on the same evidence.
func (h *Held) fits(c clearance) bool {
	sameRun := h.entry.Run == "" || h.entry.Run == c.Approval.Run
	_, signed := without(c.Hosts, h.hosts())
	cheaper := tierNamed(c.Approval.Tier) < h.judgement.Tier || c.Approval.Alone && h.team != nil
	// A call with more steps, such as git add before a commit, changes the evidence by itself.
	changed := c.Steps == h.steps() && c.Evidence != h.evidence()
	return sameRun && signed && !cheaper && !changed
}

// without returns have less one of each of used, and whether it had them all.
func without(have, used []string) ([]string, bool) {
	have = slices.Clone(have)
	for _, item := range used {
		i := slices.Index(have, item)
		if i < 0 {
			return nil, false
		}
		have = slices.Delete(have, i, i+1)
	}
	return have, true
}

func mark(e effect.Effect) string {
	if e.Command == nil {
		return fingerprint(e.Kind, e.Scope, e.Target)
	}
	return fingerprint(e.Kind, e.Scope, e.Target, e.Elsewhere, e.Command.Dir, e.Command.Args)
}

func (h *Held) heldMarks() (marks []string) {
	for _, reason := range h.judgement.Reasons {
		marks = append(marks, mark(reason.Effect))
	}
	return marks
}

func (h *Held) steps() string {
	var steps [][]string
	for _, command := range h.call.Scene.Label.Commands {
		steps = append(steps, command.Args)
	}
	return fingerprint(steps)
}

func (h *Held) evidence() string { return fingerprint(h.Record.Sections[0], h.Record.Diff) }
