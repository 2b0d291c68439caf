package server

import (
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"countersign/internal/approval"
	"countersign/internal/safe"
	"countersign/internal/server/store"
	"countersign/internal/team"
)

const sessionLife = 12 * time.Hour

const unknownKey = "this key is revoked, or is not confirmed yet"

// admit finds out who is calling. A token counts only while its key is on the roster.
func (s *Server) admit(c *call, kinds []store.Kind) error {
	stranger := refuse(http.StatusUnauthorized, "sign in, or send a token")
	if c.secret == "" {
		return stranger
	}
	token, err := s.store.Token(c.ctx, c.secret)
	if errors.Is(err, store.ErrNotFound) {
		stranger.Message = "the token is unknown, expired or revoked"
		return stranger
	} else if err != nil {
		return err
	}
	if c.roster, err = s.roster(c.ctx, s.store.Queries); err != nil {
		return err
	}
	var who approval.Holding
	known := token.Kind == store.Verifier
	switch token.Kind {
	case store.Session:
		who, known = c.roster.Key(token.Subject)
		stranger.Message = unknownKey
	case store.Machine:
		name, key, _ := strings.Cut(token.Subject, " ")
		who, known = c.roster.Machine(name)
		known = known && who.ID == key
		stranger.Message = "this machine is revoked, or its person has yet to confirm it on the team's page"
	}
	if !known {
		return stranger
	}
	c.kind, c.who = token.Kind, who
	s.throttle.admitted(c.secret)
	if !slices.Contains(kinds, c.kind) {
		return refuse(http.StatusForbidden, "a %s's token can't do that", c.kind)
	}
	if safe.Line(c.URL.Path) != c.URL.Path { // no name of ours has such bytes, and PostgreSQL takes some as an error
		return store.ErrNotFound
	}
	return nil
}

func (s *Server) secret(r *http.Request) string {
	if secret, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return secret
	}
	if cookie, err := r.Cookie(s.cookie("").Name); err == nil {
		return cookie.Value
	}
	return ""
}

// cookie is Lax, so that a link from a chat opens signed in. No GET changes anything.
func (s *Server) cookie(secret string) *http.Cookie {
	c := &http.Cookie{Name: "countersign", Value: secret, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, MaxAge: int(sessionLife.Seconds())}
	if s.url.Scheme == "https" {
		c.Name, c.Secure = "__Host-"+c.Name, true
	}
	if secret == "" {
		c.MaxAge = -1
	}
	return c
}

func (s *Server) signIn(c *call, in team.SignIn) (out team.Token, _ error) {
	roster, err := s.roster(c.ctx, s.store.Queries)
	if err != nil {
		return out, err
	}
	statement := approval.SignIn(roster.Team(), s.URL(), in.Nonce)
	sig, by, err := s.signed(c, roster, statement, in.Signature)
	if team.Status(err) == http.StatusForbidden {
		if _, known := roster.Key(sig.Key); !known {
			err = errors.New(unknownKey)
		}
		return out, refuse(http.StatusUnauthorized, "%v", err)
	} else if err != nil {
		return out, err
	}
	err = s.store.Write(c.ctx, func(tx store.Tx) error {
		used := string(statement.Message(sig.At))
		if _, err := tx.Token(c.ctx, used); err == nil {
			return refuse(http.StatusUnauthorized, "that sign-in was used already")
		}
		if err := tx.Keep(c.ctx, used, store.Token{Kind: store.Nonce}, 3*approval.Skew); err != nil {
			return err
		}
		out.Token, err = tx.Issue(c.ctx, store.Token{Kind: store.Session, Subject: by.ID}, sessionLife)
		return err
	})
	c.who = by // for the log
	if err == nil && sig.Passkey != nil {
		http.SetCookie(c.w, s.cookie(out.Token))
		out.Token = ""
	}
	return out, err
}

func (s *Server) signOut(c *call, _ none) (none, error) {
	http.SetCookie(c.w, s.cookie(""))
	token, err := s.store.Token(c.ctx, c.secret)
	if err == nil && token.Kind == store.Session {
		err = s.store.Write(c.ctx, func(tx store.Tx) error { return tx.Spend(c.ctx, c.secret) })
	} else if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return none{}, err
}

// signed returns a fresh signature of a statement by a member, and whose it is. Within a session,
// it must be that of the session's person.
func (s *Server) signed(c *call, roster approval.Roster, statement approval.Statement, offered *approval.Signature) (approval.Signature, approval.Holding, error) {
	for _, h := range roster.Holdings {
		if !h.Revoked {
			named(offered, h.Key)
		}
	}
	sig, err := s.demand(statement, offered)
	if err != nil {
		return sig, approval.Holding{}, err
	}
	by, err := roster.Signer(statement, sig)
	switch {
	case err != nil:
		return sig, by, forbidden(err)
	case c.kind != "" && by.Person != c.who.Person:
		return sig, by, refuse(http.StatusForbidden, "that key is not %s's, who is signed in", c.who.Person)
	}
	return sig, by, nil
}

// demand returns a fresh signature. If there is none, it tells a browser what to sign.
func (s *Server) demand(statement approval.Statement, sig *approval.Signature) (approval.Signature, error) {
	if sig == nil {
		problem := refuse(http.StatusPreconditionRequired, "this needs a signature")
		problem.At = time.Now().Unix()
		problem.Challenge = approval.Challenge(statement.Message(problem.At))
		return approval.Signature{}, problem
	}
	if time.Since(time.Unix(sig.At, 0)).Abs() > approval.Skew {
		return *sig, refuse(http.StatusForbidden, "the signature is stale, or the signer's clock is wrong; sign again")
	}
	if sig.Passkey != nil && sig.Passkey.Origin() != s.URL() { // such as a dev server on another port of localhost
		return *sig, refuse(http.StatusForbidden, "the passkey was used on another page than %s", s.URL())
	}
	return *sig, nil
}

// named gives sig the ID of key if that made it. A browser knows a passkey only by its credential.
func named(sig *approval.Signature, key approval.Key) *approval.Signature {
	if sig != nil && key.Site != "" && sig.Key == base64.StdEncoding.EncodeToString(key.Credential) {
		sig.Key = key.ID()
	}
	return sig
}
