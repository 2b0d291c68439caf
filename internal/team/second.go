package team

import (
	"context"
	"errors"
	"net/http"

	"countersign/internal/approval"
	"countersign/internal/safe"
)

// Detail returns a request whose record is the one that its first person signed, and that person's name.
func (s *Session) Detail(ctx context.Context, id string) (d Detail, first string, err error) {
	if d, err = Call[Detail](ctx, s.Client, "/api/requests/"+id, nil); err != nil {
		return d, "", err
	}
	if err := s.Refresh(ctx); err != nil {
		return d, "", err
	}
	if first, err = s.Roster.First(d.Request, d.First); err != nil {
		return d, "", Untrusted{err}
	}
	if d.Request.ID != id || approval.Hash(d.Record) != d.Request.Shown {
		return d, "", Untrusted{errors.New("the record is not the one that was signed")}
	}
	return d, first, nil
}

// Decide signs an answer, and returns how the request ended.
func (s *Session) Decide(ctx context.Context, q approval.Request, a Answer) (Decision, error) {
	a.Reason, _ = safe.Redact(a.Reason) // the server would too, but then it has seen the secret
	sig, err := s.Key.Sign(q.Statement(s.Pin.Team, a.Verdict, Reason(a.Reason)))
	if err != nil {
		return Decision{}, err
	}
	a.Signature = &sig
	return Call[Decision](ctx, s.Client, "/api/requests/"+q.ID+"/decision", a)
}

// Inbox returns the IDs of the requests that wait, but for this person's own. It signs in when it has to.
func (s *Session) Inbox(ctx context.Context) (ids []string, _ error) {
	if s.Token == "" {
		if err := s.SignIn(ctx); err != nil {
			return nil, err
		}
	}
	requests, err := Call[[]struct{ ID, Person string }](ctx, s.Client, "/api/requests", nil)
	if Status(err) == http.StatusUnauthorized {
		s.Token = ""
	}
	for _, r := range requests {
		if r.Person != s.Person && approval.CheckName(r.ID) == nil {
			ids = append(ids, r.ID)
		}
	}
	return ids, err
}
