package gate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"countersign/internal/effect"
	"countersign/internal/ledger"
	"countersign/internal/record"
	"countersign/internal/safe"
)

// Team is where a machine that has joined one finds its second person.
type Team interface {
	// Second signs for the person at the keyboard, and returns what a second person said. It
	// returns an approval only if both signatures verify, and ErrNoSecond or ErrUnreachable when ctx ends.
	// It may be called again for the same case, and then asks nobody twice.
	Second(context.Context, Case) (Second, error)
	// Anchor sends the ledger's head, if that can be done at once.
	Anchor()
}

// Case is a call that one person has signed for.
type Case struct {
	ledger.Entry
	Record    *record.Record
	Challenge Challenge
	Expires   time.Time
}

// Second is what a second person said.
type Second struct {
	Approved bool
	By       string
	Note     string // why not
	Proof    string // what was signed and the signatures, as JSON
}

// Why a case has no second person's answer.
var (
	ErrNoSecond    = errors.New("no second person has answered")
	ErrUnreachable = errors.New("the team server can't be reached")
	ErrLapsed      = errors.New("it was used already, or has expired")
	ErrUnsound     = errors.New("its signatures don't hold")
)

// secondWait bounds the wait at a terminal, which has no limit of its own.
const secondWait = 15 * time.Minute

// awaited is a call that its first person has signed for. It outlasts the wait, so that a retry
// asks nobody again: it takes up the same request, or meets the same refusal.
type awaited struct {
	First   ledger.Entry `json:"first"`
	Refusal string       `json:"refusal,omitempty"`
	Expires time.Time    `json:"expires"`
}

// resume decides the call, and returns true, if its first person has signed for it already.
func (h *Held) resume(ctx context.Context) (Decision, bool) {
	if h.team == nil {
		return Decision{}, false
	}
	b, err := h.gate.readInbox()
	if err != nil {
		return h.gate.fail(h.call, h.entry, err), true
	}
	i := slices.IndexFunc(b.Seconds, func(a awaited) bool { return a.First.Digest == h.entry.Digest })
	if i < 0 {
		return Decision{}, false
	}
	a, e := b.Seconds[i], h.entry
	e.Request = a.First.Request
	if a.Refusal != "" {
		e.Outcome, e.Note, e.Second, e.Record = ledger.Repeated, a.Refusal, a.First.Second, ""
		return h.gate.decide(e), true
	}
	return h.awaitSecond(ctx, answeredAs(e, a.First), a.Expires), true
}

// countersign decides a call that its first person has just approved.
func (h *Held) countersign(ctx context.Context, e ledger.Entry) Decision {
	if h.team == nil {
		return h.release(ctx, e)
	}
	a := awaited{First: e, Expires: time.Now().Add(pendingLife)}
	a.First.Record, a.First.Call = "", ""
	if err := h.gate.changeInbox(func(b *inbox) error { b.Seconds = append(b.Seconds, a); return nil }); err != nil {
		return h.gate.fail(h.call, e, unwritable(err))
	}
	return h.awaitSecond(ctx, e, a.Expires)
}

func (h *Held) awaitSecond(ctx context.Context, e ledger.Entry, expires time.Time) Decision {
	if h.OnSecond != nil {
		h.OnSecond()
	}
	limit, cancel := context.WithTimeout(ctx, secondWait)
	defer cancel()
	go func() {
		for limit.Err() == nil && !h.gate.Stopped(h.call.Run) {
			time.Sleep(answerPoll)
		}
		cancel()
	}()
	second, err := h.team.Second(limit, Case{e, h.Record, NewChallenge(h.Record.Questions), expires})
	if errors.Is(err, ErrNoSecond) || errors.Is(err, ErrUnreachable) {
		if h.gate.Stopped(h.call.Run) {
			return h.gate.deny(e)
		}
		e.Outcome, e.Note = ledger.Unanswered, err.Error()
		return h.gate.decide(e)
	}

	defer h.team.Anchor()
	e.Second, e.Proof, e.Note = second.By, second.Proof, safe.Clean(second.Note)
	switch taken := h.settle(e, err == nil && !second.Approved); {
	case errors.Is(err, ErrLapsed) || second.Approved && errors.Is(taken, ErrLapsed):
		e.Outcome, e.Note = ledger.Voided, ErrLapsed.Error()
	case err != nil:
		return h.gate.fail(h.call, e, err)
	case !second.Approved:
		e.Outcome = ledger.Refused
	case taken != nil:
		return h.gate.fail(h.call, e, unwritable(taken))
	default:
		return h.release(ctx, e)
	}
	return h.gate.decide(e)
}

// settle ends the wait for a second person. Of identical calls that share one approval, all but the
// first get ErrLapsed.
func (h *Held) settle(e ledger.Entry, refused bool) error {
	return h.gate.changeInbox(func(b *inbox) error {
		i := slices.IndexFunc(b.Seconds, func(a awaited) bool { return a.First.Request == e.Request && a.Refusal == "" })
		switch {
		case i < 0:
			return ErrLapsed
		case refused:
			a := &b.Seconds[i]
			a.First.Second, a.Refusal, a.Expires = e.Second, e.Note, time.Now().Add(refusalLife)
		default:
			b.Seconds = slices.Delete(b.Seconds, i, i+1)
		}
		return nil
	})
}

// NeedsSecond reports whether an approval of r goes on to a second person.
func (r *Request) NeedsSecond() bool { return r.Tier == Cosign.String() && !r.Alone }

// errCommitFirst is the fault of a call that two people can't sign exactly.
var errCommitFirst = errors.New("two people sign for the exact commit that is pushed, and this call has yet to make it; commit in one call, then push in the next")

// unverifiable returns why the team's git host would reject this call's push, whoever signed for it.
func (h *Held) unverifiable() error {
	committed := false
	for _, e := range h.call.Scene.Label.Effects {
		committed = committed || e.Kind == effect.Commit
		if h.team != nil && committed && e.Ref != nil && len(h.Record.Updates) == 0 &&
			h.call.Scene.Boundary.Protected(strings.TrimPrefix(e.Ref.Name, "refs/heads/")) {
			return errCommitFirst
		}
	}
	return nil
}
