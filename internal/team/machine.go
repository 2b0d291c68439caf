package team

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"countersign/internal/approval"
	"countersign/internal/gate"
	"countersign/internal/ledger"
)

const (
	retryPause = 500 * time.Millisecond
	watchPause = 5 * time.Second
	quickLimit = 500 * time.Millisecond
	keptStops  = 100
)

// Machine is a machine's side of its team. It is a gate.Team.
type Machine struct {
	*Session
	Ledger ledger.Ledger
}

// OpenMachine returns the machine whose state folder is dir, or nil if it has joined no team.
func OpenMachine(dir string) (*Machine, error) {
	session, err := Open(MachineFile(dir))
	if session == nil {
		return nil, err
	}
	return &Machine{session, ledger.Ledger{Dir: dir}}, nil
}

// Second implements gate.Team. It goes on trying while the server is down or at fault.
func (m *Machine) Second(ctx context.Context, c gate.Case) (gate.Second, error) {
	var submission *Submission // kept, so that a key that needs a touch needs only one
	for silence := gate.ErrUnreachable; ; {
		outcome, err := m.outcome(ctx, c.Request, errors.Is(silence, gate.ErrNoSecond))
		if Status(err) == http.StatusNotFound {
			if submission == nil {
				if submission, err = m.Sign(c); err != nil {
					return gate.Second{}, err
				}
			}
			if _, err = Call[struct{}](ctx, m.Client, "/api/requests", submission); Status(err) == http.StatusConflict {
				err = nil // an identical call got there first
			}
		}
		_, untrusted := errors.AsType[Untrusted](err)
		_, local := errors.AsType[localFault](err)
		switch status := Status(err); {
		case untrusted || local:
			return gate.Second{}, err
		case status != 0 && status < http.StatusInternalServerError:
			return gate.Second{}, fmt.Errorf("the team server says: %w", err)
		case err == nil && outcome.Decision != nil:
			return m.judge(c, outcome)
		case time.Now().After(c.Expires):
			return gate.Second{}, gate.ErrLapsed
		case ctx.Err() != nil:
			return gate.Second{}, silence
		case err == nil:
			silence = gate.ErrNoSecond
		default:
			silence = gate.ErrUnreachable
			Pause(ctx, retryPause)
		}
	}
}

// outcome also brings the roster up to date, so that a decision is judged by the keys of its moment.
func (m *Machine) outcome(ctx context.Context, id string, wait bool) (Outcome, error) {
	if m.Roster.Len() == 0 {
		if err := m.Refresh(ctx); err != nil {
			return Outcome{}, err
		}
	}
	o, err := Call[Outcome](ctx, m.Client, fmt.Sprintf("/api/requests/%s/outcome?wait=%t", id, wait), nil)
	if err == nil && o.Roster != m.Roster.Len() {
		err = m.Refresh(ctx)
	}
	return o, err
}

// Sign gives the first signature. The gate asks for it only once a person has answered the challenge.
func (m *Machine) Sign(c gate.Case) (*Submission, error) {
	shown, err := json.Marshal(c.Record)
	if err != nil {
		return nil, err
	}
	q := approval.Request{
		ID: c.Request, Machine: m.Machine, Run: c.Run, Why: c.Why, Digest: c.Digest,
		Shown: approval.Hash(string(shown)), Updates: c.Record.Updates, Expires: c.Expires.Unix(),
	}
	first, err := m.Key.Sign(q.Statement(m.Pin.Team, approval.Approve, ""))
	return &Submission{Request: q, First: first, Record: string(shown), Challenge: c.Challenge}, err
}

// judge checks a decision. A refusal counts whoever made it up, but only a signed one has a reason.
func (m *Machine) judge(c gate.Case, o Outcome) (gate.Second, error) {
	q, d := o.Request, *o.Decision
	if q.ID != c.Request || q.Machine != m.Machine || q.Digest != c.Digest {
		return gate.Second{}, Untrusted{errors.New("the decision is about another call")}
	}
	proof, err := json.Marshal(o)
	if err != nil {
		return gate.Second{}, err
	}
	if d.Outcome != Approved {
		if by, err := m.Roster.Signer(q.Statement(m.Pin.Team, approval.Refuse, d.Reason), d.Signature); err == nil {
			d.By = by.Person
		} else if d.Reason = ""; approval.CheckName(d.By) != nil {
			d.By = "someone"
		}
		return gate.Second{By: d.By, Note: d.Note(), Proof: string(proof)}, nil
	}
	_, second, err := m.Roster.Check(approval.Approval{Request: q, First: o.First, Second: d.Signature}, time.Now(), 0)
	switch {
	case errors.Is(err, approval.ErrExpired):
		return gate.Second{}, gate.ErrLapsed
	case err != nil:
		return gate.Second{}, fmt.Errorf("%w: %w", gate.ErrUnsound, err)
	}
	return gate.Second{Approved: true, By: second, Proof: string(proof)}, nil
}

// Anchor implements gate.Team.
func (m *Machine) Anchor() {
	ctx, cancel := context.WithTimeout(context.Background(), quickLimit)
	defer cancel()
	_, _ = m.sync(ctx, Sync{}) // the next head that gets through vouches for this one too
}

func (m *Machine) sync(ctx context.Context, s Sync) (_ []Stop, err error) {
	if s.Head, err = m.Ledger.Head(); err != nil {
		return nil, err
	}
	return Call[[]Stop](ctx, m.Client, "/api/sync", s)
}

// Watch sends the ledger's head now and then, and calls stop for each stop that is ordered, until
// ctx ends. Of several processes that watch, one gets each stop.
func (m *Machine) Watch(ctx context.Context, stop func(Stop)) {
	for ctx.Err() == nil {
		if m.obey(ctx, true, stop) != nil {
			Pause(ctx, watchPause)
		}
	}
}

// Obey is one quick round of Watch.
func (m *Machine) Obey(ctx context.Context, stop func(Stop)) {
	ctx, cancel := context.WithTimeout(ctx, quickLimit)
	defer cancel()
	_ = m.obey(ctx, false, stop) // a stop stays at the server until it is taken
}

func (m *Machine) obey(ctx context.Context, wait bool, stop func(Stop)) error {
	stops, err := m.sync(ctx, Sync{Done: m.Done, Wait: wait})
	for _, s := range stops {
		// It is noted and acknowledged first, since stopping may end this process.
		taken := false
		err = m.update(func(stored *Seat) {
			if taken = slices.Contains(stored.Done, s.ID); !taken {
				stored.Done = remember(stored.Done, s.ID)
			}
		})
		if m.Done = remember(m.Done, s.ID); !taken {
			limit, cancel := context.WithTimeout(ctx, quickLimit)
			_, _ = m.sync(limit, Sync{Done: m.Done}) // if this is lost, the next call says it again
			cancel()
			stop(s)
		}
	}
	return err
}

func remember(ids []string, id string) []string { return append(ids[max(0, len(ids)-keptStops):], id) }

// Anchors returns every head that the server was sent.
func (m *Machine) Anchors(ctx context.Context) (all []ledger.Anchor, _ error) {
	for {
		page, err := Call[[]ledger.Anchor](ctx, m.Client, fmt.Sprint("/api/anchors?from=", len(all)), nil)
		if all = append(all, page...); err != nil || len(page) < AnchorPage {
			return all, err
		}
	}
}

// CheckLedger compares the ledger with every head that the server was sent. It returns the number
// of the last entry that one vouches for, and then, if all is well, sends the present head.
func (m *Machine) CheckLedger(ctx context.Context) (anchored int64, err error) {
	anchors, err := m.Anchors(ctx)
	if err != nil {
		return 0, err
	}
	if err := m.Ledger.Holds(anchors); err != nil {
		return 0, err
	}
	for _, anchor := range anchors {
		anchored = max(anchored, anchor.Seq)
	}
	m.Anchor()
	return anchored, nil
}
