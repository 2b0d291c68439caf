package gate

import (
	"slices"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/shell"
)

// Promise says which calls a gate would hold, for a check to count it by. It holds nothing itself.
type Promise struct {
	Labeller *effect.Labeller // a live one, as the hook has
	Boundary *boundary.Boundary
	Tiers    map[string]string
}

// Holds reports whether one of these calls, made in this order, would be held.
func (p Promise) Holds(calls []effect.Call) bool {
	var memory Memory
	for _, call := range calls {
		j := Judge(p.Labeller.Label(call), p.Boundary, p.Tiers, memory)
		if j.Tier > Pass {
			return true
		}
		memory.Add(j.Learned)
	}
	return false
}

// HoldsAll reports whether every call of a family that has this effect would be held for it.
func (p Promise) HoldsAll(e effect.Effect) bool {
	switch b := p.Boundary; {
	case e.Kind == effect.Change:
		return tierFor(p.Tiers, "change") > Pass
	case e.Scope == effect.Infrastructure && e.Kind != effect.Irreversible && slices.Contains(b.Patterns(b.Declared.Infrastructure...), e.Target):
		return tierFor(p.Tiers, "infrastructure") > Pass
	}
	// The gate lets through what it doesn't know, so it can't be counted on to see what that hides.
	if e.Kind != effect.Send && e.Kind != effect.Irreversible && e.Kind != effect.ChangePolicy && e.Kind != effect.Unresolved {
		return false
	}
	name := reason(e, p.Boundary, false)
	if e.Kind == effect.Send && e.Scope == effect.Remote {
		name = "push"
	}
	// The caller may choose a host that is on the list, and that a stranger can read all the same.
	if e.Kind == effect.Send && !shell.Known(e.Target) && e.Scope == "" && p.Boundary.ListsStranger(e.Command != nil) {
		return false
	}
	return name != "" && tierFor(p.Tiers, name) > Pass
}
