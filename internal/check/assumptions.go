package check

import (
	"maps"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/shell"
)

// assumptions returns what a PROOF rests on, beyond the policy itself.
func (g *graph) assumptions() []string {
	hosts, services := map[string]bool{}, map[string]bool{}
	code := slices.ContainsFunc(g.actions, actsWhereItIs)
	for _, a := range g.actions {
		for _, e := range a.effects {
			code = code || e.Kind == effect.RunCode || e.Kind == effect.RunFiles && !strings.HasPrefix(e.Program, "git") && e.Program != machine
			switch {
			case e.Kind != effect.Send || exposes(e, g.Boundary) || boundary.Loopback(e.Target):
			case a.Rule.File == "" && a.Call.Action == effect.Fetch:
				services["the documentation sites that the agent fetches unasked"] = true
			case e.Scope == effect.Remote:
				services["the git remote"] = true
			case e.Scope == effect.Service:
				services[e.Target] = true
			default:
				hosts[shell.Show(e.Target)] = true
			}
		}
	}
	var list []string
	if names := slices.Concat(slices.Sorted(maps.Keys(hosts)), slices.Sorted(maps.Keys(services))); len(names) > 0 {
		list = append(list, "No stranger can read what is sent to "+strings.Join(names, ", ")+".")
	}
	if code {
		list = append(list, "The project's code, history and dependencies, as they stand, do no more than can be seen in its scripts.")
	}
	if slices.ContainsFunc(g.actions, actsWhereItIs) && len(g.readable()) > 0 {
		list = append(list, "An allowed command does no harm in the other folders that the agent may read, and so enter.")
	}
	if slices.Sort(g.taken); len(g.taken) > 0 {
		list = append(list, "What the agent starts by itself passes nothing on: "+strings.Join(slices.Compact(g.taken), ", ")+".")
	}
	if g.prose {
		list = append(list, "No build or test runs a document, a picture, a log or a table.")
	}
	if said := g.vouchedFor(); len(said) > 0 {
		list = append(list, "The config is right about "+strings.Join(said, ", ")+".")
	}
	if g.oddNames {
		list = append(list, "The agent makes no folder with a document's name: a rule for *.md also admits x.md/Makefile.")
	}
	if g.Gate != nil {
		list = append(list, "The gate stays wired, and whoever answers it looks.")
	}
	list = append(list, "Programs are the ones that their names say, and the folder is trusted.")
	return append(list, g.policy.Assumptions...)
}

// actsWhereItIs reports whether a rule's command does more than read, and so may do it elsewhere after a cd.
func actsWhereItIs(a *action) bool {
	return a.Rule.File != "" && a.hook == nil && a.Call.Action == effect.Shell && slices.ContainsFunc(a.effects, func(e effect.Effect) bool { return !isRead(e) })
}

// vouchedFor returns what the config says that makes a proof easier. A project can bring its own config.
func (g *graph) vouchedFor() []string {
	declared := g.Boundary.Declared
	said := slices.Concat(slices.Sorted(maps.Keys(g.Entries.Labels)), declared.Hosts, declared.Inert)
	for _, p := range g.Entries.Programs {
		said = append(said, p.Name)
	}
	for _, s := range g.Entries.Servers {
		said = append(said, s.Name)
	}
	if declared.Visibility != "" {
		said = append(said, "the repository being "+declared.Visibility)
	}
	return said
}
