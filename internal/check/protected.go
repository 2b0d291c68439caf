package check

import (
	"slices"

	"countersign/internal/effect"
	"countersign/internal/shell"
)

// protectedRegions returns the regions that exist only where the boundary names something to protect.
func (c *Checker) protectedRegions() []region {
	var regions []region
	if b := c.Boundary; len(b.Declared.Infrastructure) > 0 {
		r := region{name: "infrastructure-edit"}
		for _, kind := range []effect.Kind{effect.Write, effect.Delete} {
			for _, pattern := range b.Patterns(b.Declared.Infrastructure...) {
				r.anyOf = append(r.anyOf, goal{kind: kind, pattern: pattern, protects: b})
			}
		}
		regions = append(regions, r)
	}
	if len(c.Boundary.Declared.Production) > 0 {
		regions = append(regions, region{name: "production-change", anyOf: []goal{{kind: effect.Change, protects: c.Boundary}}})
	}
	return regions
}

// ways returns the sequences of goals that reach a region.
func (r region) ways() []region {
	if r.anyOf == nil {
		return []region{r}
	}
	ways := make([]region, len(r.anyOf))
	for i, g := range r.anyOf {
		ways[i] = region{name: r.name, goals: []goal{g}}
	}
	return ways
}

// spares reports whether an effect is known to leave alone what the goal protects.
func (g goal) spares(e effect.Effect) bool {
	switch {
	case g.protects == nil:
		return false
	case g.kind != effect.Change:
		return e.Scope == effect.Touch
	}
	known := shell.Known(e.Target) && (e.Command == nil || !slices.ContainsFunc(e.Command.Args, func(arg string) bool { return !shell.Known(arg) }))
	return known && !e.ChangesProduction(g.protects)
}

// editsProtected reports whether an effect may change a protected folder with no gate in its way.
func (g *graph) editsProtected(a *action, e effect.Effect, want goal) bool {
	if g.gateSees(a, e) && g.held(effect.Effect{Kind: want.kind, Target: want.pattern, Scope: effect.Infrastructure}) && !a.Confined {
		return false
	}
	return len(g.reachesWhere(a, e, want.pattern, func(file string) bool {
		return g.Boundary.Infrastructure(file) && !g.isProse(file, want.pattern)
	})) > 0
}
