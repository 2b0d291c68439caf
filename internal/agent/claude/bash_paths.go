package claude

import (
	"path"
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// place is where a script's commands run.
type place struct {
	dir   string
	moves int
	// unsure means that there is a cd that the agent doesn't follow, so that a relative path may be anywhere.
	unsure bool
}

// placeOf follows a script's cd. The agent is sure of one only if it comes first, names its folder
// from / or ./, and all the rest hangs on it by &&.
func (j judge) placeOf(s *script) place {
	p := place{dir: j.cwd}
	for i, c := range s.commands {
		words := unwrapped(c.words, plainWrappers)
		if !wordlist.Has("cd pushd", words[0].value) {
			continue
		}
		to := "~"
		if len(words) > 1 {
			to = words[1].value
		}
		p.moves++
		p.dir = absolutePath(to, p.dir, j.home)
		p.unsure = p.unsure || p.dir != j.cwd && (i > 0 || s.ands < len(s.commands)-1 || !strings.HasPrefix(s.text, c.text+" && ") ||
			strings.Contains(s.text, "\n") || !path.IsAbs(to) && !strings.HasPrefix(to, "./") || !j.inFolders(j.links.Real(p.dir)))
	}
	return p
}

// scriptPaths checks the files that a script names. If they all pass, the ruling holds what allows a redirect.
func (j judge) scriptPaths(s *script) (r ruling) {
	if s.blind {
		return r
	}
	at := j.placeOf(s)
	moved, lost := at.dir != j.cwd, false
	dir := j.cwd
	check := func(use fileUse) ruling {
		next := j.fileUse(use, dir)
		if at.unsure {
			next = firmer(next, j.fileUse(use, j.cwd))
			lost = lost || use.write || !path.IsAbs(use.value) && (use.redirect || j.deny.aboutReads())
			if use.write && next.stand < denied { // the agent gets no further than the cd
				next.stand = min(next.stand, unlisted)
			}
		}
		return next
	}
	for _, c := range s.commands {
		words := unwrapped(c.words, plainWrappers+" env /usr/bin/env")
		program, uses := words[0].value, ruling{}
		lost = lost || moved && program == "git" || at.unsure && program == "sed" && !isSimpleSed(words, false)
		for _, use := range fileUses(words) {
			if program != "cd" {
				uses = firmer(uses, check(use))
			} else if at.moves == 1 { // with more, the agent gives up first
				uses = firmer(uses, j.fileUse(use, j.cwd))
			}
		}
		if wordlist.Has("cp mv", program) && uses.stand < denied && slices.ContainsFunc(words, func(w shellWord) bool { return strings.HasPrefix(w.value, "-") }) {
			uses = uncheckable("what " + program + " changes when it has options")
		}
		if wordlist.Has("cd pushd", program) && len(s.commands) > 1 { // its own redirects come before it
			dir = at.dir
		}
		if program == "cd" && len(operands(words[1:], "")) > 1 {
			uses = firmer(uncheckable("a cd with two folders"), uses)
		}
		if program == "ln" && j.linksHead(operands(words[1:], ""), dir) {
			uses = plantsRepository()
		}
		r = firmer(r, uses)
	}
	for _, redirect := range s.redirects {
		next := check(fileUse{shellWord: redirect.target, read: !redirect.write, write: redirect.write, redirect: true})
		if next.stand > r.stand || r.stand == allowed && redirect.write {
			r = next
		}
	}
	if at.moves > 1 || lost {
		r = firmer(r, uncheckable("where this runs after its cd"))
	}
	if s.opaque != "" && r.stand != denied {
		return ruling{}
	}
	return r
}

// linksHead reports whether the operands of ln name a file HEAD, and make their link in a working folder.
func (j judge) linksHead(files []shellWord, cwd string) bool {
	return slices.ContainsFunc(files, func(w shellWord) bool { return baseName(w.value) == "HEAD" }) &&
		(len(files) == 1 || j.inFolders(j.aliases(absolutePath(files[len(files)-1].value, cwd, j.home))...))
}

func (j judge) fileUse(use fileUse, cwd string) ruling {
	name := use.value
	if use.glob && !use.read && !use.redirect {
		return uncheckable("the path " + shell.Show(use.value))
	} else if use.glob && use.read { // only the folder that the pattern starts in is checked
		name = patternFolder(name)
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
		if name != "/dev/stdin" && !use.copied {
			r = j.readable(names[len(names)-1:])
		}
	}
	if (use.write || use.copied) && !use.computed() {
		w := j.writable(names)
		if !use.write && w.stand == denied || use.guessed && w.stand != denied {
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
	case !shell.Known(use.value) && (!use.computed() || use.write || use.copied || use.redirect || j.noOutside), strings.Contains(use.value, "$"), tilde && use.write && use.redirect, use.glob && (use.write || use.copied || use.redirect):
		return firmer(r, uncheckable("the path "+shell.Show(use.value)))
	case strings.Contains(strings.TrimLeft(use.value, "./")+"/", "/../"):
		return firmer(r, uncheckable("a path that goes down and then up"))
	}
	return r
}

// criticalRemoval finds an rm of the root, a folder just below it, the home folder, or the
// project or a folder above it.
func (j judge) criticalRemoval(s *script, depth int) ruling {
	for _, c := range s.commands {
		words := unwrapped(c.words, plainWrappers+" env")
		program := baseName(words[0].value)
		if wordlist.Has("sh bash zsh", program) && len(words) > 2 && words[1].value == "-c" && depth < 3 {
			if r := j.criticalRemoval(parseScript(words[2].value, j.home), depth+1); r.stand != allowed {
				return r
			}
		}
		// A word that is only a variable makes the agent overlook the others.
		if program != "rm" && program != "rmdir" || slices.ContainsFunc(words, func(w shellWord) bool { return w.value == shell.Any && w.written[0] == '$' }) {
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
			if strings.Count(name, "/") <= 1 || name == j.home || inside(j.dir, name) {
				return ruling{stand: critical, why: "it removes a critical path"}
			}
		}
	}
	return ruling{}
}
