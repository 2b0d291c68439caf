package approval

import (
	"cmp"
	"encoding/base64"
	"strconv"
)

// Op is a kind of change to a team.
type Op string

// The changes, and who must sign each.
const (
	AddPerson     Op = "add-person"     // an administrator; the first, with their own new key
	AddKey        Op = "add-key"        // the person: nobody else can give them a key
	AddMachine    Op = "add-machine"    // the person whom it belongs to
	Vouch         Op = "vouch"          // a member who had no part in adding the person
	RevokePerson  Op = "revoke-person"  // an administrator
	RevokeKey     Op = "revoke-key"     // its person, or an administrator
	RevokeMachine Op = "revoke-machine" // its person, or an administrator
)

// Change is one change to a team.
type Change struct {
	Op      Op     `json:"op"`
	Person  string `json:"person"`
	Machine string `json:"machine,omitempty"`
	Admin   bool   `json:"admin,omitempty"`
	Key     Key    `json:"key,omitzero"`
}

func (c Change) in(s Statement) Statement {
	return s.with("change", string(c.Op)).with("person", c.Person).with("machine", c.Machine).with("admin", strconv.FormatBool(c.Admin)).
		with("key", c.Key.Public, c.Key.Site, base64.StdEncoding.EncodeToString(c.Key.Credential))
}

func (c Change) revokes(h Holding) bool {
	switch c.Op {
	case RevokePerson:
		return h.Person == c.Person
	case RevokeMachine:
		return h.Person == c.Person && h.Machine == c.Machine
	case RevokeKey:
		return h.Person == c.Person && h.Key.Public == c.Key.Public
	}
	return false
}

// CheckNames is CheckName for the person and the machine, if there is one.
func (c Change) CheckNames() error {
	return cmp.Or(CheckName(c.Person), CheckName(cmp.Or(c.Machine, c.Person)))
}

// String says what c does, for the person who is to sign it.
func (c Change) String() string {
	switch c.Op {
	case AddPerson:
		if c.Admin {
			return "Add " + c.Person + " as an administrator"
		}
		return "Add " + c.Person + " to the team"
	case AddKey:
		return "Add another key for " + c.Person
	case AddMachine:
		return "Add " + c.Person + "'s machine " + c.Machine
	case Vouch:
		return "Vouch for " + c.Person
	case RevokeKey:
		return "Revoke a key of " + c.Person + "'s"
	case RevokeMachine:
		return "Revoke " + c.Person + "'s machine " + c.Machine
	}
	return "Revoke " + c.Person + ", with their keys and machines"
}

// Revocation returns the change that revokes h.
func (h Holding) Revocation() Change {
	if h.Machine != "" {
		return Change{Op: RevokeMachine, Person: h.Person, Machine: h.Machine}
	}
	return Change{Op: RevokeKey, Person: h.Person, Key: h.Key}
}
