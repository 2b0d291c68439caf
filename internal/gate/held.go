package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"countersign/internal/ledger"
	"countersign/internal/record"
	"countersign/internal/safe"
)

const (
	answerPoll  = 50 * time.Millisecond
	dialogGrace = time.Second // how long a dialog has to take a request on before Notify is called
)

// Held is a call that needs a person. Ask or Wait decides it.
type Held struct {
	Record *record.Record
	// OnSecond, if set, is called when the call starts to wait for a second person.
	OnSecond func()

	team      Team // nil unless it needs one
	gate      *Gate
	call      *Call
	judgement Judgement
	waiting   bool         // it is among its request's waiters
	entry     ledger.Entry // with the record's text, and no outcome
}

// Ask decides the call by what a person types at a terminal.
func (h *Held) Ask(ctx context.Context, ask func(context.Context, Prompt) (Reply, error)) Decision {
	if d, ok := h.resume(ctx); ok {
		return d
	}
	challenge := NewChallenge(h.Record.Questions)
	reply, err := ask(ctx, Prompt{h.entry.Record, challenge, func() (string, error) { return h.Record.Diff, nil }})
	if err != nil {
		reply.Typed = nil
	}
	e := challenge.grade(h.entry, reply)
	if err != nil {
		e.Note = "no answer: " + safe.Clean(err.Error())
	}
	if e.Outcome != ledger.Approved {
		return h.gate.decide(e)
	}
	return h.countersign(ctx, e)
}

// Wait puts the call in the inbox, and decides it when someone answers, the time is up or ctx ends.
// It calls waiting, if set, when it starts to wait. After that the request stays, for a late answer.
func (h *Held) Wait(ctx context.Context, limit time.Duration, waiting func()) Decision {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if d, ok := h.resume(ctx); ok {
		return d
	}
	for {
		if h.gate.Stopped(h.call.Run) {
			return h.gate.deny(h.entry)
		}
		last := ctx.Err() != nil
		e, err := h.visit(last)
		switch {
		case err != nil:
			return h.gate.fail(h.call, e, unwritable(fmt.Errorf("can't use the inbox: %w", err)))
		case e.Outcome == ledger.Approved:
			return h.countersign(ctx, e)
		case e.Outcome == ledger.Refused: // whoever answered has logged it
			return Decision{Entry: e}
		case e.Outcome != "":
			return h.gate.decide(e)
		case last:
			e.Outcome = ledger.Unanswered
			if errors.Is(ctx.Err(), context.Canceled) {
				e.Note = "interrupted"
			}
			return h.gate.decide(e)
		}
		if waiting != nil {
			waiting()
			waiting = nil
		}
		h.watch(ctx, e.Request)
	}
}

// visit takes the inbox's answer for this call, which uses up an approval. If there is none, it leaves
// a request, which it waits for unless this visit is the last. Identical calls share one request.
func (h *Held) visit(last bool) (e ledger.Entry, err error) {
	e, pid := h.entry, os.Getpid()
	err = h.gate.changeInbox(func(b *inbox) error {
		r, err := h.request(b)
		if err != nil {
			return err
		}
		if r == nil {
			e.Outcome = ledger.Flooded
			return nil
		}
		e.Request = r.Request
		waited := h.waiting && r.dropWaiter(pid)
		r.Waiters = slices.DeleteFunc(r.Waiters, func(waiter int) bool { return !alive(waiter) })
		h.waiting = r.Outcome == "" && !last
		switch {
		case h.waiting:
			r.Waiters, r.Expires = append(r.Waiters, pid), time.Now().Add(pendingLife)
			r.Run, r.Agent, r.Attended = e.Run, h.call.Agent, false
		case r.Outcome == ledger.Refused && !waited:
			e.Outcome, e.Note, e.Record = ledger.Repeated, r.Note, ""
		case r.Outcome == ledger.Refused:
			e = answeredAs(e, r.Entry)
		case r.Outcome == ledger.Approved:
			r.expire()
			e = answeredAs(e, r.Entry)
			e.Record, err = h.gate.Record(r)
		}
		return err
	})
	return e, err
}

// answeredAs returns e with the answer that a person gave in another entry.
func answeredAs(e, answered ledger.Entry) ledger.Entry {
	e.Outcome, e.Note, e.By, e.Via = answered.Outcome, answered.Note, answered.By, answered.Via
	e.TookMS, e.Summary = answered.TookMS, answered.Summary
	return e
}

// request returns the call's request, which it posts if there is none. It returns nil if the inbox is flooded.
func (h *Held) request(b *inbox) (*Request, error) {
	for _, r := range b.Requests {
		if r.Digest == h.entry.Digest && r.Tier == h.entry.Tier {
			return r, nil
		}
	}
	if err := h.supersede(b); err != nil || b.flooded(h.entry.Run) {
		return nil, err
	}
	r := &Request{
		Entry: h.entry, Key: h.key(), Brief: h.Record.Brief, Width: h.call.Width,
		Challenge: NewChallenge(h.Record.Questions), Expires: time.Now().Add(pendingLife),
	}
	r.Time, r.Record = time.Now(), ""
	b.Requests = append(b.Requests, r)
	return r, cmp.Or(h.gate.attach(r, "record", h.entry.Record), h.gate.attach(r, "diff", h.Record.Diff))
}

// supersede removes what was asked or approved for this call when its record was different.
func (h *Held) supersede(b *inbox) error {
	key := h.key()
	for _, r := range b.Requests {
		if r.Key != key || r.Outcome == ledger.Refused || r.Waiting() {
			continue
		}
		r.expire()
		if r.Outcome == ledger.Approved {
			void := r.Entry
			void.Outcome = ledger.Voided
			if err := h.gate.decide(void).Err; err != nil {
				return err
			}
		}
	}
	b.dropExpired()
	return nil
}

func (h *Held) key() string { return fingerprint(h.call.Call) }

// watch returns when a request is no longer pending, or ctx ends.
func (h *Held) watch(ctx context.Context, id string) {
	notify, began := h.gate.Notify, time.Now()
	for tick := time.Tick(answerPoll); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		b, err := h.gate.readInbox()
		r := b.find(id)
		if err != nil || r == nil || r.Outcome != "" {
			return
		}
		if notify != nil && !r.Attended && time.Since(began) > dialogGrace {
			notify(r)
			notify = nil
		}
	}
}

// release lets an approved call go ahead, if its record would still be the one that was signed.
func (h *Held) release(ctx context.Context, e ledger.Entry) Decision {
	g, c := h.gate, h.call
	scene, err := c.Again()
	if err != nil {
		return g.fail(c, e, err)
	}
	r, j, err := g.judge(c, scene)
	if err != nil {
		return g.fail(c, e, err)
	}
	if j.Tier > h.judgement.Tier || c.record(scene, r, j).Digest() != e.Digest {
		e.Outcome = ledger.Voided
		return g.decide(e)
	}
	if g.Stopped(c.Run) {
		return g.deny(e)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		e.Outcome, e.Note = ledger.Refused, "interrupted before it ran"
		return g.decide(e)
	}
	j.Learned.Add(Memory{Signed: h.hosts()})
	if err := h.leaveClearance(e, j.Learned.Signed); err != nil {
		return g.fail(c, e, err)
	}
	return g.admit(c, e, j.Learned)
}

// hosts returns the off-list hosts that the challenge asks for.
func (h *Held) hosts() (hosts []string) {
	for _, q := range h.Record.Questions {
		if q.Host != "" {
			hosts = append(hosts, q.Host)
		}
	}
	return hosts
}
