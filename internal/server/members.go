package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"countersign/internal/approval"
	"countersign/internal/server/store"
	"countersign/internal/team"
)

const (
	invitationLife = 72 * time.Hour
	maxExcluded    = 64 // passkeys: the most that browsers take
)

func (s *Server) link(secret string, roster approval.Roster) string {
	return team.Link{Client: team.Client{Server: s.URL(), Token: secret}, Team: roster.Team()}.String()
}

func (s *Server) issueInvitation(ctx context.Context, tx store.Tx, roster approval.Roster, c approval.Change) (string, error) {
	subject, err := json.Marshal(c)
	if err != nil {
		return "", err
	}
	secret, err := tx.Issue(ctx, store.Token{Kind: store.Invitation, Subject: string(subject)}, invitationLife)
	return s.link(secret, roster), err
}

// invite returns a link by which a key can be offered. The link itself makes nobody a signer.
func (s *Server) invite(c *call, in approval.Change) (out team.Issued, err error) {
	in.Person, in.Machine, in.Key = normalName(in.Person), normalName(in.Machine), approval.Key{}
	if !slices.Contains([]approval.Op{approval.AddPerson, approval.AddKey, approval.AddMachine}, in.Op) {
		return out, refuse(http.StatusBadRequest, "an invitation adds a person, a key or a machine")
	}
	err = s.write(c.ctx, func(tx store.Tx, roster approval.Roster) error {
		if err := cmp.Or(roster.SignableBy(in, c.who), roster.Invites(in)); err != nil {
			return forbidden(err)
		}
		out.Link, err = s.issueInvitation(c.ctx, tx, roster, in)
		return err
	})
	return out, err
}

func normalName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// invited returns the change that an invitation is for.
func invited(ctx context.Context, q store.Queries, roster approval.Roster, secret string) (c approval.Change, _ error) {
	token, err := q.Token(ctx, secret)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return c, err
	}
	if token.Kind == store.Verifier {
		return c, refuse(http.StatusForbidden, "this link is for `countersign verify` at the git host, and enrols nobody")
	}
	valid := token.Kind == store.Invitation && json.Unmarshal([]byte(token.Subject), &c) == nil
	if foundsAgain := c.Person == "" && roster.Len() > 0; !valid || foundsAgain {
		return c, refuse(http.StatusUnauthorized, "this link was used already, or has expired; ask for a new one")
	}
	return c, nil
}

func (s *Server) invitation(c *call, in team.Token) (out team.Invitation, _ error) {
	roster, err := s.roster(c.ctx, s.store.Queries)
	if err != nil {
		return out, err
	}
	if out.Change, err = invited(c.ctx, s.store.Queries, roster, in.Token); err != nil {
		return out, err
	}
	out.Team = roster.Team()
	for _, h := range slices.Backward(roster.Holdings) {
		if h.Key.Credential != nil && !h.Revoked && len(out.Passkeys) < maxExcluded {
			out.Passkeys = append(out.Passkeys, h.Key.Credential)
		}
	}
	return out, nil
}

// join spends an invitation on a key. That founds the team, or else waits for a member's signature.
func (s *Server) join(c *call, in team.Join) (out team.Joined, err error) {
	if _, err := s.invitation(c, team.Token{Token: in.Token}); err != nil { // so that a stranger holds up no write
		return out, err
	}
	var change approval.Change
	err = s.write(c.ctx, func(tx store.Tx, roster approval.Roster) error {
		if change, err = invited(c.ctx, tx.Queries, roster, in.Token); err != nil {
			return err
		}
		change.Key = in.Key
		if roster.Len() == 0 {
			change.Person = normalName(in.Name)
		}
		if in.Key.Site != "" && (in.Key.Site != s.url.Hostname() || change.Op == approval.AddMachine) {
			return refuse(http.StatusBadRequest, "a passkey is for a person, at %s", s.URL())
		}
		if err := roster.Admits(change); err != nil {
			return forbidden(err)
		}
		statement := approval.Joining(roster.Team(), change)
		sig, err := s.demand(statement, named(in.Signature, in.Key))
		if err != nil {
			return err
		}
		if err := in.Key.Verify(statement, sig); err != nil {
			return forbidden(err)
		}
		if roster.Len() == 0 {
			roster, err = extend(c.ctx, tx, roster, approval.Link{Change: change, Signature: sig})
		} else {
			err = tx.Propose(c.ctx, change, invitationLife)
		}
		if err != nil {
			return err
		}
		out.Team, out.Key = roster.Team(), in.Key.ID()
		token, life := store.Token{Kind: store.Session, Subject: out.Key}, sessionLife
		if change.Op == approval.AddMachine {
			token, life = store.Token{Kind: store.Machine, Subject: change.Machine + " " + out.Key}, 0
		}
		if out.Token, err = tx.Issue(c.ctx, token, life); err != nil {
			return err
		}
		return tx.Spend(c.ctx, in.Token)
	})
	if err == nil {
		s.config.Log.Info("key offered", "change", change.String(), "key", out.Key)
		if in.Key.Site != "" {
			http.SetCookie(c.w, s.cookie(out.Token))
			out.Token = ""
		}
	}
	return out, err
}

func (s *Server) links(c *call, _ none) ([]approval.Link, error) {
	return s.store.Links(c.ctx, c.from())
}

func extend(ctx context.Context, tx store.Tx, roster approval.Roster, link approval.Link) (approval.Roster, error) {
	roster, err := roster.Extend(link)
	if err != nil {
		return roster, forbidden(err)
	}
	return roster, tx.AddLink(ctx, roster.Len(), link)
}

func (s *Server) amend(c *call, in team.Amendment) (none, error) {
	err := s.write(c.ctx, func(tx store.Tx, roster approval.Roster) error {
		if err := cmp.Or(roster.SignableBy(in.Change, c.who), roster.Admits(in.Change)); err != nil {
			return forbidden(err)
		}
		sig, _, err := s.signed(c, roster, roster.Statement(in.Change), in.Signature)
		if err == nil {
			_, err = extend(c.ctx, tx, roster, approval.Link{Change: in.Change, Signature: sig})
		}
		return err
	})
	if err == nil {
		s.config.Log.Info("roster changed", "change", in.Change.String(), "by", c.who.Person)
	}
	return none{}, err
}

// proposals returns the keys that wait for this person's signature.
func (s *Server) proposals(c *call, _ none) ([]approval.Change, error) {
	all, err := s.store.Proposals(c.ctx)
	return slices.DeleteFunc(append(all, c.roster.Unvouched()...), func(p approval.Change) bool {
		return c.roster.SignableBy(p, c.who) != nil || c.roster.Admits(p) != nil
	}), err
}

func (s *Server) dismiss(c *call, in team.Amendment) (none, error) {
	if err := c.roster.SignableBy(in.Change, c.who); err != nil {
		return none{}, forbidden(err)
	}
	return none{}, s.store.Write(c.ctx, func(tx store.Tx) error { return tx.Withdraw(c.ctx, in.Change) })
}

// addVerifier returns a link that reads approvals and the roster. One of the same name stops working.
func (s *Server) addVerifier(c *call, in team.Named) (out team.Issued, err error) {
	token, err := c.verifier(in)
	if err != nil {
		return out, err
	}
	err = s.store.Write(c.ctx, func(tx store.Tx) error {
		if err := tx.Revoke(c.ctx, token); err != nil {
			return err
		}
		secret, err := tx.Issue(c.ctx, token, 0)
		out.Link = s.link(secret, c.roster)
		return err
	})
	return out, err
}

func (s *Server) revokeVerifier(c *call, in team.Named) (none, error) {
	token, err := c.verifier(in)
	if err != nil {
		return none{}, err
	}
	return none{}, s.store.Write(c.ctx, func(tx store.Tx) error {
		names, err := tx.Verifiers(c.ctx)
		if err == nil && !slices.Contains(names, token.Subject) {
			return refuse(http.StatusNotFound, "there is no verifier called %s", token.Subject)
		}
		return errors.Join(err, tx.Revoke(c.ctx, token))
	})
}

func (c *call) verifier(in team.Named) (store.Token, error) {
	token := store.Token{Kind: store.Verifier, Subject: normalName(in.Name)}
	if !c.who.Admin {
		return token, refuse(http.StatusForbidden, "only an administrator can add or revoke a verifier")
	}
	if err := approval.CheckName(token.Subject); err != nil {
		return token, refuse(http.StatusBadRequest, "%v", err)
	}
	return token, nil
}
