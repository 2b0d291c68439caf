package approval

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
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

// Link is a change with its signature, which also covers every link before it.
type Link struct {
	Change    Change    `json:"change"`
	Signature Signature `json:"signature"`
}

// Holding is a key on the roster. A machine's key gives the first signature of that machine's
// requests, and nothing else.
type Holding struct {
	ID      string
	Key     Key
	Person  string
	Machine string // empty for a person's own key
	Admin   bool
	AddedBy string
	// Sponsors brought the person in, directly or not. Until someone else vouches, any of them may be this person.
	Sponsors []string
	Revoked  bool
}

// behind returns everyone who may be holding h.
func (h Holding) behind() []string { return append(slices.Clip(h.Sponsors), h.Person) }

// apart reports whether no one person can be holding both.
func (h Holding) apart(other Holding) bool {
	return !slices.ContainsFunc(h.behind(), func(name string) bool { return name == other.Person || slices.Contains(other.Sponsors, name) })
}

// Roster is who may sign: what a chain of links adds up to. The zero Roster has no members, and
// none is ever changed once it is made.
type Roster struct {
	Holdings []Holding
	hashes   []string // of each link's message
}

// Pin names a roster. Only a roster that extends it is the same team's.
type Pin struct {
	Team   string `json:"team"`
	Length int    `json:"length,omitempty"`
	Head   string `json:"head,omitempty"`
}

// Team returns the team's ID, which is the hash of its first link, or "" if it has none.
func (r Roster) Team() string {
	if r.Len() == 0 {
		return ""
	}
	return r.hashes[0]
}

// Len returns the number of links.
func (r Roster) Len() int { return len(r.hashes) }

// Pin returns the pin of this roster.
func (r Roster) Pin() Pin {
	if r.Len() == 0 {
		return Pin{}
	}
	return Pin{r.Team(), r.Len(), r.hashes[r.Len()-1]}
}

// Extends checks that r is the pinned roster, or a later one.
func (r Roster) Extends(p Pin) error {
	switch {
	case p.Team == "" || r.Team() != p.Team:
		return errors.New("the roster is another team's")
	case r.Len() < p.Length || p.Length > 0 && r.hashes[p.Length-1] != p.Head:
		return errors.New("the roster lacks changes that it had before, so a revocation may have been undone")
	}
	return nil
}

func (c Change) in(s Statement) Statement {
	return s.with("change", string(c.Op)).with("person", c.Person).with("machine", c.Machine).with("admin", strconv.FormatBool(c.Admin)).
		with("key", c.Key.Public, c.Key.Site, base64.StdEncoding.EncodeToString(c.Key.Credential))
}

// Statement returns what is signed to make c the next link.
func (r Roster) Statement(c Change) Statement {
	return c.in(statement("roster", r.Team()).with("after", r.Pin().Head))
}

// Joining returns what the new key in c signs when it takes up an invitation. That founds a team
// if there is none yet, and otherwise only shows that whoever offers the key holds it.
func Joining(team string, c Change) Statement {
	if team == "" {
		return Roster{}.Statement(c)
	}
	return c.in(statement("join", team))
}

func (r Roster) find(match func(Holding) bool) (Holding, bool) {
	i := slices.IndexFunc(r.Holdings, func(h Holding) bool { return !h.Revoked && match(h) })
	if i < 0 {
		return Holding{}, false
	}
	return r.Holdings[i], true
}

// Key returns the person's own key that has this ID, unless it is revoked.
func (r Roster) Key(id string) (Holding, bool) {
	return r.find(func(h Holding) bool { return h.ID == id && h.Machine == "" })
}

// Person returns one of a member's own keys.
func (r Roster) Person(name string) (Holding, bool) {
	return r.find(func(h Holding) bool { return h.Person == name && h.Machine == "" })
}

// Machine returns a machine's key, unless it is revoked.
func (r Roster) Machine(name string) (Holding, bool) {
	return r.find(func(h Holding) bool { return h.Machine == name && name != "" })
}

// Signer returns the person's key that made sig, having checked it.
func (r Roster) Signer(s Statement, sig Signature) (Holding, error) {
	h, ok := r.Key(sig.Key)
	if !ok {
		return h, errors.New("the key is revoked, or is not a member's own")
	}
	return h, h.Key.Verify(s, sig)
}

// Extend returns the roster that follows from links, each of which is checked.
func (r Roster) Extend(links ...Link) (Roster, error) {
	if len(links) > 0 {
		r = Roster{slices.Clone(r.Holdings), slices.Clone(r.hashes)}
	}
	for _, link := range links {
		if err := r.apply(link); err != nil {
			return Roster{}, fmt.Errorf("change %d to the roster: %w", r.Len()+1, err)
		}
	}
	return r, nil
}

func (r *Roster) apply(link Link) error {
	c, s := link.Change, r.Statement(link.Change)
	var by Holding
	var err error
	switch {
	case r.Len() > 0:
		by, err = r.Signer(s, link.Signature)
	case c.Op == AddPerson && c.Admin:
		by, err = Holding{Person: c.Person, Admin: true}, c.Key.Verify(s, link.Signature)
	default:
		err = errors.New("a team starts with an administrator")
	}
	if err != nil {
		return err
	}
	if err := cmp.Or(r.SignableBy(c, by), r.Admits(c)); err != nil {
		return err
	}
	added := Holding{ID: c.Key.ID(), Key: c.Key, Person: c.Person, Machine: c.Machine, Admin: c.Admin, AddedBy: by.Person}
	switch c.Op {
	case AddPerson:
		if r.CanBeSeconded(by.Person) { // or else there is nobody who could vouch
			added.Sponsors = by.behind()
		}
		r.Holdings = append(r.Holdings, added)
	case AddKey, AddMachine:
		added.Admin, added.Sponsors = by.Admin && c.Op == AddKey, by.Sponsors
		r.Holdings = append(r.Holdings, added)
	default:
		for i, h := range r.Holdings {
			if r.Holdings[i].Revoked = h.Revoked || c.revokes(h); c.Op == Vouch && h.Person == c.Person {
				r.Holdings[i].Sponsors = nil
			}
		}
	}
	r.hashes = append(r.hashes, Hash(string(s.Message(link.Signature.At))))
	return nil
}

// Apart checks that two members can't be one person under two names.
func (r Roster) Apart(first, second string) error {
	a, _ := r.Person(first)
	b, _ := r.Person(second)
	switch {
	case first == second:
		return fmt.Errorf("%s can't be their own second person", first)
	case a.apart(b):
		return nil
	case b.Sponsors == nil:
		b = a
	}
	return fmt.Errorf("%s and %s count as one person until another member vouches for %s, on the team's page or with `countersign team confirm`", first, second, b.Person)
}

// CanBeSeconded reports whether the team has a second person for a member.
func (r Roster) CanBeSeconded(name string) bool {
	person, _ := r.Person(name)
	_, found := r.find(person.apart)
	return found
}

// Unvouched returns the changes that would vouch for each person who has sponsors.
func (r Roster) Unvouched() (changes []Change) {
	listed := map[string]bool{}
	for _, h := range r.Holdings {
		if h.Sponsors != nil && h.Machine == "" && !h.Revoked && !listed[h.Person] {
			listed[h.Person], changes = true, append(changes, Change{Op: Vouch, Person: h.Person, Key: h.Key})
		}
	}
	return changes
}

// SignableBy checks that c is for this person to make.
func (r Roster) SignableBy(c Change, by Holding) error {
	own := by.Person == c.Person
	switch c.Op {
	case Vouch:
		return r.Apart(by.Person, c.Person)
	case AddPerson, RevokePerson:
		if !by.Admin {
			return errors.New("only an administrator can add or revoke a person")
		}
	case AddKey, AddMachine:
		if !own {
			return errors.New("a key or a machine can be added only by the person whom it belongs to")
		}
	case RevokeKey, RevokeMachine:
		if !own && !by.Admin {
			return errors.New("only an administrator can revoke what belongs to someone else")
		}
	default:
		return fmt.Errorf("%.40q is not a change that this countersign knows; upgrade it", c.Op)
	}
	return nil
}

func (c Change) revokes(h Holding) bool {
	return h.Person == c.Person && (c.Op == RevokePerson || c.Op == RevokeMachine && h.Machine == c.Machine ||
		c.Op == RevokeKey && h.Key.Public == c.Key.Public)
}

// Admits checks that c makes sense as the next change, whoever signs it.
func (r Roster) Admits(c Change) error {
	if err := r.Invites(c); err != nil {
		return err
	}
	if c.Op == Vouch {
		if h, _ := r.Key(c.Key.ID()); h.Person != c.Person || h.Sponsors == nil {
			return errors.New("that is not the key of someone who waits to be vouched for")
		}
		return nil
	}
	if c.Op != AddPerson && c.Op != AddKey && c.Op != AddMachine {
		return r.admitsRevocation(c)
	}
	if _, err := c.Key.parse(); err != nil {
		return err
	}
	id := c.Key.ID()
	for _, h := range r.Holdings {
		switch {
		case h.ID != id:
		case h.Person != c.Person:
			return fmt.Errorf("that key is %s's, and a key belongs to one person", h.Person)
		case c.Op != AddMachine: // a machine may sign with its person's own key, but never the reverse
			return errors.New("that key has been on the roster already; use a new one")
		case h.Revoked:
			return errors.New("that key was revoked; use a new one")
		}
	}
	return nil
}

// Invites checks all of c but its key.
func (r Roster) Invites(c Change) error {
	if err := c.CheckNames(); err != nil {
		return err
	}
	_, member := r.Person(c.Person)
	switch machine := c.Op == AddMachine || c.Op == RevokeMachine; {
	case machine != (c.Machine != "") || c.Admin && c.Op != AddPerson:
		return errors.New("the change is malformed")
	case c.Op == AddPerson && member:
		return fmt.Errorf("%s is a member already, and can add a key of their own", c.Person)
	case c.Op != AddPerson && !member:
		return fmt.Errorf("%s is not a member", c.Person)
	case c.Op == AddMachine && slices.ContainsFunc(r.Holdings, func(h Holding) bool { return h.Machine == c.Machine }):
		return fmt.Errorf("the team has had a machine called %s; choose another name", c.Machine)
	}
	return nil
}

// CheckNames is CheckName for the person and the machine, if there is one.
func (c Change) CheckNames() error {
	return cmp.Or(CheckName(c.Person), CheckName(cmp.Or(c.Machine, c.Person)))
}

func (r Roster) admitsRevocation(c Change) error {
	if _, found := r.find(c.revokes); !found {
		return errors.New("there is nothing of that name to revoke")
	}
	kept := func(h Holding) bool { return h.Machine == "" && !c.revokes(h) }
	if _, left := r.find(func(h Holding) bool { return kept(h) && h.Admin }); !left {
		return errors.New("that would leave no administrator; invite another first")
	}
	if _, left := r.find(func(h Holding) bool { return kept(h) && h.Person == c.Person }); !left && c.Op == RevokeKey {
		return fmt.Errorf("that is %s's last key; revoke the person instead", c.Person)
	}
	return nil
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
