package gate

import (
	"errors"
	"strings"

	"countersign/internal/effect"
)

// errCommitFirst is the fault of a call that two people can't sign exactly.
var errCommitFirst = errors.New("two people sign for the exact commit that is pushed, and this call has yet to make it; commit in one call, then push in the next")

// unverifiable returns why the team's git host would reject this call's push, whoever signed for it.
func (h *Held) unverifiable() error {
	committed := false
	for _, e := range h.call.Scene.Label.Effects {
		committed = committed || e.Kind == effect.Commit
		if h.team != nil && committed && e.Ref != nil && len(h.Record.Updates) == 0 &&
			h.call.Scene.Boundary.Protected(strings.TrimPrefix(e.Ref.Name, "refs/heads/")) {
			return errCommitFirst
		}
	}
	return nil
}
