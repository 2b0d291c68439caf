package team

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"countersign/internal/approval"
)

// Enrol takes up a link, and keeps the seat in the state folder dir. Without a key, a machine makes its
// own. A founder is given the name founder. It returns the change that someone has yet to sign for,
// unless the link founded the team or has no token.
func (l Link) Enrol(ctx context.Context, dir, founder string, key *KeyFile) (c approval.Change, err error) {
	if l.Token != "" {
		invitation, err := l.Invitation(ctx)
		if err != nil {
			return c, err
		}
		c = invitation.Change
		c.Person = cmp.Or(c.Person, strings.ToLower(founder))
		if err := c.CheckNames(); err != nil {
			return c, err
		}
	}
	file := PersonFile(dir)
	switch {
	case c.Machine != "" && key == nil:
		made, err := NewKey()
		if err != nil {
			return c, err
		}
		file, key = MachineFile(dir), &made
	case c.Machine != "":
		file = MachineFile(dir)
	case key == nil:
		return c, errors.New("this link is for a person: add --key with your SSH key's file, or open the link in a browser to make a passkey")
	}
	c.Key = key.Key
	err = file.Update(func(seat **Seat) error {
		if *seat != nil && (*seat).Pin.Team != l.Team {
			return errors.New("another team was joined here; run `countersign team leave` first")
		}
		joined, err := l.seat(ctx, c, *key)
		if err != nil {
			return err
		}
		if *seat != nil {
			joined.Pin = (*seat).Pin
		}
		*seat, c.Person = joined, joined.Person
		return nil
	})
	return c, err
}

func (l Link) seat(ctx context.Context, c approval.Change, key KeyFile) (_ *Seat, err error) {
	if l.Token != "" {
		return l.Join(ctx, c, key)
	}
	seat := &Seat{Client: l.Client, Pin: approval.Pin{Team: l.Team}, Key: key}
	if l.Token, err = seat.signIn(ctx); err != nil {
		return nil, err
	}
	roster, err := l.Roster(ctx, approval.Roster{}, seat.Pin)
	own, _ := roster.Key(key.Key.ID())
	seat.Person, seat.Pin = own.Person, roster.Pin()
	return seat, err
}

// Invitation returns what a link is for.
func (l Link) Invitation(ctx context.Context) (Invitation, error) {
	invitation, err := Call[Invitation](ctx, l.Client, "/auth/invitation", Token{l.Token})
	if err == nil && invitation.Team != l.Team {
		err = errors.New("the link is for another team than the server's; copy all of it, or ask for a new one")
	}
	return invitation, err
}

// Join offers a key for what the link invites. The seat works once someone has confirmed the key.
func (l Link) Join(ctx context.Context, c approval.Change, key KeyFile) (*Seat, error) {
	c.Key = key.Key
	sig, err := key.Sign(approval.Joining(l.Team, c))
	if err != nil {
		return nil, err
	}
	joined, err := Call[Joined](ctx, l.Client, "/auth/join", Join{Token: l.Token, Name: c.Person, Key: c.Key, Signature: &sig})
	if err != nil {
		return nil, err
	}
	seat := &Seat{Client: l.Client, Pin: approval.Pin{Team: l.Team}, Person: c.Person, Machine: c.Machine, Key: key}
	if seat.Token = ""; c.Machine != "" { // a person keeps no token: their key is what signs them in
		seat.Token = joined.Token
	}
	if l.Team == "" {
		founded, err := approval.Roster{}.Extend(approval.Link{Change: c, Signature: sig})
		seat.Pin = founded.Pin()
		return seat, err
	}
	return seat, nil
}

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

// WayBack returns a link with no token, by which a key that is on the roster takes its seat.
func (s *Seat) WayBack() Link { return Link{Client{Server: s.Server, Proxy: s.Proxy}, s.Pin.Team} }

// AddThisMachine invites, enrols and signs for the machine whose state folder is dir. It is named after host.
func (s *Session) AddThisMachine(ctx context.Context, dir, host string) (approval.Change, error) {
	if m, err := OpenMachine(dir); err != nil {
		return approval.Change{}, err
	} else if m != nil {
		if _, live := s.Roster.Machine(m.Machine); live {
			return approval.Change{}, fmt.Errorf("this machine is in the team already, as %s", m.Machine)
		}
	}
	if host, _, _ = strings.Cut(strings.ToLower(host), "."); approval.CheckName(host+"-1000") != nil {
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

// Left is what leaving a team did.
type Left struct {
	Machine string // empty if none had joined
	Revoked bool
	Person  *Seat // nil if nobody had joined with a key
}

// Leave forgets the seats in the state folder dir, even damaged ones. If the machine's person is here
// too, and the server answers, it revokes the machine first.
func Leave(ctx context.Context, dir string) (left Left, _ error) {
	machine, _ := Open(MachineFile(dir))
	person, _ := Open(PersonFile(dir))
	if person != nil {
		left.Person = &person.Seat
	}
	if machine != nil {
		left.Machine = machine.Machine
		left.Revoked = person != nil && person.SignIn(ctx) == nil &&
			person.Amend(ctx, approval.Change{Op: approval.RevokeMachine, Person: machine.Person, Machine: machine.Machine}) == nil
	}
	for _, file := range []SeatFile{MachineFile(dir), PersonFile(dir)} {
		if err := os.Remove(file.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return left, err
		}
	}
	return left, nil
}
