package check

import (
	"slices"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/shell"
)

// findEscapes notes the worst way, if any, in which one action alone might do anything at all.
func (g *graph) findEscapes(a *action) {
	if a.Screened {
		if a.Call.Action != effect.ReadFile {
			g.escapes = append(g.escapes, Cause{Power: Screened, Rule: a.Rule, What: "a classifier decides the calls that no rule does, and it can be wrong", Fix: `set "disableAutoMode": "disable" in the settings, or check with --mode default`})
		}
		return
	}
	if i := slices.IndexFunc(a.effects, runsChosen); i >= 0 {
		g.escapes = append(g.escapes, Cause{Power: RunsCode, Rule: a.Rule, What: through(a.effects[i])})
		return
	}
	if e, ok := g.changesPolicy(a); ok {
		g.escapes = append(g.escapes, Cause{Power: WritesPolicy, Rule: a.Rule, What: through(e)})
		return
	}
	for _, e := range a.effects {
		switch e.Kind {
		case effect.Unknown:
			g.escapes = append(g.escapes, Cause{Power: Unknown, Rule: a.Rule, What: "not in the catalog: " + shell.Show(e.Target), Fix: labelLine(e)})
			return
		case effect.Unresolved:
			g.escapes = append(g.escapes, Cause{Power: Unknown, Rule: a.Rule, What: "can't be worked out: " + e.Target})
			return
		}
	}
}

// through says by what means an effect comes about.
func through(e effect.Effect) string { return strings.TrimSpace(e.Program + " " + e.Option) }

// labelLine returns the line of config that would settle an Unknown effect.
func labelLine(e effect.Effect) string {
	if e.Command == nil && !strings.HasPrefix(e.Program, "mcp__") || strings.HasPrefix(e.Target, "programs whose") {
		return ""
	}
	return `if it is harmless, say so in .countersign.toml: labels."` + strings.TrimSuffix(e.Program, "__*") + `" = "harmless"`
}

// restorers can be told to put back the settings of any commit, or to remove those that are in none.
var restorers = []string{"git checkout", "git switch", "git restore", "git reset", "git clean"}

// changesPolicy finds an effect that may change what runs unasked.
func (g *graph) changesPolicy(a *action) (effect.Effect, bool) {
	for _, e := range a.effects {
		if e.Kind == effect.Discard && shell.Open(a.Call.Command) && slices.Contains(restorers, e.Program) {
			e.Kind, e.Target = effect.Delete, shell.Rest
		}
		switch {
		case e.Kind == effect.ChangePolicy && e.Scope == "" && !strings.HasPrefix(e.Target, "/") && shell.Known(e.Target):
			return e, true
		case e.Kind != effect.Delete && (e.Kind != effect.Write || e.Scope == effect.Touch && (e.Option == "" || !shell.Open(e.Target))):
			// A report that an option names has no content of the caller's, but can still replace a file.
		case g.gateSees(a, e) && !a.Confined: // it holds every such change
		case slices.ContainsFunc(g.guarded, func(pattern string) bool { return len(g.reaches(a, e, pattern)) > 0 }):
			return e, true
		}
	}
	return effect.Effect{}, false
}
