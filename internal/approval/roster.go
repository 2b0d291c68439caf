package approval

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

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

// Roster is who may sign: what a chain of links adds up to. The zero Roster has no members, and
// none is ever changed once it is made.
type Roster struct {
	Holdings []Holding
	hashes   []string      // of each link's message and signer
	index    map[tag][]int // into Holdings
}

// tag is one way to look holdings up. Only one of its fields is set.
type tag struct {
	id, person, machine string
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

func anyLive(holdings []Holding, match func(Holding) bool) bool {
	return slices.ContainsFunc(holdings, func(h Holding) bool { return !h.Revoked && match(h) })
}

// all returns the holdings that have a tag, revoked or not.
func (r Roster) all(t tag) (found []Holding) {
	for _, i := range r.index[t] {
		found = append(found, r.Holdings[i])
	}
	return found
}

// live returns the first holding with a tag that isn't revoked, and is a machine's only if the tag is.
func (r Roster) live(t tag) (Holding, bool) {
	for _, i := range r.index[t] {
		if h := r.Holdings[i]; !h.Revoked && h.Machine == t.machine {
			return h, true
		}
	}
	return Holding{}, false
}

// Key returns the person's own key that has this ID, unless it is revoked.
func (r Roster) Key(id string) (Holding, bool) { return r.live(tag{id: id}) }

// Person returns one of a member's own keys.
func (r Roster) Person(name string) (Holding, bool) { return r.live(tag{person: name}) }

// Machine returns a machine's key, unless it is revoked.
func (r Roster) Machine(name string) (Holding, bool) { return r.live(tag{machine: name}) }

// HadMachine reports whether a machine has ever had this name.
func (r Roster) HadMachine(name string) bool { return len(r.index[tag{machine: name}]) > 0 }

// Signer returns the person's key that made sig, having checked it.
func (r Roster) Signer(s Statement, sig Signature) (Holding, error) {
	h, ok := r.Key(sig.Key)
	if !ok {
		return h, errors.New("the key is revoked, or is not a member's own")
	}
	return h, h.Key.Verify(s, sig)
}

// Extend returns the roster that follows from links, each of which is checked.
func (r Roster) Extend(links ...Link) (Roster, error) { return r.extend(links, 0) }

// Follow is Extend to a roster that extends a pin. The signatures up to the pin were checked when it
// was taken, and its hash covers all that they vouched for, so they aren't checked again.
func (r Roster) Follow(p Pin, links ...Link) (Roster, error) {
	next, err := r.extend(links, p.Length)
	if err := cmp.Or(err, next.Extends(p)); err != nil {
		return r, err
	}
	return next, nil
}

func (r Roster) extend(links []Link, pinned int) (Roster, error) {
	if len(links) == 0 {
		return r, nil
	}
	index := map[tag][]int{}
	maps.Copy(index, r.index)
	r = Roster{slices.Clone(r.Holdings), slices.Clone(r.hashes), index}
	for _, link := range links {
		if err := r.apply(link, r.Len() < pinned); err != nil {
			return Roster{}, fmt.Errorf("change %d to the roster: %w", r.Len()+1, err)
		}
	}
	return r, nil
}

func (r *Roster) add(h Holding) {
	for _, t := range []tag{{id: h.ID}, {person: h.Person}, {machine: h.Machine}} {
		if t != (tag{}) {
			r.index[t] = append(slices.Clip(r.index[t]), len(r.Holdings)) // an earlier roster shares the list
		}
	}
	r.Holdings = append(r.Holdings, h)
}

func (r *Roster) apply(link Link, pinned bool) error {
	c, s := link.Change, r.Statement(link.Change)
	var by Holding
	var err error
	switch {
	case r.Len() > 0 && pinned:
		by, _ = r.Key(link.Signature.Key)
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
		r.add(added)
	case AddKey, AddMachine:
		added.Admin, added.Sponsors = by.Admin && c.Op == AddKey, by.Sponsors
		r.add(added)
	default:
		for _, i := range r.index[tag{person: c.Person}] {
			h := &r.Holdings[i]
			h.Revoked = h.Revoked || c.revokes(*h)
			if c.Op == Vouch {
				h.Sponsors = nil
			}
		}
	}
	r.hashes = append(r.hashes, Hash(string(s.with("by", link.Signature.Key).Message(link.Signature.At))))
	return nil
}
