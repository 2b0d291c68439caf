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
	if g.policy.Sandbox == nil {
		return
	}
	onFiles, onHosts := g.boxEffects()
	everything := slices.Concat(onFiles, onHosts)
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
		var more []effect.Effect
		if anything {
			a.Guarded, more = false, everything
		} else if has(a.effects, effect.Send) {
			more = onHosts
		}
		a.effects = append(only(a.effects, func(e effect.Effect) bool { return e.Kind == effect.Write || e.Kind == effect.Delete || isRead(e) }), more...)
	}
}

// boxEffects returns the most that code in the sandbox can do.
func (g *graph) boxEffects() (onFiles, onHosts []effect.Effect) {
	from := func(kind effect.Kind, target string, scope effect.Scope) effect.Effect {
		return effect.Effect{Kind: kind, Target: target, Scope: scope, Steered: true, Program: inSandbox}
	}
	for _, kind := range []effect.Kind{effect.ReadSecret, effect.ReadSource, effect.Write, effect.Delete} {
		onFiles = append(onFiles, from(kind, shell.Rest, ""))
	}
	for _, h := range g.policy.Sandbox.Hosts {
		if (boundary.Shared(h.Host) || boundary.TakesUploads(h.Host)) && !trusted(h.Host, g.Boundary) {
			onHosts = append(onHosts, from(effect.Send, h.Host, effect.Public))
		}
		onHosts = append(onHosts, from(effect.Send, h.Host, ""), from(effect.ReadUntrusted, h.Host, ""))
	}
	return onFiles, onHosts
}
