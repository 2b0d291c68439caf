package evidence

import (
	"fmt"
	"slices"
	"strings"

	"countersign/internal/boundary"
)

// Carry brings into a new draft what must outlast the evidence for it: the user's choices, since
// transcripts expire, and branches that were protected when the git host could last be asked.
func Carry(draft, saved []boundary.Conclusion) []boundary.Conclusion {
	unanswered := slices.ContainsFunc(draft, func(c boundary.Conclusion) bool {
		return c.Topic == boundary.Protection && c.Status == boundary.Unverified
	})
	for _, old := range saved {
		i := slices.IndexFunc(draft, func(c boundary.Conclusion) bool { return c.Topic == old.Topic && c.Value == old.Value })
		chosen := old.Status == boundary.Trusted || old.Status == boundary.Dropped
		branch := unanswered && old.Status == boundary.Confirmed && (old.Topic == boundary.Protection || old.Topic == boundary.DefaultBranch)
		switch {
		case chosen && i >= 0:
			draft[i].Status = old.Status
		case branch && i >= 0 && draft[i].Status != boundary.Confirmed:
			draft[i] = old
		case (chosen || branch) && i < 0:
			// After the last of its topic: a draft has a conclusion on each.
			end := len(draft)
			for end > 0 && draft[end-1].Topic != old.Topic {
				end--
			}
			draft = slices.Insert(draft, end, old)
		}
	}
	return draft
}

// Trust opts in to a proposed host.
func Trust(draft []boundary.Conclusion, host string) error {
	for i, c := range draft {
		if c.Topic != boundary.TrustedHost || c.Value == "" || !strings.EqualFold(c.Value, host) {
			continue
		}
		if c.Status == boundary.Withheld {
			return fmt.Errorf("%s isn't proposed (%s); to trust it all the same, add it to boundary.hosts in the config", host, c.Derivation)
		}
		draft[i].Status = boundary.Trusted
		return nil
	}
	return fmt.Errorf("%q isn't among the proposed hosts; add it to boundary.hosts in the config", host)
}

// Drop takes a host, a path or a name out of effect, in this draft and in later ones.
func Drop(draft []boundary.Conclusion, value string) error {
	found := false
	for i, c := range draft {
		droppable := c.Topic == boundary.TrustedHost || c.Topic == boundary.Sensitive || c.Topic == boundary.Infrastructure || c.Topic == boundary.Production
		if droppable && c.Value != "" && c.Value == strings.TrimSuffix(value, "/") && c.Status != boundary.BuiltIn && c.Status != boundary.Withheld {
			draft[i].Status, found = boundary.Dropped, true
		}
	}
	if !found {
		return fmt.Errorf("%q is no host, path or target that the draft adds; give it as `countersign boundary` shows it", value)
	}
	return nil
}
