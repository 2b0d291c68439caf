package claude

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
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
	paths := firmer(j.scriptPaths(s), j.criticalRemoval(s, 0))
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
	// Where there is a classifier, no allow rule counts for a test in brackets.
	tests := j.classify && slices.ContainsFunc(s.commands, func(c simpleCommand) bool { return wordlist.Has("[ [[", c.words[0].value) && c.readOnly() })
	for _, text := range []string{s.text, s.chain()} {
		if r := j.exactly(text, risk == "" && !s.blind); r.stand == allowed && !tests {
			return r
		}
	}
	if what := cmp.Or(s.opaque, risk); what != "" {
		return uncheckable(what)
	}
	result, byItself := builtIn(byReadOnly), false
	fed, feeder := false, false // a read-only command is given another's output, and some such other needs a rule
	for _, c := range s.commands {
		r := j.command(c)
		if r.stand != allowed {
			return r
		}
		if leave && r.rule.File == "" {
			return ruling{stand: unlisted, why: "only an allow rule for each command lets it leave the sandbox"}
		}
		byItself = byItself || r.rule.File == ""
		fed = fed || r.rule.File == "" && slices.ContainsFunc(c.words, func(w shellWord) bool { return w.computed() && strings.Contains(w.written, "$(") })
		feeder = feeder || c.inner && !c.readOnly()
		if result.rule.File == "" && r.rule.Text != byReadOnly {
			result = r
		}
	}
	if fed && feeder {
		return uncheckable("what one command gives another")
	}
	writes := slices.ContainsFunc(s.redirects, func(r fileRedirect) bool { return r.write }) && paths.rule.File == ""
	if (byItself || tests || writes && j.classify) && !s.plain {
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

// exactly looks for an allow rule that spells out text. Without orPrefix, "text:*" won't do.
func (j judge) exactly(text string, orPrefix bool) ruling {
	return j.granted(func(set *ruleSet) *rule {
		return set.commands.find(text, func(r *rule) bool { return j.keeps(r) && r.spells(text) && (orPrefix || !r.pattern.open()) })
	})
}

// command decides one simple command whose paths have passed.
func (j judge) command(c simpleCommand) ruling {
	words := unwrapped(c.words, plainWrappers)
	feeds := j.feeds(words)
	r := j.granted(func(set *ruleSet) *rule { return j.forCommand(set, c, words[0].value, !feeds) })
	switch {
	case r.stand == allowed:
		return r
	case !feeds && c.readOnly():
		return builtIn(byReadOnly)
	case j.acceptsEdits() && isAcceptedEdit(c):
		return j.byMode()
	}
	r.why += " this use of " + shell.Show(c.words[0].value)
	return r
}

// feeds reports whether words are an xargs that hands unseen arguments to a program where they matter.
func (j judge) feeds(words []shellWord) bool {
	if words[0].value != "xargs" {
		return false
	}
	inner := wordValues(unwrap("xargs", words[1:]))
	if len(inner) > 1 && inner[0] == "git" {
		return inner[1] == "diff" || strings.HasPrefix(inner[1], "-")
	}
	return len(inner) > 0 && (wordlist.Has(notThroughXargs, inner[0]) ||
		j.guardsReads() && wordlist.Has(checkedReaders+" grep egrep fgrep", inner[0]))
}

func (c simpleCommand) readOnly() bool {
	return keepsReadOnly(c.env) && (len(c.env) == 0 || !wordlist.Has("[ command", c.words[0].value)) && readOnly(bareCommand(c.words))
}

// keepsReadOnly reports whether a command still counts as read-only behind these assignments.
func keepsReadOnly(env []string) bool {
	return !slices.ContainsFunc(env, func(set string) bool {
		name, _, _ := strings.Cut(set, "=")
		return !harmlessAssignment(set) && !wordlist.Has(harmlessVariables, name)
	})
}

// isAcceptedEdit reports whether acceptEdits mode runs a command whose paths have passed.
func isAcceptedEdit(c simpleCommand) bool {
	ascii := !strings.ContainsFunc(c.text, func(r rune) bool { return r > unicode.MaxASCII })
	words := unwrapped(c.words, "timeout nice nohup stdbuf command")
	if words[0].value == "touch" && len(c.env)+len(c.words) > len(words) {
		return false // oddly, it alone counts only if it comes first
	}
	return (wordlist.Has(acceptedCommands, words[0].value) || isSimpleSed(words, true)) && keepsReadOnly(c.env) && ascii && !strings.Contains(c.text, "<<<")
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
)
