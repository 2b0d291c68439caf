package claude

import (
	"path"
	"slices"
	"strings"

	"countersign/internal/shell"
)

// scriptPaths checks the files that a script names. If they all pass, the ruling holds what allows a redirect.
func (j judge) scriptPaths(s *script) (r ruling) {
	if s.blind {
		return r
	}
	cwd, moves, runsGit, writes, reads := j.cwd, 0, false, false, false
	for _, c := range s.commands {
		words := unwrapped(c.words, plainWrappers+" env")
		runsGit = runsGit || words[0].value == "git"
		reads = reads || cwd != j.cwd && among(words[0].value, checkedReaders+" grep rg find sed awk jq")
		for _, use := range fileUses(words) {
			writes = writes || use.write
			r = firmer(r, j.fileUse(use, j.cwd))
			if cwd != j.cwd {
				r = firmer(r, j.fileUse(use, cwd))
			}
		}
		if words[0].value == "cd" {
			moves++
			if len(words) > 1 {
				cwd = absolutePath(words[1].value, cwd, j.home)
			}
		}
	}
	for _, redirect := range s.redirects {
		writes = writes || redirect.write
		use := fileUse{shellWord: redirect.target, read: !redirect.write, write: redirect.write, redirect: true}
		if next := j.fileUse(use, cwd); next.stand > r.stand || r.stand == allowed && redirect.write {
			r = next
		}
	}
	if moves > 1 || cwd != j.cwd && (runsGit || writes) || reads && j.deny.aboutReads() {
		r = firmer(r, uncheckable("where this runs after its cd"))
	}
	if s.opaque != "" && r.stand != denied {
		return ruling{}
	}
	return r
}

func (j judge) fileUse(use fileUse, cwd string) ruling {
	name := use.value
	if use.glob { // only the folder that the pattern starts in is checked
		name = path.Dir(name[:max(strings.IndexAny(name, "*?["), 0)] + "x")
	}
	tilde := strings.HasPrefix(use.written, "~")
	home := ""
	if tilde {
		home = j.home
	}
	names := j.aliases(absolutePath(name, cwd, home))
	var r ruling
	if use.read {
		if rule := j.deny.reads.findAny(names); rule != nil {
			return rule.ruling(denied)
		}
		if name != "/dev/stdin" {
			r = firmer(r, j.readable(names[len(names)-1:]))
		}
	}
	if use.write || use.copied {
		w := j.writable(names)
		if !use.write && w.stand == denied {
			w = ruling{}
		}
		if use.write && baseName(name) == "HEAD" {
			w = firmer(w, plantsRepository())
		}
		if use.redirect || w.stand > unlisted || w.stand == unlisted && !j.inFolders(names...) {
			r = firmer(w, r)
		}
	}
	switch {
	case !shell.Known(use.value), strings.Contains(use.value, "$"), tilde && (use.write || !use.redirect), use.glob && (use.write || use.copied):
		return firmer(r, uncheckable("the path "+shell.Show(use.value)))
	case strings.Contains(strings.TrimLeft(use.value, "./")+"/", "/../"):
		return firmer(r, uncheckable("a path that goes down and then up"))
	}
	return r
}

// criticalRemoval finds an rm of the root, a folder just below it, the home folder, or a working
// folder or one above it.
func (j judge) criticalRemoval(s *script, depth int) ruling {
	for _, c := range s.commands {
		words := unwrapped(c.words, plainWrappers+" env")
		program := baseName(words[0].value)
		if among(program, "sh bash zsh") && len(words) > 2 && words[1].value == "-c" && depth < 3 {
			if r := j.criticalRemoval(parseScript(words[2].value, j.home), depth+1); r.stand != allowed {
				return r
			}
		}
		if program != "rm" && program != "rmdir" {
			continue
		}
		for _, w := range operands(words[1:], "") {
			name := w.value
			if rest, ok := strings.CutPrefix(name, shell.Any); ok && strings.HasPrefix(rest, "/") {
				name = rest // the variable may be empty
			}
			name = absolutePath(name, j.cwd, j.home)
			if w.glob {
				name = strings.TrimSuffix(name, "/*")
			}
			if strings.Count(name, "/") <= 1 || name == j.home ||
				slices.ContainsFunc(j.folders, func(f folder) bool { return inside(f.path, name) }) {
				return ruling{stand: critical, why: "it removes a critical path"}
			}
		}
	}
	return ruling{}
}
