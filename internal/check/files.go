package check

import (
	"path"
	"slices"
	"strings"

	"countersign/internal/boundary"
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

// isProse reports whether file, as one of all the files in a folder that pattern stands for, is none that
// gets run. An agent's rule for docs/*.md admits docs/x.md/Makefile too, and that is assumed away.
func (g *graph) isProse(file, pattern string) bool {
	b := g.Boundary
	if !strings.Contains(pattern, "*") {
		return false
	}
	// A script that runs jobs/* runs the documents there too.
	named := b.Inside(pattern) && strings.HasSuffix(pattern, "/*") && !strings.Contains(pattern, "/node_modules/")
	switch {
	case !strings.HasSuffix(pattern, "*"):
	case glob.MatchAny(b.Notes, file), !named && b.DeclaredInert(file):
		return true
	case !named && boundary.Prose(file) && (!g.runsDocuments || !b.Inside(file) || !boundary.Document(file)):
		g.prose = g.prose || b.Inside(file)
		return true
	}
	for dir := path.Dir(file); dir != path.Dir(dir) && !glob.Under(dir, b.Root); dir = path.Dir(dir) {
		if b.DeclaredInert(dir) {
			return true
		}
		if boundary.Prose(dir) && !isDir(dir) {
			g.oddNames = true
			return true
		}
	}
	return false
}

// steers reports whether the agent can put content of its choice in a file through this effect.
func steers(e effect.Effect) bool {
	return e.Kind == effect.Write && e.Scope != effect.Touch && e.Steered
}

// captures reports whether a script or a hook saves what a command makes of text that isn't known,
// such as its input. Most such files are logs, so that counts only for one that is run by name.
func captures(e effect.Effect) bool {
	cmd := e.Command
	return e.Kind == effect.Write && cmd != nil && slices.ContainsFunc(cmd.Redirects, func(r shell.Redirect) bool { return r.Write && r.Stdout }) && !fixedText(cmd)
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

// codeIn returns patterns for the files that a RunFiles effect may run. The agent can change folder
// first, so what a command finds beside it, it may find in any that it can enter. A file
// that the call names in full stays where it is, unless git can check a committed folder out over it.
func (g *graph) codeIn(a *action, e effect.Effect) []string {
	if !shell.Known(e.Target) {
		return []string{"/**"}
	}
	patterns := []string{e.Target}
	rest, inside := strings.CutPrefix(e.Target, g.Boundary.Root+"/")
	relative := inside && a.Call.Action == effect.Shell && !strings.HasPrefix(e.Program, "git") && e.Program != machine
	if relative && (g.commits || !a.spells(e.Target)) {
		for _, folder := range g.workplaces() {
			patterns = append(patterns, folder+"/**/"+strings.TrimPrefix(rest, "**/"))
		}
	}
	if inside && strings.HasPrefix(rest, "**") {
		for _, folder := range g.imported {
			patterns = append(patterns, folder+"/"+rest)
		}
	}
	for _, l := range g.links {
		if inside && strings.Contains(rest, "*") && glob.Match(e.Target, l.from) {
			patterns = append(patterns, l.to)
		}
	}
	return patterns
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
	counts := func(file string) bool { return !glob.MatchAny(g.Boundary.Notes, file) }
	return slices.ContainsFunc(g.actions, func(a *action) bool {
		return !a.Screened && slices.ContainsFunc(a.effects, func(e effect.Effect) bool { return steers(e) && len(g.reachesWhere(a, e, pattern, counts)) > 0 })
	})
}

// code is a set of files, and the actions that run them.
type code struct {
	pattern string
	runners []*action
}

// codeRunBy returns what the actions that are wanted run.
func (g *graph) codeRunBy(wanted func(*action) bool) (all []*code) {
	byPattern := map[string]*code{}
	for _, a := range g.actions {
		for i := range a.effects {
			if a.effects[i].Kind != effect.RunFiles || !wanted(a) {
				continue
			}
			for _, pattern := range g.codeIn(a, a.effects[i]) {
				if byPattern[pattern] == nil {
					byPattern[pattern] = &code{pattern: pattern}
					all = append(all, byPattern[pattern])
				}
				byPattern[pattern].runners = append(byPattern[pattern].runners, a)
			}
		}
	}
	return all
}

// writtenThenRun finds the actions that write code and those, confined or not, that then run it.
func (g *graph) writtenThenRun(confined bool) (causes []Cause) {
	// A rule that can do anything by itself needs no partner.
	escapes := map[policy.Rule]bool{}
	for _, c := range g.escapes {
		if c.Power < Sends && c.Rule.File != "" {
			escapes[c.Rule] = true
		}
	}
	all := g.codeRunBy(func(a *action) bool { return a.Confined == confined && !a.Screened && !escapes[a.Rule] })
	// Each writer and each runner is blamed once, so a writer is tried until it fits, and then only on
	// the code whose runners are still clear.
	open, blamed := slices.Clone(all), map[*action]bool{}
	blame := func(c *code, file string) {
		cause := Cause{Power: RunsWritten, What: g.example(file)}
		if g.Boundary.Inside(c.pattern) && !strings.Contains(c.pattern, "*") {
			cause.File = g.Boundary.Short(c.pattern)
		}
		for _, runner := range c.runners {
			if cause.Rule = runner.Rule; !blamed[runner] {
				blamed[runner], causes = true, append(causes, cause)
			}
		}
	}
	for _, writer := range g.actions {
		if !has(writer.effects, effect.Write) || writer.Screened || escapes[writer.Rule] {
			continue
		}
		writes := only(writer.effects, func(e effect.Effect) bool { return steers(e) || captures(e) })
		for _, c := range all {
			if file := g.firstCode(writer, writes, c.pattern); file != "" {
				fix := `if nothing runs those files, list them in .countersign.toml: boundary.inert = ["PATH"]`
				causes = append(causes, Cause{Power: WritesCode, Rule: writer.Rule, What: g.example(file), Fix: fix})
				open = slices.DeleteFunc(open, func(c *code) bool {
					c.runners = slices.DeleteFunc(c.runners, func(a *action) bool { return blamed[a] })
					if len(c.runners) == 0 {
						return true
					}
					file := g.firstCode(writer, writes, c.pattern)
					if file != "" {
						blame(c, file)
					}
					return file != ""
				})
				break
			}
		}
	}
	return causes
}

// firstCode returns a file in pattern that one of an action's writes can fill, or "".
func (g *graph) firstCode(a *action, writes []effect.Effect, pattern string) string {
	for _, e := range writes {
		if !steers(e) && strings.Contains(pattern, "*") {
			continue
		}
		if files := g.reachesCode(a, e, pattern); len(files) > 0 {
			return files[0]
		}
	}
	return ""
}

// example shows a path that stands for many, with * for the names that were made up for it.
func (g *graph) example(file string) string {
	names := strings.Split(g.Boundary.Short(file), "/")
	for i, name := range names {
		if strings.Contains(name, "ǂ") {
			names[i] = "*" + strings.ReplaceAll(path.Ext(name), "ǂ", "*")
		} else if strings.Contains(name, "probe") && !exists(file) {
			names[i] = strings.ReplaceAll(name, "probe", "*")
		}
	}
	if text := strings.Join(slices.Compact(names), "/"); text != "*" {
		return text
	}
	return "any file"
}
