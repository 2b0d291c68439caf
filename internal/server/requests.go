package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"countersign/internal/approval"
	"countersign/internal/gate"
	"countersign/internal/record"
	"countersign/internal/safe"
	"countersign/internal/server/store"
	"countersign/internal/team"
)

// Bounds on what a machine or a person may send. The gate's own are all lower.
const (
	maxWaiting   = 250 // of one machine's
	maxLife      = 2 * time.Hour
	maxQuestions = 10
	maxUpdates   = 100
	maxField     = 2 << 10
	maxReason    = 500
	maxListed    = 200
	maxTitle     = 200
)

// plain reports whether each of texts is short, and can be shown as it is.
func plain(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return len(text) > maxField || safe.Line(text) != text })
}

func shorten(text string) string {
	if len(text) > maxTitle {
		text = strings.ToValidUTF8(text[:maxTitle], "") + " ..."
	}
	return safe.Line(text)
}

// checked returns the record of a submission that is well formed.
func checked(in team.Submission) (r record.Record, _ error) {
	q, questions := in.Request, len(in.Challenge.Questions)
	unfit := func(u approval.Update) bool { return !plain(u.Repo, u.Ref, u.Old, u.New) }
	switch life := time.Until(time.Unix(q.Expires, 0)); {
	case questions == 0 || questions > maxQuestions || len(q.Updates) > maxUpdates:
		return r, fmt.Errorf("a request has 1 to %d questions, and at most %d updates", maxQuestions, maxUpdates)
	case approval.CheckName(q.ID) != nil || !plain(q.Run, q.Why, q.Digest) || slices.ContainsFunc(q.Updates, unfit):
		return r, fmt.Errorf("the request is malformed: a field is at most %d KB of plain text", maxField>>10)
	case life <= 0 || life > maxLife:
		return r, errors.New("the request has expired or lasts too long; is the machine's clock right?")
	case approval.Hash(in.Record) != q.Shown:
		return r, errors.New("the record is not the one that was signed")
	case json.Unmarshal([]byte(in.Record), &r) != nil || r.Schema != record.Schema || len(r.Sections) == 0:
		return r, errors.New("the record is not in a format that this server knows; upgrade whichever is older")
	case r.Digest() != q.Digest || !slices.Equal(r.Updates, q.Updates):
		return r, errors.New("the record is another call's")
	}
	return r, nil
}

func (s *Server) submit(c *call, in team.Submission) (none, error) {
	shown, err := checked(in)
	if err != nil {
		return none{}, refuse(http.StatusBadRequest, "%v", err)
	}
	if in.Request.Machine != c.who.Machine {
		return none{}, refuse(http.StatusForbidden, "a machine submits only its own requests")
	}
	r := store.Request{Request: in.Request, First: in.First, Title: shorten(shown.Sections[0].Title), Command: shorten(shown.Command)}
	err = s.write(c.ctx, func(tx store.Tx, roster approval.Roster) error {
		if r.Person, err = roster.First(r.Request, r.First); err != nil {
			return forbidden(err)
		}
		if _, err := tx.Request(c.ctx, r.ID); err == nil {
			return refuse(http.StatusConflict, "that request was submitted already")
		}
		waiting, err := tx.CountWaiting(c.ctx, r.Machine)
		if err != nil {
			return err
		}
		if waiting >= maxWaiting {
			return refuse(http.StatusTooManyRequests, "too many of this machine's requests are waiting; have them answered first")
		}
		return tx.AddRequest(c.ctx, r, in.Record, in.Challenge, s.config.Webhook != "")
	})
	if err == nil {
		s.config.Log.Info("request submitted", "request", r.ID, "machine", r.Machine, "person", r.Person, "why", r.Why)
	}
	return none{}, err
}

func (s *Server) inbox(c *call, _ none) ([]store.Request, error) {
	return s.store.Inbox(c.ctx, c.who.Person, maxListed)
}

func (s *Server) detail(c *call, _ none) (team.Detail, error) {
	r, err := s.store.Request(c.ctx, c.PathValue("id"))
	if err != nil {
		return team.Detail{}, err
	}
	return s.describe(c, r)
}

func (s *Server) describe(c *call, r store.Request) (d team.Detail, err error) {
	d.Request, d.First = r.Request, r.First
	if d.Record, err = s.store.Record(c.ctx, r.ID); err != nil {
		return d, err
	}
	challenge, err := s.store.Challenge(c.ctx, r.ID)
	if err != nil {
		return d, err
	}
	for _, q := range challenge.Questions {
		d.Prompts = append(d.Prompts, safe.Line(q.Prompt))
	}
	earlier, err := s.store.RefusedBefore(c.ctx, r)
	if err == nil {
		d.Earlier = &earlier.Decision
	} else if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return d, err
}

// outcome gives a machine one of its own requests, with wait=true once that is decided.
func (s *Server) outcome(c *call, _ none) (o team.Outcome, err error) {
	id := c.PathValue("id")
	err = s.await(c.ctx, topic{request: id}, func() (bool, error) {
		r, err := s.store.Request(c.ctx, id)
		if err != nil {
			return false, err
		}
		if r.Machine != c.who.Machine {
			return false, store.ErrNotFound
		}
		o.Request, o.First = r.Request, r.First
		if r.Decision.Outcome != "" {
			o.Decision = &r.Decision
		}
		return o.Decision != nil || c.FormValue("wait") != "true", nil
	})
	if err != nil {
		return o, err
	}
	roster, err := s.roster(c.ctx, s.store.Queries)
	o.Roster = roster.Len()
	return o, err
}

// decide takes a request's one decision. An answer is looked at only once its signature holds, and
// a wrong one ends the request, so there is no way to try a guess.
func (s *Server) decide(c *call, in team.Answer) (d team.Decision, err error) {
	switch {
	case in.Verdict != approval.Refuse && (in.Verdict != approval.Approve || in.Reason != ""):
		return d, refuse(http.StatusBadRequest, `the verdict is "approve", or "refuse" with a reason`)
	case len(in.Reason) > maxReason:
		return d, refuse(http.StatusBadRequest, "a reason is at most %d bytes", maxReason)
	}
	in.Reason = team.Reason(in.Reason) // it is this that is signed
	id := c.PathValue("id")
	err = s.write(c.ctx, func(tx store.Tx, roster approval.Roster) error {
		r, err := tx.Request(c.ctx, id)
		switch {
		case err != nil:
			return err
		case r.Decision.Outcome != "":
			return refuse(http.StatusConflict, "%s has decided this already, and that is final", r.Decision.By)
		case !r.Waiting():
			return refuse(http.StatusConflict, "this request has expired")
		case in.Verdict == approval.Approve && r.Person == c.who.Person:
			return refuse(http.StatusForbidden, "you signed this first, and nobody is their own second person")
		}
		d = team.Decision{Outcome: team.Refused, By: c.who.Person, Reason: in.Reason}
		if d.Signature, _, err = s.signed(c, roster, r.Statement(roster.Team(), in.Verdict, in.Reason), in.Signature); err != nil {
			return err
		}
		if in.Verdict == approval.Approve {
			if _, _, err := roster.Check(approval.Approval{Request: r.Request, First: r.First, Second: d.Signature}, time.Now(), 0); err != nil {
				return forbidden(err)
			}
			challenge, err := tx.Challenge(c.ctx, id)
			if err != nil {
				return err
			}
			d.Outcome = team.Approved
			if !answers(challenge, in.Typed) {
				d.Outcome, d.Signature = team.Wrong, approval.Signature{} // which said "approve", and mustn't be kept
			}
		}
		return tx.Decide(c.ctx, id, d, min(max(in.TookMS, 0), maxLife.Milliseconds()))
	})
	if err == nil {
		s.metrics.decided(d.Outcome)
		s.config.Log.Info("request decided", "request", id, "outcome", d.Outcome, "by", d.By)
	}
	return d, err
}

func answers(c gate.Challenge, typed []string) bool {
	for i := range c.Questions {
		if len(typed) != len(c.Questions) || !c.Accepts(i, typed[i]) {
			return false
		}
	}
	return true
}

// approvals returns those that move the ref named to the commit named, newest first.
func (s *Server) approvals(c *call, _ none) ([]approval.Approval, error) {
	ref, commit := c.FormValue("ref"), c.FormValue("new")
	if !plain(ref, commit) {
		return nil, refuse(http.StatusBadRequest, "that is not a ref and a commit")
	}
	approved, err := s.store.Approved(c.ctx, ref, commit)
	all := make([]approval.Approval, len(approved))
	for i, r := range approved {
		all[i] = approval.Approval{Request: r.Request, First: r.First, Second: r.Decision.Signature}
	}
	return all, err
}
