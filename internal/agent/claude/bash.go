package claude

import (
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
	case confined && j.sandbox.autoAllow && !j.classify && j.mode != modePlan && suitsSandbox(s):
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
	for _, text := range []string{s.text, s.chain()} {
		if r := j.exactly(text); r.stand == allowed {
			return r
		}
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
		if leave && r.rule.File == "" {
			return ruling{stand: unlisted, why: "only an allow rule for each command lets it leave the sandbox"}
		}
		if result.rule.File == "" && r.rule.Text != byReadOnly {
			result = r
		}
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
			return j.keeps(r) && (!r.pattern.open() || strings.HasSuffix(r.content, ":*") && r.pattern.head() == text && !among(text, evaluators))
		})
	})
}

// command decides one simple command whose paths have passed.
func (j judge) command(s *script, c simpleCommand) ruling {
	words := unwrapped(c.words, plainWrappers)
	if what := riskyForm(words); what != "" {
		if r := j.exactly(c.text); r.stand == allowed && !among(words[0].value, evaluators) {
			return r
		}
		return uncheckable(what)
	}
	feeds := false // xargs hands unseen paths to a program whose paths matter
	if words[0].value == "xargs" {
		if inner := unwrap("xargs", words[1:]); len(inner) > 0 {
			program := inner[0].value
			feeds = among(program, notThroughXargs+" "+evaluators+" "+launchers) ||
				len(inner) > 1 && program == "git" && inner[1].value == "diff" ||
				j.guardsReads() && among(program, checkedReaders+" grep egrep fgrep")
		}
	}
	r := j.granted(func(set *ruleSet) *rule { return j.forCommand(set, c, words[0].value, !feeds) })
	switch {
	case r.stand == allowed:
		return r
	case s.plain && !feeds && readOnly(unwrapped(c.words, "timeout command builtin noglob")):
		return builtIn(byReadOnly)
	case j.acceptsEdits() && len(c.env) == 0 && (among(c.words[0].value, acceptedCommands) || isSimpleSed(c.words, true)):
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
		program == "env" && has(func(w shellWord) bool { return strings.HasPrefix(w.value, "-S") }):
		return "what " + program + " runs"
	case among(program, "cp mv") && has(func(w shellWord) bool { return strings.HasPrefix(w.value, "-") }):
		return "what " + program + " changes when it has options"
	case program == "find":
		for i := 0; i < len(args); i++ {
			if args[i].glob || among(args[i].value, findActions) {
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
	return w.glob || among(option, awkOptions) || strings.Contains(strings.ReplaceAll(printed, "||", ""), "|")
}
