package check

import (
	"path"
	"slices"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/policy"
	"countersign/internal/shell"
)

// reaches returns paths in pattern that a Write or Delete effect may change, or none if it can change none.
func (g *graph) reaches(a *action, e effect.Effect, pattern string) []string {
	return g.reachesWhere(a, e, pattern, func(string) bool { return true })
}

// reachesCode is reaches for a pattern of files that get run.
func (g *graph) reachesCode(a *action, e effect.Effect, pattern string) []string {
	b := g.Boundary
	return g.reachesWhere(a, e, pattern, func(file string) bool { return (pattern != g.around || !b.Inside(file)) && !g.isProse(file, pattern) })
}

func (g *graph) reachesWhere(a *action, e effect.Effect, pattern string, counts func(file string) bool) []string {
	targets := []string{e.Target}
	if !shell.Known(e.Target) {
		if targets[0] = strings.ReplaceAll(e.Target, shell.Any, "*"); targets[0][0] != '/' {
			targets[0] = "/**"
		}
	}
	if e.Kind == effect.Delete {
		targets[0] = strings.TrimSuffix(targets[0], "/**") + "/**"
	}
	// After a cd, a call writes the same name in another folder. That counts where it is a name that matters.
	if rest, ok := strings.CutPrefix(e.Target, g.Boundary.Root+"/"); ok && steers(e) && shell.Known(rest) && a.hook == nil && !a.Guarded &&
		a.Call.Action == effect.Shell && !a.spells(e.Target) {
		folders := g.readable()
		if !strings.HasSuffix(pattern, "*") || path.Ext(rest) == ".md" {
			folders = slices.Concat(g.policy.Folders, folders)
		}
		for _, folder := range folders {
			targets = append(targets, folder+"/**/"+strings.TrimPrefix(rest, "**/"))
		}
	}
	if a.Guarded && targets[0] == "/**" {
		targets = g.writable
	}
	if a.Confined {
		var writable []string
		for _, target := range targets {
			writable = append(writable, g.inBox(target)...)
		}
		targets = writable
	}
	var paths []string
	for _, target := range targets {
		for _, candidates := range g.meet(target, pattern) {
			if i := slices.IndexFunc(candidates, func(file string) bool { return counts(file) && g.mayChange(a, e, file) }); i >= 0 {
				paths = append(paths, candidates[i])
			}
		}
	}
	return paths
}

// meet returns, for each part of what two patterns share, paths that stand for all of it.
func (g *graph) meet(a, b string) [][]string {
	parts, known := g.meetings[[2]string{a, b}]
	if known {
		return parts
	}
	for _, both := range glob.Meet(a, b) {
		paths := glob.Instances(both)
		for _, exception := range g.policy.Exceptions {
			for _, hole := range glob.Meet(both, exception) {
				paths = append(paths, glob.Instances(hole)...)
			}
		}
		parts = append(parts, paths)
	}
	// Most pairs are met once and share nothing, and to keep those would take rules × rules of memory.
	if parts != nil || slices.Contains(g.policy.Folders, strings.TrimSuffix(a, "/**")) {
		g.meetings[[2]string{a, b}] = parts
	}
	return parts
}

// change is a question that has been put to the agent about a file.
type change struct {
	command, file string
	after         *policy.Unlock
}

// mayChange asks the agent whether it would stop an action from changing path, where it looks at all.
func (g *graph) mayChange(a *action, e effect.Effect, file string) bool {
	call := a.Call
	switch {
	case a.Confined && g.sealed(file):
		return false
	case !a.Confined && (a.Guarded || call.Action == effect.WriteFile) && g.protected(file):
		return false
	case g.gateSees(a, e) && g.holdsWrite(file):
		return false
	case call.Action == effect.WriteFile:
		call.Path = file
	case a.Guarded && shell.Open(call.Command):
		call.Command = strings.Replace(call.Command, shell.Rest, "x "+shell.Quote(file), 1)
		call.Command = strings.ReplaceAll(call.Command, shell.Rest, "")
	default:
		return true
	}
	key := change{call.Command, file, a.After}
	may, known := g.changes[key]
	if !known {
		d := g.policy.Decide(call, a.After)
		may = !d.Barred && d.Outcome != policy.Classifier // what is left to a classifier has a grant of its own
		g.changes[key] = may
	}
	// The agent looks only at the paths that mv names, so a folder can be swapped with all that is in it.
	dir := path.Dir(file)
	return may || e.Program == "mv" && dir != file && !slices.Contains(g.policy.Folders, dir) && g.mayChange(a, e, dir)
}

// steers reports whether the agent can put content of its choice in a file through this effect.
func steers(e effect.Effect) bool {
	return e.Kind == effect.Write && e.Scope != effect.Touch && e.Steered
}

// captures reports whether a script or a hook saves what a command makes of text that isn't known,
// such as its input. Most such files are logs, so that counts only for one that is run by name.
func captures(e effect.Effect) bool {
	cmd := e.Command
	if e.Kind != effect.Write || cmd == nil {
		return false
	}
	return slices.ContainsFunc(cmd.Redirects, func(r shell.Redirect) bool { return r.Write && r.Stdout }) && !fixedText(cmd)
}

// fixedText reports whether a command is seen to hand on nothing but its own, known, words.
func fixedText(cmd *shell.Command) bool {
	if cmd == nil || len(cmd.Args) == 0 || slices.ContainsFunc(cmd.Args, func(arg string) bool { return !shell.Known(arg) }) {
		return false
	}
	// These leave their input alone, unless an argument names it.
	return slices.Contains([]string{"echo", "printf", "date", "curl"}, path.Base(cmd.Args[0])) && !slices.ContainsFunc(cmd.Args, func(arg string) bool {
		return strings.ContainsAny(arg, "@<") || strings.HasSuffix(arg, "-") || arg == "." || strings.Contains(arg, "/dev/") && arg != "/dev/null"
	})
}

// passOn marks the writes of each script that reads a file that the agent can fill, since it may copy that.
func (g *graph) passOn() {
	fixed := func(e effect.Effect) bool { return e.Kind == effect.Write && e.Scope != effect.Touch && !e.Steered }
	for changed := true; changed; {
		changed = false
		for _, a := range g.actions {
			if slices.ContainsFunc(a.effects, fixed) && slices.ContainsFunc(a.effects, g.readsWritten) {
				changed, a.effects = true, slices.Clone(a.effects) // labels are shared
				for i, e := range a.effects {
					a.effects[i].Steered = e.Steered || fixed(e)
				}
			}
		}
	}
}

func (g *graph) readsWritten(read effect.Effect) bool {
	if !isRead(read) || read.Kind == effect.ReadUntrusted || read.Kind != effect.ReadSource && !path.IsAbs(read.Target) {
		return false
	}
	pattern := "/**"
	if shell.Known(read.Target) {
		pattern = read.Target + pattern
	}
	return g.anyWrite(pattern, steers)
}

// anyWrite reports whether some effect of a sort reaches a file in pattern, other than the agent's own notes.
func (g *graph) anyWrite(pattern string, sort func(effect.Effect) bool) bool {
	counts := func(file string) bool { return !glob.MatchAny(g.Boundary.Notes, file) }
	for _, a := range g.actions {
		for _, e := range a.effects {
			if !a.Screened && sort(e) && len(g.reachesWhere(a, e, pattern, counts)) > 0 {
				return true
			}
		}
	}
	return false
}
