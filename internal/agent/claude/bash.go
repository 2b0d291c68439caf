package claude

import (
	"path"
	"slices"
	"strings"

	"countersign/internal/shell"
)

// shell decides a command for the Bash or Monitor tool. With leave, it asks to run outside the sandbox.
func (j judge) shell(tool, text string, leave bool) ruling {
	s := parseScript(text, j.home)
	leave = leave && j.sandbox.on && j.sandbox.leavable
	confined := j.sandbox.on && !leave && !j.sandbox.excludes(s)
	r := j.script(tool, s, confined, leave)
	r.confined = confined
	return r
}

func (j judge) script(tool string, s *script, confined, leave bool) ruling {
	held := j.held(func(set *ruleSet) *rule { return set.forScript(s) })
	paths := firmer(j.criticalRemoval(s, 0), j.scriptPaths(s))
	switch r := firmer(held, paths); {
	case r.stand >= personal:
		return r
	case confined && j.sandbox.autoAllow && !j.classify && j.mode != modePlan:
		return builtIn(bySandbox)
	case r.stand == sensitive:
		return r
	}
	if r := j.wholeTool(tool); r.stand == allowed && !leave {
		return r
	}
	if paths.stand != allowed {
		return paths
	}
	if r := j.exactly(s.text); r.stand == allowed {
		return r
	}
	if s.opaque != "" {
		return uncheckable(s.opaque)
	}
	result := builtIn(byReadOnly)
	for _, c := range s.commands {
		r := j.command(s, c)
		if r.stand != allowed {
			return r
		}
		if result.rule.File == "" && r.rule.Text != byReadOnly {
			result = r
		}
	}
	if leave && result.rule.File == "" {
		return ruling{stand: unlisted, why: "only an allow rule for the command lets it leave the sandbox"}
	}
	if result.rule.Text == byReadOnly && paths.rule.Text != "" {
		return paths // what allows the redirect says more
	}
	return result
}

func uncheckable(what string) ruling {
	return ruling{stand: unlisted, why: "the agent can't check " + what}
}

// forScript returns a deny or ask rule that matches any command in a script.
func (set *ruleSet) forScript(s *script) *rule {
	if set.commands.exact == nil {
		return nil
	}
	texts := append([]string{s.text}, s.pipelines...)
	for _, c := range s.commands {
		texts = append(texts, c.disguises()...)
	}
	for _, text := range slices.Compact(texts) {
		if r := set.commands.find(text, nil); r != nil {
			return r
		}
	}
	return nil
}

// exactly looks for an allow rule that spells out text.
func (j judge) exactly(text string) ruling {
	return j.granted(func(set *ruleSet) *rule {
		return set.commands.find(text, func(r *rule) bool {
			return j.keeps(r) && (!r.pattern.open() || strings.HasSuffix(r.content, ":*") && r.pattern.head() == text)
		})
	})
}

// command decides one simple command whose paths have passed.
func (j judge) command(s *script, c simpleCommand) ruling {
	words := unwrapped(c.words, plainWrappers)
	if what := riskyForm(words); what != "" {
		if r := j.exactly(c.text); r.stand == allowed {
			return r
		}
		return uncheckable(what)
	}
	program := words[0].value
	r := j.granted(func(set *ruleSet) *rule {
		for _, text := range c.spellings() {
			// A wildcard in a program's name doesn't stretch to leaving its folder.
			if r := set.commands.find(text, func(r *rule) bool {
				return j.keeps(r) && (!strings.Contains(program, "/../") || r.pattern.head() == "" || strings.Contains(r.pattern.head(), program))
			}); r != nil {
				return r
			}
			if inner, ok := strings.CutPrefix(text, "xargs "); ok && len(words) > 1 && !among(words[1].value, notThroughXargs) {
				if r := set.commands.find(inner, func(r *rule) bool { return j.keeps(r) && r.pattern.endsOpen() }); r != nil {
					return r
				}
			}
		}
		return nil
	})
	switch {
	case r.stand == allowed:
		return r
	case s.plain && readOnly(unwrapped(c.words, "timeout command builtin noglob")):
		return builtIn(byReadOnly)
	case j.acceptsEdits() && len(c.env) == 0 && (among(c.words[0].value, acceptedCommands) || isSimpleSed(c.words, true)):
		return j.byMode()
	}
	r.why += " " + shell.Show(c.words[0].value)
	return r
}

const (
	// acceptedCommands need no rule in acceptEdits mode.
	acceptedCommands = "mkdir touch rm rmdir cp"
	// notThroughXargs are the programs whose allow rule doesn't also admit "xargs PROGRAM".
	notThroughXargs = "find awk gawk mawk nawk sed sort jq rg cp mv rm rmdir mkdir touch tee"
	// evaluators are shell built-ins that no wildcard rule admits, and launchers are programs that none does.
	evaluators = "eval source . exec trap alias"
	launchers  = "watch setsid flock ionice strace"
	// findActions and awkOptions are asked about even under an allow rule for their program.
	findActions = "-exec -execdir -ok -okdir -delete -fprint -fprint0 -fprintf -fls -files0-from"
	awkOptions  = "-f -e -E -i -l --file --source --exec --include --load"
	awks        = "awk gawk mawk nawk"
)

// riskyForm says what in a command keeps a wildcard rule from admitting it, if anything does.
func riskyForm(words []shellWord) string {
	program, args := words[0].value, words[1:]
	has := func(test func(w shellWord) bool) bool { return slices.ContainsFunc(args, test) }
	switch {
	case among(program, evaluators), among(program, launchers),
		program == "env" && has(func(w shellWord) bool { return strings.HasPrefix(w.value, "-S") }):
		return "what " + program + " runs"
	case among(program, "cp mv") && has(func(w shellWord) bool { return strings.HasPrefix(w.value, "-") }):
		return "what " + program + " changes when it has options"
	case program == "find":
		for i := 0; i < len(args); i++ {
			if args[i].glob || among(args[i].value, findActions) {
				return "find with " + args[i].value
			}
			if among(args[i].value, "-name -iname -path -ipath -regex -printf") && i+1 < len(args) && !args[i+1].glob {
				i++
			}
		}
	case among(program, awks) && has(riskyAwk):
		return "this awk program"
	case program == "jq" && has(func(w shellWord) bool {
		return among(w.value, "-f -L --from-file --rawfile --slurpfile --library-path") || strings.Contains(w.value, "system(")
	}):
		return "this jq program"
	case among(program, "test [ printf") && has(func(w shellWord) bool { return strings.Contains(w.value, "[$") }):
		return "an array subscript"
	}
	return ""
}

func riskyAwk(w shellWord) bool {
	option, _, _ := strings.Cut(w.value, "=")
	packed := strings.ReplaceAll(w.value, " ", "")
	for _, sign := range []string{"system(", "@load", "@include", "/inet", `|"`, `"|`, "|getline", "|&"} {
		if strings.Contains(packed, sign) {
			return true
		}
	}
	return w.glob || among(option, awkOptions) || strings.Contains(packed, "print") && strings.Contains(strings.ReplaceAll(packed[strings.Index(packed, "print"):], "||", ""), "|")
}

// scriptPaths checks the files that a script names. If they all pass, the ruling holds what allows a redirect.
func (j judge) scriptPaths(s *script) (r ruling) {
	if s.opaque != "" {
		return r
	}
	cwd, moves, runsGit, writes := j.cwd, 0, false, false
	for _, c := range s.commands {
		words := unwrapped(c.words, plainWrappers+" env")
		runsGit = runsGit || words[0].value == "git"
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
	if moves > 1 || cwd != j.cwd && (runsGit || writes) {
		r = firmer(r, uncheckable("where this runs after its cd"))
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
