package store

import (
	"context"
	"time"

	"countersign/internal/approval"
	"countersign/internal/gate"
	"countersign/internal/team"
)

// Request is a request without its record and challenge.
type Request struct {
	approval.Request
	First   approval.Signature `json:"-"`
	Tick    int64              `json:"-"`
	Person  string             `json:"person"` // who signed first
	Title   string             `json:"title"`
	Command string             `json:"command"` // its start
	Created int64              `json:"created"`

	Decision team.Decision `json:"-"` // with no Outcome until it is decided
	TookMS   int64         `json:"-"`
	Decided  int64         `json:"-"`
}

// Waiting reports whether r can still be decided.
func (r Request) Waiting() bool { return r.Decision.Outcome == "" && time.Now().Unix() <= r.Expires }

const (
	joined  = " FROM requests r LEFT JOIN decisions d ON d.request = r.id "
	waiting = " d.request IS NULL AND r.expires >= $1 "
)

func (q Queries) requests(ctx context.Context, where string, args ...any) ([]Request, error) {
	fields := func(r *Request) []any {
		d := &r.Decision
		return []any{asJSON{&r.Request}, asJSON{&r.First}, &r.Tick, &r.Person, &r.Title, &r.Command, &r.Created,
			&d.Outcome, &d.By, &d.Reason, asJSON{&d.Signature}, &r.TookMS, &r.Decided}
	}
	return list(ctx, q, fields, `SELECT r.request, r.first_signature, r.tick, r.person, r.title, r.command, r.created,
		COALESCE(d.outcome, ''), COALESCE(d.person, ''), COALESCE(d.reason, ''), d.signature, COALESCE(d.took_ms, 0), COALESCE(d.decided, 0)`+
		joined+"WHERE "+where, args...)
}

// Request returns one request.
func (q Queries) Request(ctx context.Context, id string) (Request, error) {
	return one(q.requests(ctx, "r.id = $1", id))
}

// Inbox returns up to limit waiting requests: those that a person can decide, oldest first, then their own.
func (q Queries) Inbox(ctx context.Context, person string, limit int) ([]Request, error) {
	return q.requests(ctx, waiting+"ORDER BY r.person = $2, r.tick LIMIT $3", time.Now().Unix(), person, limit)
}

// WaitingOn returns a machine's waiting requests.
func (q Queries) WaitingOn(ctx context.Context, machine string) ([]Request, error) {
	return q.requests(ctx, waiting+"AND r.machine = $2", time.Now().Unix(), machine)
}

// CountWaiting returns how many requests wait: a machine's, or everyone's if that is empty.
func (q Queries) CountWaiting(ctx context.Context, machine string) (int64, error) {
	if machine == "" {
		return q.number(ctx, "SELECT COUNT(*)"+joined+"WHERE"+waiting, time.Now().Unix())
	}
	return q.number(ctx, "SELECT COUNT(*)"+joined+"WHERE"+waiting+"AND r.machine = $2", time.Now().Unix(), machine)
}

// History returns up to limit requests from before a tick that are decided or expired, newest first.
func (q Queries) History(ctx context.Context, before int64, limit int) ([]Request, error) {
	return q.requests(ctx, "NOT ("+waiting+") AND r.tick < $2 ORDER BY r.tick DESC LIMIT $3", time.Now().Unix(), before, limit)
}

// RefusedBefore returns the last refusal from before r of an identical call, or of the same push however spelt.
func (q Queries) RefusedBefore(ctx context.Context, r Request) (Request, error) {
	return one(q.requests(ctx, `r.id IN (SELECT id FROM requests WHERE digest = $1 UNION
		SELECT theirs.request FROM updates ours JOIN updates theirs USING (ref, new_commit) WHERE ours.request = $2 AND new_commit <> '')
		AND d.outcome <> $3 AND r.tick < $4 ORDER BY r.tick DESC LIMIT 1`, r.Digest, r.ID, team.Approved, r.Tick))
}

// Approved returns the latest approved requests that move a ref to a commit.
func (q Queries) Approved(ctx context.Context, ref, commit string) ([]Request, error) {
	return q.requests(ctx, "d.outcome = $1 AND r.id IN (SELECT request FROM updates WHERE ref = $2 AND new_commit = $3) ORDER BY d.tick DESC LIMIT 100",
		team.Approved, ref, commit)
}

// Record returns a request's record, as it was sent.
func (q Queries) Record(ctx context.Context, id string) (string, error) {
	return one(list(ctx, q, func(s *string) []any { return []any{s} }, "SELECT record FROM records WHERE request = $1", id))
}

// Challenge returns a request's questions, and the hashes of their answers.
func (q Queries) Challenge(ctx context.Context, id string) (gate.Challenge, error) {
	return one(list(ctx, q, func(c *gate.Challenge) []any { return []any{asJSON{c}} }, "SELECT challenge FROM requests WHERE id = $1", id))
}

// AddRequest stores a request, as due for the webhook if announce is set.
func (t Tx) AddRequest(ctx context.Context, r Request, record string, c gate.Challenge, announce bool) error {
	now, due := time.Now().Unix(), int64(0)
	if announce {
		due = now
	}
	err := t.exec(ctx, "INSERT INTO requests VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)",
		r.ID, t.tick, r.Machine, r.Person, r.Run, r.Digest, r.Title, r.Command, asJSON{r.Request}, asJSON{r.First}, asJSON{c}, now, r.Expires, due)
	if err != nil {
		return err
	}
	for _, u := range r.Updates {
		if err := t.exec(ctx, "INSERT INTO updates VALUES ($1, $2, $3)", r.ID, u.Ref, u.New); err != nil {
			return err
		}
	}
	return t.exec(ctx, "INSERT INTO records VALUES ($1, $2)", r.ID, record)
}

// Decide stores a request's decision. It fails if there is one already.
func (t Tx) Decide(ctx context.Context, id string, d team.Decision, tookMS int64) error {
	return t.exec(ctx, "INSERT INTO decisions VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
		id, t.tick, d.Outcome, d.By, d.Reason, asJSON{d.Signature}, tookMS, time.Now().Unix())
}

// Claim returns a waiting request that is due for the webhook, and keeps other replicas from it for a while.
func (q Queries) Claim(ctx context.Context, while time.Duration) (Request, error) {
	now := time.Now()
	r, err := one(q.requests(ctx, waiting+"AND r.announce > 0 AND r.announce <= $1 ORDER BY r.announce LIMIT 1", now.Unix()))
	if err != nil {
		return r, err
	}
	_, err = q.number(ctx, "UPDATE requests SET announce = $1 WHERE id = $2 AND announce > 0 AND announce <= $3 RETURNING announce",
		now.Add(while).Unix(), r.ID, now.Unix())
	return r, err
}

// Announced notes that the webhook took a request.
func (q Queries) Announced(ctx context.Context, id string) error {
	return q.exec(ctx, "UPDATE requests SET announce = 0 WHERE id = $1", id)
}

// Tally counts one person's decisions.
type Tally struct {
	Person                   string
	Approved, Refused, Wrong int64
	TookMS                   int64 // for all that they approved
}

// Tallies returns what each person has decided since a time.
func (q Queries) Tallies(ctx context.Context, since time.Time) ([]Tally, error) {
	return list(ctx, q, func(t *Tally) []any { return []any{&t.Person, &t.Approved, &t.Refused, &t.Wrong, &t.TookMS} },
		`SELECT person, COUNT(*) FILTER (WHERE outcome = $1), COUNT(*) FILTER (WHERE outcome = $2), COUNT(*) FILTER (WHERE outcome = $3),
		COALESCE(SUM(took_ms) FILTER (WHERE outcome = $1), 0) FROM decisions WHERE decided >= $4 AND outcome <> $5 GROUP BY person ORDER BY person`,
		team.Approved, team.Refused, team.Wrong, since.Unix(), team.Stopped)
}
