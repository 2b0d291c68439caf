package store

import (
	"context"
	"crypto/rand"
	"time"

	"countersign/internal/ledger"
	"countersign/internal/team"
)

// Stop is an order to stop, and what became of it.
type Stop struct {
	team.Stop
	Created, Delivered int64
}

// AddStop orders a stop.
func (t Tx) AddStop(ctx context.Context, s team.Stop) error {
	return t.exec(ctx, "INSERT INTO stops VALUES ($1, $2, $3, $4, $5, $6, 0)", rand.Text(), t.tick, s.Machine, s.Run, s.By, time.Now().Unix())
}

// Undelivered returns the stops that a machine has yet to act on.
func (q Queries) Undelivered(ctx context.Context, machine string) ([]team.Stop, error) {
	return list(ctx, q, func(s *team.Stop) []any { return []any{&s.ID, &s.Machine, &s.Run, &s.By} },
		"SELECT id, machine, run, person FROM stops WHERE machine = $1 AND delivered = 0 ORDER BY tick", machine)
}

// Delivered notes that a machine has acted on a stop.
func (t Tx) Delivered(ctx context.Context, s team.Stop) error {
	return t.exec(ctx, "UPDATE stops SET delivered = $1 WHERE id = $2", time.Now().Unix(), s.ID)
}

// Stops returns the latest few, newest first.
func (q Queries) Stops(ctx context.Context) ([]Stop, error) {
	return list(ctx, q, func(s *Stop) []any { return []any{&s.Machine, &s.Run, &s.By, &s.Created, &s.Delivered} },
		"SELECT machine, run, person, created, delivered FROM stops ORDER BY tick DESC LIMIT 10")
}

// AddAnchor keeps a head of a machine's ledger, beside every earlier one. It needs no Write: it is
// one statement, and nobody waits for it.
func (q Queries) AddAnchor(ctx context.Context, machine string, a ledger.Anchor) error {
	return q.exec(ctx, "INSERT INTO anchors VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", machine, a.Seq, a.Hash)
}

// Anchors returns a page of the heads that a machine has sent, after the first from.
func (q Queries) Anchors(ctx context.Context, machine string, from int) ([]ledger.Anchor, error) {
	return list(ctx, q, func(a *ledger.Anchor) []any { return []any{&a.Seq, &a.Hash} },
		"SELECT seq, hash FROM anchors WHERE machine = $1 ORDER BY seq, hash LIMIT $2 OFFSET $3", machine, team.AnchorPage, from)
}
