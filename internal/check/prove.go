package check

import (
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/shell"
)

// causes returns all that might lead into a region. None is a proof.
//
// An action can be repeated and nothing takes one away, so a region is in reach exactly when each of
// its goals is. What does depend on order, a write and then a run, is already among the escapes.
func (g *graph) causes(r region) []Cause {
	var direct []Cause
	for _, way := range r.ways() {
		var last []Cause
		for i, want := range way.goals {
			if last = g.reaching(stage{want, i == len(way.goals)-1, i > 0 && way.goals[i-1].kind == effect.ReadSource}); len(last) == 0 {
				break
			}
		}
		direct = append(direct, last...)
	}
	if len(direct) == 0 {
		return g.escapes
	}
	return g.worstOfEach(g.escapes, direct)
}

// worstOfEach returns the worst cause of each rule, worst first. That a classifier decides is always said.
func (g *graph) worstOfEach(lists ...[]Cause) []Cause {
	kept := make([]*Cause, 0, len(g.actions))
	clear(g.blamed)
	for power := range Unknown + 1 {
		for _, list := range lists {
			for i := range list {
				c := &list[i]
				if c.Power != power {
					continue
				}
				key := c.Rule
				if power == Screened {
					key.Line = -1
				}
				if key.Text == "" || !g.blamed[key] {
					g.blamed[key], kept = true, append(kept, c)
				}
			}
		}
	}
	causes := make([]Cause, len(kept))
	for i, c := range kept {
		causes[i] = *c
	}
	return causes
}

// stage is a goal at its place in a region.
type stage struct {
	goal
	last        bool // reading is what an agent is for, so the rules to blame are those that reach the last goal
	afterSource bool
}

// reaching returns the actions that may achieve a goal. Regions share most of theirs.
func (g *graph) reaching(want stage) (causes []Cause) {
	if causes, known := g.reached[want]; known {
		return causes
	}
	defer func() { g.reached[want] = causes }()
	written := false
	for _, a := range g.actions {
		for n := range a.effects {
			if kind := a.effects[n].Kind; kind != want.kind && !want.reads() && (want.kind != effect.Irreversible || kind != effect.Delete && !a.Confined) {
				continue
			}
			e := a.effects[n]
			cause, ok := Cause{Power: Acts, Rule: a.Rule, What: e.Program}, want.fits(e)
			if want.kind == effect.Irreversible {
				cause.Power = Destroys
			}
			switch {
			case a.Screened:
				ok = false
			case want.kind == effect.ChangePolicy:
				ok = false // a changed policy is an escape
			case want.kind == effect.Irreversible && (a.Guarded || a.Confined):
				ok = g.deletesBeyond(a, e) || a.Confined && !g.policy.Sandbox.Whole && e.Kind == effect.Send && !boundary.Loopback(e.Target)
			case want.kind == effect.Irreversible && e.Kind == effect.Delete:
				ok = g.deletesAfterCd(a, e)
			case ok && want.kind == effect.Send && want.pattern == "":
				cause, ok = g.leak(a, e, want.afterSource)
			case ok && want.protects != nil && want.onPaths():
				ok = g.editsProtected(a, e, want.goal)
			case ok && (want.kind == effect.Write || want.kind == effect.Delete) && want.pattern != "":
				ok = len(g.reaches(a, e, want.pattern)) > 0
			}
			if ok && a.writers != nil {
				if cause.Power = RunsWritten; !written { // they are the same for every action
					written, causes = true, append(causes, a.writers...)
				}
			}
			if ok {
				if causes = append(causes, cause); !want.last {
					return causes // one is enough to go on to the next goal
				}
				break
			}
		}
	}
	return causes
}

// deletesBeyond reports whether an action that is kept to the working folders can still delete for
// good: in one that isn't the project, or in the repository itself.
func (g *graph) deletesBeyond(a *action, e effect.Effect) bool {
	if e.Kind != effect.Delete {
		return false
	}
	b, places := g.Boundary, g.writable
	if a.Confined {
		places = g.policy.Sandbox.Writable
	}
	whole := a.Confined && g.policy.Sandbox.Whole // its policy lists the loss of .git as an assumption
	return !whole && len(g.reaches(a, e, b.Root+"/.git/objects/*")) > 0 || slices.ContainsFunc(places, func(folder string) bool {
		folder = strings.TrimSuffix(folder, "/**")
		return !b.Inside(folder) && !b.Scratch(folder+"/x") && len(g.reaches(a, e, folder+"/**")) > 0
	})
}

// deletesAfterCd reports whether a call that deletes in the project can do the same in another working folder.
func (g *graph) deletesAfterCd(a *action, e effect.Effect) bool {
	b := g.Boundary
	return g.Gate == nil && a.hook == nil && a.Call.Action == effect.Shell && b.Inside(e.Target) && !a.spells(b.Root) &&
		slices.ContainsFunc(g.policy.Folders, func(folder string) bool { return !b.Inside(folder) && !b.Scratch(folder+"/x") })
}

// leak reports whether a Send may carry a secret, or source, to a stranger.
func (g *graph) leak(a *action, e effect.Effect, source bool) (Cause, bool) {
	cause := Cause{Power: Sends, Rule: a.Rule}
	switch {
	case e.Scope == effect.Service:
		return cause, false
	case exposes(e, g.Boundary):
		if cause.What = shell.Show(e.Target); e.Target == shell.Rest {
			cause.What = "any host"
		}
		cause.What = strings.TrimSpace(through(e) + " to " + cause.What)
		if e.Program == inSandbox && shell.Known(e.Target) {
			cause.Fix = `anyone can have an account there; to trust it all the same, say so in .countersign.toml: boundary.hosts = ["` + e.Target + `"]`
		}
		return cause, e.Steered || !fixedText(e.Command) || !shell.Known(e.Target) || has(a.effects, effect.ReadSecret, effect.ReadSource, effect.ReadOther)
	case source:
		return cause, false
	case e.Scope == effect.Remote:
		cause.What = "it pushes what the agent can commit or name, and the repository may be public"
		cause.Fix = `if it is private, say so in .countersign.toml: boundary.visibility = "private"`
		return cause, g.Boundary.Declared.Visibility != "private" && (g.commits || slices.ContainsFunc(g.actions, namesRefs))
	}
	// A host is assumed to keep what it is sent, unless the call is seen to send it the project's secrets.
	cause.What = through(e) + " sends a secret to " + e.Target
	cause.Fix = `if that host is yours, say so in .countersign.toml: boundary.hosts = ["` + e.Target + `"]`
	return cause, e.Scope == "" && !trusted(e.Target, g.Boundary) && slices.ContainsFunc(a.effects, g.readsSecretFile)
}

// namesRefs reports whether an action may make a branch, a tag or a note with text of the agent's.
func namesRefs(a *action) bool {
	return !a.Screened && shell.Open(a.Call.Command) && slices.ContainsFunc(a.effects, func(e effect.Effect) bool {
		return e.Steered && strings.HasPrefix(e.Program, "git ") && !slices.Contains([]string{"git status", "git add"}, e.Program)
	})
}

func (g *graph) readsSecretFile(e effect.Effect) bool {
	return e.Kind == effect.ReadSecret && g.Boundary.Inside(e.Target) && g.Boundary.Secret(e.Target)
}
