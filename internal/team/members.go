package team

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/internal/approval"
)

// Invite returns a link by which a key can be offered for a change.
func (s *Session) Invite(ctx context.Context, c approval.Change) (Link, error) {
	return s.issue(ctx, "/api/invitations", c)
}

// AddVerifier returns a link for a git host.
func (s *Session) AddVerifier(ctx context.Context, name string) (Link, error) {
	return s.issue(ctx, "/api/verifiers", Named{name})
}

// issue takes only the token from the server: the team that a newcomer pins comes from here.
func (s *Session) issue(ctx context.Context, path string, body any) (Link, error) {
	issued, err := Call[Issued](ctx, s.Client, path, body)
	if err != nil {
		return Link{}, err
	}
	theirs, err := ParseLink(issued.Link)
	link := s.WayBack()
	link.Token = theirs.Token
	return link, err
}

// AddThisMachine invites, enrols and signs for the machine whose state folder is dir. It is named after host.
func (s *Session) AddThisMachine(ctx context.Context, dir, host string) (approval.Change, error) {
	if m, err := OpenMachine(dir); err != nil {
		return approval.Change{}, err
	} else if m != nil {
		if _, live := s.Roster.Machine(m.Machine); live {
			return approval.Change{}, fmt.Errorf("this machine is in the team already, as %s", m.Machine)
		}
	}
	host, _, _ = strings.Cut(strings.ToLower(host), ".")
	if approval.CheckName(host+"-1000") != nil { // with room for a number
		host = "machine"
	}
	c := approval.Change{Op: approval.AddMachine, Person: s.Person, Machine: host}
	for n := 2; s.Roster.HadMachine(c.Machine); n++ {
		c.Machine = fmt.Sprint(host, "-", n)
	}
	link, err := s.Invite(ctx, c)
	if err != nil {
		return c, err
	}
	offered, err := link.Enrol(ctx, dir, "", nil)
	if err != nil {
		return c, err
	}
	c.Key = offered.Key
	return c, s.Amend(ctx, c)
}

// Proposals returns the changes that wait for this person's signature, but for any with a name that isn't plain.
func (s *Session) Proposals(ctx context.Context) ([]approval.Change, error) {
	all, err := Call[[]approval.Change](ctx, s.Client, "/api/proposals", nil)
	return slices.DeleteFunc(all, func(c approval.Change) bool { return c.CheckNames() != nil }), err
}

// Amend signs a change to the roster.
func (s *Session) Amend(ctx context.Context, c approval.Change) error {
	if err := s.Refresh(ctx); err != nil {
		return err
	}
	sig, err := s.Key.Sign(s.Roster.Statement(c))
	if err != nil {
		return err
	}
	if _, err := Call[struct{}](ctx, s.Client, "/api/roster", Amendment{c, &sig}); err != nil {
		return err
	}
	return s.Refresh(ctx)
}

// Confirm signs for the waiting key with this fingerprint, if it was offered for just this change.
// From the server it takes only the key.
func (s *Session) Confirm(ctx context.Context, c approval.Change, fingerprint string) (approval.Change, error) {
	if _, member := s.Roster.Person(c.Person); member && c.Op == approval.AddPerson {
		c.Op = approval.Vouch
	}
	proposals, err := s.Proposals(ctx)
	if err != nil {
		return c, err
	}
	for _, p := range proposals {
		same := p.Op == c.Op && p.Person == c.Person && p.Machine == c.Machine && p.Admin == c.Admin
		if same && p.Key.ID() == fingerprint {
			return p, s.Amend(ctx, p)
		}
	}
	return c, errors.New("no such key waits for you; `countersign team confirm` lists those that do")
}

// RevokeVerifier makes a verifier's link stop working.
func (s *Session) RevokeVerifier(ctx context.Context, name string) error {
	_, err := Call[struct{}](ctx, s.Client, "/api/verifiers/revoke", Named{name})
	return err
}
