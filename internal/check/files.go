package check

import (
	"path"
	"slices"
	"strings"
	"sync"

	"countersign/internal/effect"
	"countersign/internal/git"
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
	return g.reachesWhere(a, e, pattern, func(file string) bool { return !g.isProse(file, pattern) })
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
		a.Call.Action == effect.Shell && !strings.Contains(a.Call.Command, e.Target) && (!strings.HasSuffix(pattern, "*") || path.Ext(rest) == ".md") {
		for _, folder := range g.policy.Folders {
			targets = append(targets, folder+"/**/"+strings.TrimPrefix(rest, "**/"))
		}
	}
	if a.Guarded && targets[0] == "/**" {
		targets = nil
		for _, folder := range g.policy.Folders {
			targets = append(targets, folder+"/**")
		}
		for _, grant := range g.policy.Grants {
			if grant.Call.Action == effect.WriteFile && !grant.Screened && !g.Boundary.Inside(grant.Call.Path) {
				targets = append(targets, grant.Call.Path)
			}
		}
	}
	if a.Confined {
		var writable []string
		for _, target := range targets {
			for _, pattern := range g.policy.Sandbox.Writable {
				writable = append(writable, glob.Meet(target, pattern)...)
			}
		}
		targets = writable
	}
	var paths []string
	for _, target := range targets {
		for _, both := range glob.Meet(target, pattern) {
			candidates := glob.Instances(both)
			for _, exception := range g.policy.Exceptions {
				for _, hole := range glob.Meet(both, exception) {
					candidates = append(candidates, glob.Instances(hole)...)
				}
			}
			if i := slices.IndexFunc(candidates, func(file string) bool { return counts(file) && g.mayChange(a, e, file) }); i >= 0 {
				paths = append(paths, candidates[i])
			}
		}
	}
	return paths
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
	case a.Confined && glob.MatchAny(g.policy.Sandbox.Sealed, file):
		return false
	case !a.Confined && (a.Guarded || call.Action == effect.WriteFile) && g.policy.Protects(file):
		return false
	case g.Gate != nil && a.hook == nil && e.Program != inSandbox && g.Gate.Holds([]effect.Call{{Action: effect.WriteFile, Path: file}}):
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
	if strings.HasSuffix(pattern, "*") && (b.Inert(file) && !named || glob.MatchAny(b.Notes, file)) {
		return true
	}
	for dir := path.Dir(file); b.Inside(dir) && dir != b.Root; dir = path.Dir(dir) {
		if b.Inert(dir) && (!isDir(dir) || b.Inert(dir+"/x")) {
			g.oddNames = g.oddNames || !b.Inert(dir+"/x")
			return true
		}
	}
	return false
}

// steers reports whether the agent can put content of its choice in a file through this effect.
func steers(e effect.Effect) bool {
	return e.Kind == effect.Write && e.Scope != effect.Touch && e.Steered
}

// codeIn returns patterns for the files that a RunFiles effect may run. The agent can change folder
// first, so what a command finds beside it, it may find in any working folder. A file
// that the call names in full stays where it is, unless git can check a committed folder out over it.
func (g *graph) codeIn(a *action, e effect.Effect) []string {
	if !shell.Known(e.Target) {
		return []string{"/**"}
	}
	patterns := []string{e.Target}
	if rest, ok := strings.CutPrefix(e.Target, g.Boundary.Root+"/"); ok && a.Call.Action == effect.Shell && !strings.HasPrefix(e.Program, "git") &&
		(!strings.Contains(a.Call.Command, e.Target) || g.commits()) {
		for _, folder := range g.policy.Folders {
			patterns = append(patterns, folder+"/**/"+strings.TrimPrefix(rest, "**/"))
		}
	}
	return patterns
}

// inOtherFolders returns each grant again after a cd, to each folder that has a script, Makefile or
// package.json where the grant would look for one, or that git would take for a repository.
// That takes a run of git, so only a proof pays for it.
func (g *graph) inOtherFolders() (grants []policy.Grant) {
	if len(g.escapes) > 0 {
		return nil
	}
	root := g.Boundary.Root
	files := sync.OnceValue(func() []string {
		out, _ := git.Repo{Dir: root}.Run("ls-files", "-z", "--cached", "--others", "--exclude-standard")
		return strings.Split(out, "\x00")
	})
	edits := slices.ContainsFunc(g.actions, func(a *action) bool {
		return slices.ContainsFunc(a.effects, func(e effect.Effect) bool { return steers(e) && !glob.MatchAny(g.Boundary.Notes, e.Target) })
	})
	for _, a := range g.actions {
		// With no rule for it, the agent asks before it runs git in such a folder.
		if edits && a.Rule.File != "" && slices.ContainsFunc(a.effects, func(e effect.Effect) bool { return strings.HasPrefix(e.Program, "git ") }) {
			for _, file := range files() {
				if dir, ok := strings.CutSuffix(root+"/"+file, "/HEAD"); ok {
					grant := a.Grant
					grant.Call.Command = "git --git-dir " + shell.Quote(dir) + " status"
					grants = append(grants, grant)
				}
			}
		}
		seen := map[string]bool{}
		for _, e := range a.effects {
			name, inside := strings.CutPrefix(e.Target, root)
			if !inside || e.Kind != effect.RunFiles || a.hook != nil || strings.Contains(name, "*") || strings.HasPrefix(e.Program, "git") {
				continue
			}
			for _, file := range files() {
				if dir, ok := strings.CutSuffix(file, name); ok && !seen[dir] {
					grant := a.Grant
					grant.Call.Command = "cd " + shell.Quote(dir) + " && " + grant.Call.Command
					seen[dir], grants = true, append(grants, grant)
				}
			}
		}
	}
	return grants
}

func (g *graph) commits() bool {
	return slices.ContainsFunc(g.actions, func(a *action) bool { return has(a.effects, effect.Commit) })
}

// passOn marks the writes of each script that reads a file that the agent can fill, since it may copy that.
func (g *graph) passOn() {
	fixed := func(e effect.Effect) bool { return e.Kind == effect.Write && e.Scope != effect.Touch && !e.Steered }
	for _, a := range g.actions {
		if slices.ContainsFunc(a.effects, fixed) && slices.ContainsFunc(a.effects, g.readsWritten) {
			a.effects = slices.Clone(a.effects) // labels are shared
			for i, e := range a.effects {
				a.effects[i].Steered = e.Steered || fixed(e)
			}
			g.passOn()
			return
		}
	}
}

func (g *graph) readsWritten(read effect.Effect) bool {
	pattern := "/**"
	if shell.Known(read.Target) {
		pattern = read.Target + pattern
	}
	counts := func(file string) bool { return !glob.MatchAny(g.Boundary.Notes, file) }
	return read.Kind == effect.ReadSource && slices.ContainsFunc(g.actions, func(a *action) bool {
		return !a.Screened && slices.ContainsFunc(a.effects, func(e effect.Effect) bool { return steers(e) && len(g.reachesWhere(a, e, pattern, counts)) > 0 })
	})
}

// writtenThenRun finds the actions that write code and those, confined or not, that then run it.
func (g *graph) writtenThenRun(confined bool) []Cause {
	// A rule that can do anything by itself needs no partner.
	escapes := map[policy.Rule]bool{}
	for _, c := range g.escapes {
		escapes[c.Rule] = escapes[c.Rule] || c.Power < Sends && c.Rule.File != ""
	}
	runners := map[string][]*action{}
	var patterns []string
	for _, a := range g.actions {
		if a.Confined != confined || a.Screened || escapes[a.Rule] {
			continue
		}
		for _, e := range a.effects {
			if e.Kind != effect.RunFiles {
				continue
			}
			for _, pattern := range g.codeIn(a, e) {
				if runners[pattern] == nil {
					patterns = append(patterns, pattern)
				}
				runners[pattern] = append(runners[pattern], a)
			}
		}
	}
	var causes []Cause
	blamed := map[*action]bool{}
	for _, writer := range g.actions {
		i := slices.IndexFunc(writer.effects, steers)
		if i < 0 || writer.Screened || escapes[writer.Rule] {
			continue
		}
		noted := false
		for _, pattern := range patterns {
			// Once a writer is blamed, only a runner that isn't yet could add anything.
			if noted && !slices.ContainsFunc(runners[pattern], func(a *action) bool { return !blamed[a] }) {
				continue
			}
			for _, e := range writer.effects[i:] {
				if !steers(e) {
					continue
				}
				if paths := g.reachesCode(writer, e, pattern); len(paths) > 0 {
					what, file := "such as "+g.Boundary.Short(paths[0]), ""
					if g.Boundary.Inside(pattern) && !strings.Contains(pattern, "*") {
						file = g.Boundary.Short(pattern)
					}
					if !noted {
						causes = append(causes, Cause{Power: WritesCode, Rule: writer.Rule, What: what, Fix: `if nothing runs those files, list them in .countersign.toml: boundary.inert = ["PATH"]`})
					}
					for _, runner := range runners[pattern] {
						if !blamed[runner] {
							blamed[runner], causes = true, append(causes, Cause{Power: RunsWritten, Rule: runner.Rule, What: what, File: file})
						}
					}
					noted = true
				}
			}
		}
	}
	return causes
}
