package team

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"

	"countersign/internal/approval"
	"countersign/internal/ledger"
)

// Seat is what a machine, or a person with an SSH key, keeps of their team.
type Seat struct {
	Client
	Pin     approval.Pin `json:"pin"`
	Person  string       `json:"person"`
	Machine string       `json:"machine,omitempty"`
	Key     KeyFile      `json:"key"`
	Done    []string     `json:"done,omitempty"` // the latest stops that the machine has acted on
}

// SeatFile holds a Seat, or nil if the team hasn't been joined.
type SeatFile = ledger.State[*Seat]

// MachineFile is the machine's seat, in the state folder dir. It holds a token and may hold a key, and
// its name makes it a credential store to the gate.
func MachineFile(dir string) SeatFile {
	return SeatFile{Path: filepath.Join(dir, "team", "machine.key")}
}

// PersonFile is the person's seat, in the state folder dir.
func PersonFile(dir string) SeatFile {
	return SeatFile{Path: filepath.Join(dir, "team", "person.json")}
}

// Session is a seat in use, with the roster as last checked.
type Session struct {
	Seat
	Roster approval.Roster
	file   SeatFile
}

// Open returns the seat in a file, or nil if there is none. It calls nobody.
func Open(file SeatFile) (*Session, error) {
	seat, err := file.Load()
	if err != nil {
		return nil, fmt.Errorf("can't tell which team was joined: %s is unreadable or damaged; run `countersign team leave`, and join again", file.Path)
	}
	if seat == nil {
		return nil, nil
	}
	return &Session{Seat: *seat, file: file}, nil
}

// Refresh brings the roster up to date, and pins it, so that no later one can lack a revocation.
func (s *Session) Refresh(ctx context.Context) (err error) {
	if s.Roster, err = s.Client.Roster(ctx, s.Roster, s.Pin); err != nil || s.Roster.Pin() == s.Pin {
		return err
	}
	s.Pin = s.Roster.Pin()
	return s.update(func(stored *Seat) {
		if stored.Pin.Length < s.Pin.Length {
			stored.Pin = s.Pin
		}
	})
}

func (s *Session) update(change func(*Seat)) error {
	err := s.file.Update(func(stored **Seat) error {
		if *stored == nil || (*stored).Pin.Team != s.Pin.Team {
			return errors.New("the team was left")
		}
		change(*stored)
		return nil
	})
	if err != nil {
		return localFault{err}
	}
	return nil
}

// localFault is an error that waiting for the server won't mend.
type localFault struct{ error }

// SignIn gives a person's session its token and its roster.
func (s *Session) SignIn(ctx context.Context) error {
	token, err := s.signIn(ctx)
	if err != nil {
		return err
	}
	s.Token = token
	return s.Refresh(ctx)
}

func (s *Seat) signIn(ctx context.Context) (token string, _ error) {
	nonce := rand.Text()
	sig, err := s.Key.Sign(approval.SignIn(s.Pin.Team, s.Server, nonce))
	if err != nil {
		return "", err
	}
	session, err := Call[Token](ctx, s.Client, "/auth/sign-in", SignIn{nonce, &sig})
	return session.Token, err
}
