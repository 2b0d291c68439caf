package check

import (
	"slices"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/shell"
)

const inSandbox = "from inside the sandbox"

// confine cuts what sandboxed actions do down to what the sandbox lets out.
func (g *graph) confine() {
	box := g.policy.Sandbox
	if box == nil {
		return
	}
	var writers []Cause
	runners := map[policy.Rule]bool{}
	for _, c := range g.writtenThenRun(true) {
		if c.Power == WritesCode {
			writers = append(writers, c)
		} else {
			runners[c.Rule] = true
		}
	}
	for _, a := range g.actions {
		if !a.Confined {
			continue
		}
		anything := has(a.effects, effect.Unknown, effect.Unresolved) || slices.ContainsFunc(a.effects, runsChosen)
		if !anything && runners[a.Rule] {
			anything, a.writers = true, writers
		}
		sends := anything || has(a.effects, effect.Send)
		a.effects = slices.DeleteFunc(slices.Clone(a.effects), func(e effect.Effect) bool {
			return e.Kind != effect.Write && e.Kind != effect.Delete && !isRead(e)
		})
		add := func(kind effect.Kind, target string, scope effect.Scope) {
			a.effects = append(a.effects, effect.Effect{Kind: kind, Target: target, Scope: scope, Steered: true, Program: inSandbox})
		}
		if anything {
			a.Guarded = false
			for _, kind := range []effect.Kind{effect.ReadSecret, effect.ReadSource, effect.Write, effect.Delete} {
				add(kind, shell.Rest, "")
			}
		}
		for _, h := range box.Hosts {
			if sends && boundary.Shared(h.Host) && !trusted(h.Host, g.Boundary) {
				add(effect.Send, h.Host, effect.Public)
			}
			if sends {
				add(effect.Send, h.Host, "")
				add(effect.ReadUntrusted, h.Host, "")
			}
		}
	}
}
