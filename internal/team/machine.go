package team

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"countersign/internal/approval"
	"countersign/internal/gate"
	"countersign/internal/ledger"
)

const retryPause = 500 * time.Millisecond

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
	sign := sync.OnceValues(func() (*Submission, error) { return m.Sign(c) }) // a key that needs a touch needs only one
	submitted := false                                                        // by the server's last answer
	for {
		outcome, err := m.outcome(ctx, c.Request, submitted)
		if Status(err) == http.StatusNotFound {
			err = m.submit(ctx, sign)
		}
		switch final := lasting(err); {
		case final != nil:
			return gate.Second{}, final
		case err == nil && outcome.Decision != nil:
			return m.judge(c, outcome)
		case time.Now().After(c.Expires):
			return gate.Second{}, gate.ErrLapsed
		case ctx.Err() != nil && submitted:
			return gate.Second{}, gate.ErrNoSecond
		case ctx.Err() != nil:
			return gate.Second{}, gate.ErrUnreachable
		}
		submitted = err == nil
		if err != nil {
			Pause(ctx, retryPause)
		}
	}
}

func (m *Machine) submit(ctx context.Context, sign func() (*Submission, error)) error {
	submission, err := sign()
	if err != nil {
		return localFault{err}
	}
	_, err = Call[struct{}](ctx, m.Client, "/api/requests", submission)
	if Status(err) == http.StatusConflict { // an identical call got there first
		return nil
	}
	return err
}

// lasting returns err if trying again won't mend it, and otherwise nil.
func lasting(err error) error {
	_, untrusted := errors.AsType[Untrusted](err)
	_, local := errors.AsType[localFault](err)
	switch status := Status(err); {
	case untrusted || local:
		return err
	case status != 0 && status < http.StatusInternalServerError:
		return fmt.Errorf("the team server says: %w", err)
	}
	return nil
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
		} else {
			d.Reason = ""
		}
		if approval.CheckName(d.By) != nil {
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
