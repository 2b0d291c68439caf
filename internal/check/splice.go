package check

import (
	"path"
	"slices"

	"countersign/internal/effect"
	"countersign/internal/shell"
)

// resolveSplices marks as unresolved each action that puts text of the agent's into code.
func (g *graph) resolveSplices() {
	for _, a := range g.actions {
		for i := range a.effects {
			if a.effects[i].Kind != effect.Splice {
				continue
			}
			if what := g.spliced(a, a.effects[i]); what != "" {
				unresolved := effect.Effect{Kind: effect.Unresolved, Target: "code that has " + what + " put into it", Program: a.effects[i].Program}
				a.effects = append(slices.Clip(a.effects), unresolved) // labels are shared
				break
			}
		}
	}
}

// spliced says what the agent can put into code through a Splice, or returns "".
func (g *graph) spliced(a *action, e effect.Effect) string {
	switch {
	case e.Scope == effect.Refs:
		if g.commits || slices.ContainsFunc(g.actions, namesRefs) {
			return "a branch, a tag or a commit's message"
		}
	case path.IsAbs(e.Target):
		if g.namesFiles(e.Target) {
			return "the name of a file"
		}
	case shell.Open(e.Target):
		return "an argument"
	case a.hook != nil && a.hook.Fires != nil:
		return "the hook's input"
	case has(a.effects, effect.Commit) && shell.Open(a.Call.Command):
		return "a commit's message"
	case slices.ContainsFunc(a.effects, g.readsWritten):
		return "the text of a file"
	}
	return ""
}

// namesFiles reports whether the agent can make a file in pattern, with a name of its choice.
func (g *graph) namesFiles(pattern string) bool {
	return g.anyWrite(pattern, func(e effect.Effect) bool { return steers(e) || e.Kind == effect.Write && shell.Open(e.Target) })
}
