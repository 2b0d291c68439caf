package team

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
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
	if c.Machine != "" {
		file = MachineFile(dir)
	} else if key == nil {
		return c, errors.New("this link is for a person: add --key with your SSH key's file, or open the link in a browser to make a passkey")
	}
	if key == nil {
		made, err := NewKey()
		if err != nil {
			return c, err
		}
		key = &made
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
	seat.Token = "" // a person keeps none: their key is what signs them in
	if c.Machine != "" {
		seat.Token = joined.Token
	}
	if l.Team == "" {
		founded, err := approval.Roster{}.Extend(approval.Link{Change: c, Signature: sig})
		seat.Pin = founded.Pin()
		return seat, err
	}
	return seat, nil
}

// WayBack returns a link with no token, by which a key that is on the roster takes its seat.
func (s *Seat) WayBack() Link { return Link{Client{Server: s.Server, Proxy: s.Proxy}, s.Pin.Team} }

// Left is what leaving a team did.
type Left struct {
	Any     bool   // there was a seat, if only a damaged one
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
		if err := os.Remove(file.Path); err == nil {
			left.Any = true
		} else if !errors.Is(err, fs.ErrNotExist) {
			return left, err
		}
	}
	return left, nil
}
