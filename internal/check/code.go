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
