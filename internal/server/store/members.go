package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"math"
	"time"

	"countersign/internal/approval"
)

// Links returns the roster's links after the first from.
func (q Queries) Links(ctx context.Context, from int) ([]approval.Link, error) {
	return list(ctx, q, func(l *approval.Link) []any { return []any{asJSON{l}} }, "SELECT link FROM roster WHERE seq > $1 ORDER BY seq", from)
}

// AddLink stores the link numbered seq, and settles the proposal that it confirms.
func (t Tx) AddLink(ctx context.Context, seq int, link approval.Link) error {
	if err := t.exec(ctx, "INSERT INTO roster VALUES ($1, $2)", seq, asJSON{link}); err != nil {
		return err
	}
	return t.Withdraw(ctx, link.Change)
}

func proposalID(c approval.Change) string {
	text, _ := json.Marshal(c) // it holds only text
	return approval.Hash(string(text))
}

// Propose keeps a change until someone signs it, or for life.
func (t Tx) Propose(ctx context.Context, c approval.Change, life time.Duration) error {
	return t.exec(ctx, "INSERT INTO proposals VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET expires = $3", proposalID(c), asJSON{c}, time.Now().Add(life).Unix())
}

// Withdraw forgets a proposal, and any that have expired.
func (t Tx) Withdraw(ctx context.Context, c approval.Change) error {
	return t.exec(ctx, "DELETE FROM proposals WHERE id = $1 OR expires < $2", proposalID(c), time.Now().Unix())
}

// Proposals returns the changes that wait for a signature, oldest first.
func (q Queries) Proposals(ctx context.Context) ([]approval.Change, error) {
	return list(ctx, q, func(c *approval.Change) []any { return []any{asJSON{c}} },
		"SELECT change FROM proposals WHERE expires >= $1 ORDER BY expires, id", time.Now().Unix())
}

// Kind is what a token is for.
type Kind string

// The kinds of token, and the Subject of each.
const (
	Invitation Kind = "invitation" // a change, as JSON
	Session    Kind = "session"    // a key's ID
	Machine    Kind = "machine"    // its name, a space, and its key's ID
	Verifier   Kind = "verifier"   // its name
	Nonce      Kind = "nonce"      // nothing: it only marks a sign-in as used
)

// Token is what a secret stands for.
type Token struct {
	Kind    Kind
	Subject string
}

// Issue returns a new secret for a token. A life of 0 is for ever.
func (t Tx) Issue(ctx context.Context, token Token, life time.Duration) (string, error) {
	secret := rand.Text()
	return secret, t.Keep(ctx, secret, token, life)
}

// Keep stores the hash of a secret, and forgets the tokens that have expired.
func (t Tx) Keep(ctx context.Context, secret string, token Token, life time.Duration) error {
	now, expires := time.Now(), int64(math.MaxInt64)
	if life > 0 {
		expires = now.Add(life).Unix()
	}
	if err := t.exec(ctx, "DELETE FROM tokens WHERE expires < $1", now.Unix()); err != nil {
		return err
	}
	return t.exec(ctx, "INSERT INTO tokens VALUES ($1, $2, $3, $4)", approval.Hash(secret), string(token.Kind), token.Subject, expires)
}

// Token returns what a secret stands for.
func (q Queries) Token(ctx context.Context, secret string) (Token, error) {
	return one(list(ctx, q, func(t *Token) []any { return []any{&t.Kind, &t.Subject} },
		"SELECT kind, subject FROM tokens WHERE hash = $1 AND expires >= $2", approval.Hash(secret), time.Now().Unix()))
}

// Spend forgets a secret.
func (t Tx) Spend(ctx context.Context, secret string) error {
	return t.exec(ctx, "DELETE FROM tokens WHERE hash = $1", approval.Hash(secret))
}

// Revoke forgets every secret that stands for a token.
func (t Tx) Revoke(ctx context.Context, token Token) error {
	return t.exec(ctx, "DELETE FROM tokens WHERE kind = $1 AND subject = $2", string(token.Kind), token.Subject)
}

// Verifiers returns their names.
func (q Queries) Verifiers(ctx context.Context) ([]string, error) {
	return list(ctx, q, func(s *string) []any { return []any{s} }, "SELECT subject FROM tokens WHERE kind = $1 ORDER BY subject", string(Verifier))
}
