package effect

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// run labels a program with its arguments, and returns what it prints.
func (s site) run(args []string) string {
	if s.depth++; s.depth > 2*maxNesting {
		s.add(Unresolved, "commands nested too deeply", "")
		return shell.Any
	}
	if !s.budget.Spend(commandSteps + len(args)) {
		return shell.Any
	}
	cmd := shell.Command{}
	if s.cmd != nil {
		cmd = *s.cmd
	}
	cmd.Args, cmd.Dir, cmd.Env = args, s.dir, s.env
	s.cmd = &cmd

	word := args[0]
	if prefix, _, open := strings.Cut(word, shell.Rest); open {
		s.anyProgram(prefix)
		return shell.Any
	}
	if strings.Contains(word, "/") && s.elsewhere == "" && slices.Contains(s.boundary.Gate, s.resolve(word)) {
		word = "countersign" // whatever its file is called
	}
	program, names := builtin().find(word)
	s.program, s.option, s.target = program, "", ""
	if !shell.Known(program) || strings.ContainsAny(program, "*?") && names == nil {
		s.add(Unresolved, "the command "+shell.Show(strings.Join(args, " ")), "")
		s.visible(args[1:])
		return shell.Any
	}
	s.splitWords(names)
	start, out := len(s.label.Effects), shell.Any
	isFile := strings.Contains(word, "/") && word[0] != '@' && s.executable(word, args[1:], names != nil)
	switch {
	case program == "find" && !slices.ContainsFunc(args, shell.Open):
		out = s.find(args[1:])
	case program == "tmux" && s.tmuxCommands(args):
	case isFile && s.Live && s.isShellScript(s.resolve(word)): // the project's own, whatever it is called
	case names != nil:
		if strings.HasSuffix(program, "tar") && len(args) > 1 && shell.Known(args[1]) && !strings.HasPrefix(args[1], "-") {
			args = slices.Concat(args[:1], []string{"-" + args[1]}, args[2:]) // its first word is options, dash or no dash
		}
		out = s.invoke(parse(program, names, args[1:]))
	case isFile:
	case wordlist.Has(".py .js .mjs .ts .rb", path.Ext(word)) && exists(s.resolve(word)): // as in uv run x.py
		s.runs(s.resolve(word), s.payload(word))
		s.judge(s.resolve(word), path.Ext(word)[1:], args[1:])
	default:
		s.unknown(program, args[1:])
		s.wrapped(args[1:])
		if strings.Contains(word, "://") {
			s.url(word) // as the argument of a container's entry point
		}
	}
	// A user's entry settles what was unknown, and adds to what is known. It takes nothing else away.
	if program, names := s.own.find(word); names != nil {
		if inv := parse(program, names, args[1:]); inv.entry().Name != "" {
			s.settle(start)
			s.invoke(inv)
		}
	}
	return out
}

// settle drops the Unknown effects that have been found since start.
func (s site) settle(start int) {
	kept := slices.DeleteFunc(s.label.Effects[start:], func(e Effect) bool { return e.Kind == Unknown })
	s.label.Effects = s.label.Effects[:start+len(kept)]
}

func (s site) unknown(what string, args []string) {
	s.add(Unknown, what, "")
	s.visible(args)
}

// invoke labels a call of a program that has entries.
func (s site) invoke(inv *invocation) string {
	p := inv.entry()
	s.inv, s.program, s.dry = inv, inv.title(), s.dry || inv.dry()
	if program, ok := strings.CutPrefix(p.Does, "alias "); ok {
		return s.run(slices.Concat(strings.Fields(program), s.cmd.Args[1:]))
	}
	if s.asksForHelp() {
		if !s.Live && strings.Contains(p.Does, "project .") {
			s.project(".") // many such programs load the project's settings or plugins first
		}
		return shell.Any
	}
	s = s.context()
	if s.Live && inv.tail == nil {
		s.label.Commands = append(s.label.Commands, s.cmd)
	}
	if inv.program == "git" {
		s.gitStarts()
	}
	refine := refinement(s.program)
	for _, o := range inv.options {
		s.option = o.name
		if !s.runsAtRemote(o) {
			s.does(o.does, o.value)
		}
	}
	s.option = ""
	if !s.Live {
		s.hiddenOptions()
	}
	if inv.open != "" {
		s.family()
	}
	for _, o := range inv.unknown {
		s.unknown(s.program+" "+o, nil)
	}
	if inv.open != "" {
		return shell.Any
	}
	s.does(p.Does, "")
	if refine == nil || !refine(s) {
		s.operands(len(inv.operands))
	}
	if inv.tail != nil {
		return s.command(inv.tailRole, inv.tail)
	}
	s.stdin()
	return s.prints()
}

// asksForHelp reports whether the call only prints a program's usage or version.
func (s site) asksForHelp() bool {
	inv, args := s.inv, s.cmd.Args[1:]
	if len(inv.options) != 1 || inv.open != "" || inv.tail != nil || len(inv.operands) > inv.pending() || inv.options[0].name != args[len(args)-1] {
		return false
	}
	switch o := inv.options[0]; o.name {
	case "--help":
		return true
	case "--version":
		return len(args) == 1
	case "-h": // a program with no subcommands often has another use for it
		return o.does == "" && !o.takes && (inv.program == "git" || s.Live && len(inv.names) > 1 && len(inv.words) > 0)
	}
	return false
}

// hiddenOptions labels words that may turn out to be options: a value that isn't known, or the name
// of a file that a pattern finds. That matters for a program whose options can do harm.
func (s site) hiddenOptions() {
	if s.inv.vague && s.elsewhere == "" && slices.ContainsFunc(s.inv.chain, (*Program).hasPowers) {
		s.add(Unknown, s.program+" with a value that could be an option", "")
	}
}

// context applies the words that say where the rest of a call works, and on what.
func (s site) context() site {
	note := func(role, value string) {
		switch role {
		case "dir":
			s.dir = shell.Join(s.dir, value)
			moved := *s.cmd
			moved.Dir, s.cmd = s.dir, &moved
		case "env":
			s.env = append(slices.Clip(s.env), value)
		case "workspace":
			s.packages = append(slices.Clip(s.packages), value)
		case "target":
			s.target = strings.TrimSpace(s.target + " " + value)
		}
	}
	s.inv.each(note)
	for role, value := range statements(s.inv.entry().Does) {
		if role == "workspace" && len(s.packages) == 0 {
			note(role, value)
		}
	}
	return s
}

// each calls f with the role and value of every option and operand.
func (inv *invocation) each(f func(role, value string)) {
	for _, o := range inv.options {
		for role, value := range statements(o.does) {
			f(role, cmp.Or(value, o.value))
		}
	}
	roles := inv.entry().roles()
	for i, operand := range inv.operands {
		f(roles.of(i, len(inv.operands)), operand)
	}
}

// does applies statements. A bare role takes value.
func (s site) does(text, value string) {
	for role, fixed := range statements(text) {
		s.apply(role, cmp.Or(fixed, value), nil)
	}
}

// operands applies each operand's role, as if there were n of them.
func (s site) operands(n int) {
	p, operands := s.inv.entry(), s.inv.operands
	if p.Name == "" && len(operands) == 0 && len(s.inv.options) == 0 && s.inv.open == "" {
		return // with no subcommand, it prints its usage
	}
	roles, words := p.roles(), operands
	if s.inv.open != "" {
		words = append(slices.Clip(words), shell.Rest)
	}
	for i, operand := range operands {
		switch role := roles.of(i, n); {
		case role == "":
			if i == 0 {
				s.program += " " + operand // a subcommand, which a user's label should name
			}
			s.unknown(s.program, operands[i:])
			if s.inv.dashes >= i {
				s.wrapped(append([]string{"--"}, operands[s.inv.dashes:]...))
			}
			return
		case role == "script" && s.inv.runsInline():
			return // these are the arguments of the code, as in sh -c CODE NAME
		case wordlist.Has(p.Operands, "package-script"), role == "script" && p.Stops, wordlist.Has("line remote-shell recipe", role):
			if role == "text" || role == "workspace" {
				continue
			}
			s.apply(role, operand, words[i+1:]) // the rest are its arguments
			return
		default:
			s.apply(role, operand, nil)
		}
	}
}

// runsInline reports whether an option of the call holds code to run.
func (inv *invocation) runsInline() bool {
	return inv.entry().Stops && slices.ContainsFunc(inv.options, func(o given) bool { return o.does == "shell" || o.does == "code" })
}

// opensPrompt reports whether the call starts a program's own prompt, which takes commands from a pipe too.
func (s site) opensPrompt() bool {
	words := slices.Concat(s.inv.said, s.inv.operands)
	if len(words) == 0 {
		return wordlist.Has("nslookup sbt scala kotlin kotlinc clojure", s.inv.program) && len(s.inv.options) == 0
	}
	last := words[len(words)-1]
	return !s.inv.entry().Complete && (wordlist.Has("console dbconsole shell repl tinker ssh", last) || s.inv.program == "rails" && wordlist.Has("c db", last))
}

// stdin labels what a program reads from standard input, if that is what it runs.
func (s site) stdin() {
	role, named := s.inv.entry().Stdin, false
	if role == "" {
		if shell.Open(s.cmd.Input) && s.opensPrompt() {
			s.add(Unknown, "what "+s.program+" does with its input", "")
		}
		return
	}
	s.inv.each(func(r, value string) {
		named = named || wordlist.Has("script code shell sql remote-shell", r) && !isStdin(value)
	})
	if named && !s.inv.has("-s") && (!s.inv.has("-i") || !wordlist.Has("py js", s.inv.entry().Language)) {
		return
	}
	for _, r := range s.cmd.Redirects {
		if !r.Write && wordlist.Has("shell code sql", role) {
			s.script(r.Path, nil)
			return
		}
	}
	if shell.Open(s.cmd.Input) && role != "remote-shell" { // a witness needs this machine's files
		code := "{sh}"
		if role == "code" {
			code = s.payload("x." + s.inv.entry().Language)
		} else if role == "sql" && s.inv.entry().Language == "sql" {
			s.add(RunCode, shell.Rest, "") // the client's own commands start a shell
			code = ".shell {sh}"
		}
		s.label.Examples = append(s.label.Examples, Example{texts: func() []string { return []string{"echo " + shell.Quote(code) + " | {}"} }})
	}
	if s.cmd.Input != "" {
		s.apply(role, s.cmd.Input, nil)
	}
}
