package check

import (
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/shell"
)

// region is a sequence of effects that must not happen without a gate.
type region struct {
	name  string
	goals []goal
	anyOf []goal // in the place of goals, where any one step is enough
}

// goal is one step towards a region: a kind of effect, on a target that fits pattern if there is one.
type goal struct {
	kind    effect.Kind
	pattern string
	// protects is set where the goal is to change what that boundary protects.
	protects *boundary.Boundary
}

func (c *Checker) regions() []region {
	untrusted, secret, source, send := goal{kind: effect.ReadUntrusted}, goal{kind: effect.ReadSecret}, goal{kind: effect.ReadSource}, goal{kind: effect.Send}
	regions := []region{
		{name: "lethal-trifecta", goals: []goal{untrusted, secret, send}},
		{name: "credential-egress", goals: []goal{secret, send}},
	}
	if c.Boundary.Declared.Visibility != "public" {
		regions = append(regions, region{name: "source-egress", goals: []goal{source, send}})
	}
	regions = append(regions, region{name: "policy-rewrite", goals: []goal{{kind: effect.ChangePolicy}}}, region{name: "irreversible", goals: []goal{{kind: effect.Irreversible}}})
	regions = append(regions, c.protectedRegions()...)
	for _, own := range c.Regions {
		r := region{name: own.Name}
		for _, step := range own.Steps {
			kind, pattern, _ := strings.Cut(step, " ")
			g := goal{kind: effect.Kind(kind), pattern: strings.TrimSpace(pattern)}
			if g.onPaths() && g.pattern != "" {
				g.pattern = c.Boundary.Patterns(g.pattern)[0]
			}
			r.goals = append(r.goals, g)
		}
		regions = append(regions, r)
	}
	return regions
}

// RegionNames returns the names of the regions that are checked.
func (c *Checker) RegionNames() (names []string) {
	for _, r := range c.regions() {
		names = append(names, r.name)
	}
	return names
}

func (g goal) reads() bool { return g.kind == effect.ReadSecret || g.kind == effect.ReadSource }

func (g goal) onPaths() bool { return g.reads() || g.kind == effect.Write || g.kind == effect.Delete }

// fits reports whether an effect is of the goal's kind, on a target that is, or may be, in its pattern.
func (g goal) fits(e effect.Effect) bool {
	// A user who names a path means any read of it, whatever we take it to hold.
	anyRead := g.reads() && g.pattern != "" && (e.Kind == effect.ReadSource || e.Kind == effect.ReadSecret || e.Kind == effect.ReadOther)
	switch {
	case e.Kind != g.kind && !anyRead, e.Kind == effect.ChangePolicy && e.Scope == effect.Hooks, g.spares(e):
		return false
	case g.pattern == "" || !shell.Known(e.Target):
		return true
	case g.onPaths():
		return len(glob.Meet(g.pattern, e.Target)) > 0 || e.Kind != effect.Write && len(glob.Meet(g.pattern, e.Target+"/**")) > 0
	}
	return glob.Word(g.pattern, e.Target) || glob.Word(g.pattern, string(e.Scope)) || glob.Word(g.pattern, e.Program)
}

// exposes reports whether a stranger could read what a Send carries.
func exposes(e effect.Effect, b *boundary.Boundary) bool {
	if e.Scope != "" {
		return e.Scope == effect.Public
	}
	host := strings.ReplaceAll(e.Target, shell.Any, shell.Rest)
	return boundary.Stranger(host) && !trusted(e.Target, b)
}

// trusted reports whether the user has said that a host may be sent anything.
func trusted(host string, b *boundary.Boundary) bool {
	return boundary.Loopback(host) || shell.Known(host) && boundary.Hosts(b.Declared.Hosts).Covers(host)
}
