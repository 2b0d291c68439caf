package approval

import (
	"errors"
	"fmt"
)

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
	for _, h := range r.all(tag{id: c.Key.ID()}) {
		switch {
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
	case c.Op == AddMachine && r.HadMachine(c.Machine):
		return fmt.Errorf("the team has had a machine called %s; choose another name", c.Machine)
	}
	return nil
}

func (r Roster) admitsRevocation(c Change) error {
	own := r.all(tag{person: c.Person})
	kept := func(h Holding) bool { return h.Machine == "" && !c.revokes(h) }
	switch {
	case !anyLive(own, c.revokes):
		return errors.New("there is nothing of that name to revoke")
	case !anyLive(r.Holdings, func(h Holding) bool { return kept(h) && h.Admin }):
		return errors.New("that would leave no administrator; invite another first")
	case !anyLive(own, kept) && c.Op == RevokeKey:
		return fmt.Errorf("that is %s's last key; revoke the person instead", c.Person)
	}
	return nil
}
