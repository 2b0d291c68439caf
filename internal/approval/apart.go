package approval

import (
	"fmt"
	"slices"
)

// behind returns everyone who may be holding h.
func (h Holding) behind() []string { return append(slices.Clip(h.Sponsors), h.Person) }

// apart reports whether no one person can be holding both.
func (h Holding) apart(other Holding) bool {
	return !slices.ContainsFunc(h.behind(), func(name string) bool { return name == other.Person || slices.Contains(other.Sponsors, name) })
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
	return anyLive(r.Holdings, person.apart)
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
