package claude

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"countersign/internal/shell"
)

// shell decides a command for the Bash or Monitor tool. With leave, it asks to run outside the sandbox.
func (j judge) shell(tool, text string, leave bool) ruling {
	s := parseScript(text, j.home)
	if s.opaque == "" { // the agent overlooks a cd to where it already is
		s.commands = slices.DeleteFunc(s.commands, func(c simpleCommand) bool {
			dir, moves := strings.CutPrefix(c.text, "cd ")
			return moves && dir == j.cwd && len(c.env) == 0
		})
	}
	leave = leave && j.sandbox.on && j.sandbox.leavable
	confined := j.sandbox.on && !leave && !j.sandbox.excludes(s)
	r := j.script(tool, s, confined, leave)
	r.confined = confined
	return r
}

func (j judge) script(tool string, s *script, confined, leave bool) ruling {
	paths := firmer(j.criticalRemoval(s, 0), j.scriptPaths(s))
	switch r := firmer(j.heldScript(s), paths); {
	case r.stand >= personal:
		return r
	case confined && j.sandbox.autoAllow && !j.classify && j.mode != modePlan && suitsSandbox(s):
		return builtIn(bySandbox)
	case r.stand >= sensitive:
		return r
	}
	r := paths
	if r.stand == allowed {
		r = j.byCommands(s, paths, leave)
	}
	if (r.stand == allowed || r.hosted) && s.background { // oddly, a job that no rule allows is left to a rule for the whole tool
		return ruling{stand: sensitive, why: "the agent can't check a background job"}
	}
	if whole := j.wholeTool(tool); whole.stand == allowed && !leave {
		return whole
	}
	return r
}

// byCommands decides a script whose paths have passed, by the rules about commands.
func (j judge) byCommands(s *script, paths ruling, leave bool) ruling {
	risk := ""
	for _, c := range s.commands {
		words := unwrapped(c.words, plainWrappers)
		if risk = cmp.Or(risk, riskyForm(words)); words[0].value == "env" {
			risk = cmp.Or(risk, riskyForm(unwrapped(words, plainWrappers+" env")))
		}
	}
	for _, text := range []string{s.text, s.chain()} {
		if r := j.exactly(text, risk == "" && !s.blind); r.stand == allowed {
			return r
		}
	}
	if what := cmp.Or(s.opaque, risk); what != "" {
		return uncheckable(what)
	}
	result, byItself := builtIn(byReadOnly), false
	for _, c := range s.commands {
		r := j.command(c)
		if r.stand != allowed {
			return r
		}
		if leave && r.rule.File == "" {
			return ruling{stand: unlisted, why: "only an allow rule for each command lets it leave the sandbox"}
		}
		byItself = byItself || r.rule.File == ""
		if result.rule.File == "" && r.rule.Text != byReadOnly {
			result = r
		}
	}
	writes := slices.ContainsFunc(s.redirects, func(r fileRedirect) bool { return r.write })
	if (byItself || writes && j.classify) && !s.plain {
		return ruling{stand: unlisted, hosted: true, why: "an app that hosts the agent asks about this syntax, but the agent's own terminal runs it"}
	}
	if result.rule.Text == byReadOnly && paths.rule.Text != "" {
		return paths // what allows the redirect says more
	}
	return result
}

func uncheckable(what string) ruling {
	return ruling{stand: unlisted, why: "the agent can't check " + what}
}

// heldScript looks for a deny or ask rule that matches a script, or any command in it.
func (j judge) heldScript(s *script) ruling {
	if j.deny.commands.exact == nil && j.ask.commands.exact == nil {
		return ruling{}
	}
	r := j.held(func(set *ruleSet) *rule { return set.forWholeScript(s) })
	for _, c := range s.commands {
		texts := slices.Compact(c.disguises())
		next := j.held(func(set *ruleSet) *rule { return set.forAny(texts, false) })
		if next.stand == denied && s.opaque == "" { // an ask that spells out the command beats a wildcard deny
			if exact := j.held(func(set *ruleSet) *rule { return set.forAny(texts, true) }); exact.stand == asked {
				next = exact
			}
		}
		r = firmer(r, next)
	}
	return r
}

// forWholeScript returns a deny or ask rule that spans several commands. Only where there is a
// pipe, or text that the agent can't take apart, may such a rule have a wildcard.
func (set *ruleSet) forWholeScript(s *script) *rule {
	if r := set.forAny([]string{s.text}, !s.blind || len(s.commands) == 1); r != nil || s.piped == "" {
		return r
	}
	return set.commands.find(s.piped, nil)
}

// forAny returns a rule that matches one of texts or, with spelt, that spells one out.
func (set *ruleSet) forAny(texts []string, spelt bool) *rule {
	for _, text := range texts {
		if r := set.commands.find(text, func(r *rule) bool { return !spelt || r.spells(text) }); r != nil {
			return r
		}
	}
	return nil
}

// spells reports whether a rule that matches text is that very text, or that text and ":*".
func (r *rule) spells(text string) bool {
	return !r.pattern.open() || strings.HasSuffix(r.content, ":*") && r.pattern.head() == text
}

// exactly looks for an allow rule that spells out text. Without orPrefix, "text:*" won't do.
func (j judge) exactly(text string, orPrefix bool) ruling {
	return j.granted(func(set *ruleSet) *rule {
		return set.commands.find(text, func(r *rule) bool { return j.keeps(r) && r.spells(text) && (orPrefix || !r.pattern.open()) })
	})
}

// command decides one simple command whose paths have passed.
func (j judge) command(c simpleCommand) ruling {
	words := unwrapped(c.words, plainWrappers)
	feeds := false // xargs hands unseen paths to a program whose paths matter
	if words[0].value == "xargs" {
		if inner := unwrap("xargs", words[1:]); len(inner) > 0 {
			program := inner[0].value
			feeds = among(program, notThroughXargs+" "+evaluators+" "+launchers) ||
				len(inner) > 1 && program == "git" && (inner[1].value == "diff" || strings.HasPrefix(inner[1].value, "-")) ||
				j.guardsReads() && among(program, checkedReaders+" grep egrep fgrep")
		}
	}
	r := j.granted(func(set *ruleSet) *rule { return j.forCommand(set, c, words[0].value, !feeds) })
	switch {
	case r.stand == allowed:
		return r
	case slices.ContainsFunc(c.env, func(set string) bool {
		return !harmlessAssignment(set) && !among(set[:strings.Index(set, "=")], harmlessVariables)
	}):
	case !feeds && readOnly(bareCommand(c.words)):
		return builtIn(byReadOnly)
	case j.acceptsEdits() && len(c.env) == 0 && !strings.Contains(c.text, "<<<") && !strings.ContainsFunc(c.text, func(r rune) bool { return r > unicode.MaxASCII }) &&
		(among(c.words[0].value, acceptedCommands) || isSimpleSed(c.words, true)):
		return j.byMode()
	}
	r.why += " this use of " + shell.Show(c.words[0].value)
	return r
}

// forCommand returns an allow rule for a simple command. With throughXargs, a rule that ends in a
// wildcard also admits its command after a bare xargs.
func (j judge) forCommand(set *ruleSet, c simpleCommand, program string, throughXargs bool) *rule {
	for _, text := range c.spellings() {
		// A wildcard at the end of a program's name doesn't stretch to an assignment, or out of a folder.
		first, _, _ := strings.Cut(text, " ")
		fits := func(r *rule) bool {
			head := r.pattern.head()
			return j.keeps(r) && (head == "" ||
				(!strings.Contains(first, "=") || strings.Contains(head, "=")) && (!strings.Contains(program, "/../") || strings.Contains(head, program)))
		}
		if r := set.commands.find(text, fits); r != nil {
			return r
		}
		if inner, ok := strings.CutPrefix(text, "xargs "); ok && throughXargs {
			if r := set.commands.find(inner, func(r *rule) bool { return j.keeps(r) && r.pattern.endsOpen() }); r != nil {
				return r
			}
		}
	}
	return nil
}

const (
	// acceptedCommands need no rule in acceptEdits mode.
	acceptedCommands = "mkdir touch rm rmdir cp"
	// notThroughXargs are the programs whose allow rule doesn't also admit "xargs PROGRAM".
	notThroughXargs = "find awk gawk mawk nawk sed sort jq rg uniq file man cp mv rm rmdir mkdir touch tee"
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
		program == "env" && len(args) > 0 && isShortOption(args[0].value, "aCP"),
		program == "env" && has(func(w shellWord) bool { return strings.HasPrefix(w.value, "-S") }):
		return "what " + program + " runs"
	case program == "find":
		for i := 0; i < len(args); i++ {
			if args[i].glob || args[i].computed() || among(args[i].value, findActions) {
				return "find with " + args[i].value
			}
			if among(args[i].value, "-name -iname -path -ipath -regex -printf -newer") && i+1 < len(args) && !args[i+1].glob {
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
	_, printed, _ := strings.Cut(packed, "print")
	return w.glob || w.computed() || among(option, awkOptions) || strings.Contains(strings.ReplaceAll(printed, "||", ""), "|")
}
