package effect

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"countersign/internal/shell"
)

// run labels a program with its arguments, and returns what it prints.
func (s site) run(args []string) string {
	if s.depth++; s.depth > 2*maxNesting {
		s.add(Unresolved, "commands nested too deeply", "")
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
	start, out := len(s.label.Effects), shell.Any
	isFile := strings.Contains(word, "/") && word[0] != '@' && s.executable(word, args[1:], names != nil)
	switch {
	case program == "find" && !slices.ContainsFunc(args, shell.Open):
		out = s.find(args[1:])
	case names != nil:
		if strings.HasSuffix(program, "tar") && len(args) > 1 && shell.Known(args[1]) && !strings.HasPrefix(args[1], "-") {
			args = slices.Concat(args[:1], []string{"-" + args[1]}, args[2:]) // its first word is options, dash or no dash
		}
		out = s.invoke(parse(program, names, args[1:]))
	case isFile:
	case hasWord(".py .js .mjs .ts .rb", path.Ext(word)) && exists(s.resolve(word)): // as in uv run x.py
		s.runs(s.resolve(word), s.payload(word))
		s.judge(s.resolve(word), path.Ext(word)[1:], args[1:])
	default:
		s.unknown(program, args[1:])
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
	p, args := inv.entry(), s.cmd.Args[1:]
	s.inv, s.program, s.dry = inv, inv.title(), s.dry || inv.dry()
	if n := len(args); n > 0 && inv.open == "" && inv.tail == nil && len(inv.operands) <= inv.pending() &&
		(n == 1 && args[0] == "--version" || (args[n-1] == "--help" || args[n-1] == "-h" && inv.program == "git") && len(inv.options) == 1) {
		if inv.program == "pytest" && !s.Live {
			s.project(".") // it loads conftest.py first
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
		s.does(o.does, o.value)
	}
	s.option = ""
	if inv.open != "" {
		s.family()
		return shell.Any
	}
	for _, o := range inv.unknown {
		s.unknown(s.program+" "+o, nil)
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
		case "target":
			s.target = strings.TrimSpace(s.target + " " + value)
		}
	}
	s.inv.each(note)
	return s
}

// each calls f with the role and value of every option and operand.
func (inv *invocation) each(f func(role, value string)) {
	for _, o := range inv.options {
		for role, value := range statements(o.does) {
			f(role, cmp.Or(value, o.value))
		}
	}
	for i, operand := range inv.operands {
		f(inv.entry().role(i, len(inv.operands)), operand)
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
	for i, operand := range operands {
		rest := operands[i+1:]
		if s.inv.open != "" {
			rest = append(slices.Clip(rest), shell.Rest)
		}
		switch role := p.role(i, n); {
		case role == "":
			if i == 0 {
				s.program += " " + operand // a subcommand, which a user's label should name
			}
			s.unknown(s.program, operands[i:])
			return
		case role == "script" && s.inv.runsInline():
			return // these are the arguments of the code, as in sh -c CODE NAME
		case role == "package-script", role == "script" && p.Stops, role == "remote-shell", role == "sql" && strings.HasPrefix(s.program, "redis"):
			s.apply(role, operand, rest)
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

// stdin labels what a program reads from standard input, if that is what it runs.
func (s site) stdin() {
	role, named := s.inv.entry().Stdin, false
	if role == "" {
		return
	}
	s.inv.each(func(r, value string) {
		named = named || hasWord("script code shell sql remote-shell", r) && !isStdin(value)
	})
	if named && !s.inv.has("-s") && (!s.inv.has("-i") || !hasWord("py js", s.inv.entry().Language)) {
		return
	}
	for _, r := range s.cmd.Redirects {
		if !r.Write && hasWord("shell code sql", role) {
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

// family labels all that the caller could go on to say.
func (s site) family() {
	inv := s.inv
	prefix, _, _ := strings.Cut(inv.open, shell.Rest)
	plain := len(inv.options) == 0 && len(inv.operands) == inv.pending() && s.shells <= 1
	type branch struct {
		name
		fill string
	}
	var branches []branch
	for n := range inv.longer {
		if rest, ok := after(n.words, inv.said); ok && !inv.settled && len(rest) > 0 {
			if fill, ok := complete(rest, prefix); ok {
				branches = append(branches, branch{n, fill})
			}
		}
	}
	// After `git status*` the next word is a subcommand; after `git *` it may be anything.
	named := prefix != "" && prefix[0] != '-' && len(branches) > 0 || len(inv.said) > 0 && slices.ContainsFunc(branches, func(b branch) bool { return b.fill == "*" })
	if p := inv.entry(); !named || p.Operands != "" {
		s.choices(prefix)
		s.label.Examples = append(s.label.Examples, Example{"", plain && prefix == "", func() []string { return p.Examples }})
	}
	for _, b := range branches {
		s.label.Examples = append(s.label.Examples, Example{b.fill, plain, func() []string { return b.program().Examples }})
		if !s.runsAnything() {
			sub := *inv
			sub.enter(b.name)
			s.inv, s.program = &sub, strings.Join(slices.Concat([]string{inv.program}, inv.said, []string{prefix + b.fill}), " ")
			s.choices("")
		}
	}
}

// complete returns what a caller must add to prefix to say words.
func complete(words []string, prefix string) (string, bool) {
	var said []string
	for i, word := range words {
		alternatives := strings.Split(word, "|")
		if i == 0 && prefix != "" && prefix[0] != '-' {
			alternatives = slices.DeleteFunc(alternatives, func(a string) bool {
				head, _, wild := strings.Cut(a, "*")
				return !strings.HasPrefix(a, prefix) && (!wild || !strings.HasPrefix(prefix, head))
			})
			if len(alternatives) == 0 {
				return "", false
			}
			alternatives[0] = strings.TrimPrefix(alternatives[0], prefix)
		}
		said = append(said, alternatives[0])
	}
	return strings.Join(said, " "), true
}

// runsAnything reports whether the caller can already choose the code, so that no label could add to that.
func (s site) runsAnything() bool {
	return slices.ContainsFunc(s.label.Effects, func(e Effect) bool { return e.Kind == RunCode && shell.Open(e.Target) })
}

// choices gives the caller's value to every option and operand that one entry still takes.
func (s site) choices(prefix string) {
	inv, p := s.inv, s.inv.entry()
	s.does(p.Does, "")
	s.operands(len(inv.operands) + len(p.Operands))
	roles := strings.Fields(p.Operands)
	if p.Stops && len(inv.operands) > 0 && hasWord("script package-script", p.role(0, 1)) {
		return // the rest belongs to the script, which has been given it
	}
	for i, role := range roles {
		if repeats := strings.Contains(strings.Join(roles[:i+1], " "), "..."); repeats || i >= len(inv.operands) {
			value := shell.Rest
			if i == len(inv.operands) && !repeats && !strings.HasPrefix(prefix, "-") {
				value = prefix + shell.Rest
			}
			s.apply(strings.TrimSuffix(role, "..."), value, []string{shell.Rest})
		}
	}
	for role, value := range statements(p.Open) {
		s.apply(role, chosen(value), nil)
	}
	if p.Stdin != "" && len(inv.operands) == 0 {
		s.apply(p.Stdin, shell.Rest, nil)
	}
	if !p.Complete {
		s.add(Unknown, s.program+" with any arguments", "")
	}
	if inv.ended {
		return
	}
	for _, p := range inv.chain {
		for _, spellings := range slices.Sorted(maps.Keys(p.Options)) {
			s.option, _, _ = strings.Cut(spellings, " ")
			s.does(p.Options[spellings], shell.Rest)
		}
	}
}

// reword changes the examples that have been found since start.
func (s site) reword(start int, change func(*Example)) {
	for i := start; i < len(s.label.Examples); i++ {
		change(&s.label.Examples[i])
	}
}

// launchers are programs that most machines have, and that run or send what they are given.
const launchers = "sh bash curl python3 node perl git make sed wget ruby awk"

// anything labels a place where the caller can name any command, after adding fill.
func (s site) anything(fill string) {
	s.add(RunCode, shell.Rest, "")
	for program := range strings.FieldsSeq(launchers) {
		if names := builtin().names(program); len(names) > 0 {
			s.label.Examples = append(s.label.Examples, Example{fill + program, s.depth <= 1, func() []string { return parse(program, names, nil).entry().Examples }})
		}
	}
}

// anyProgram labels a command whose first word starts with prefix.
func (s site) anyProgram(prefix string) {
	switch {
	case prefix == "":
		s.anything("")
	case strings.Contains(prefix, "/"):
		s.runs(path.Dir(s.resolve(prefix+"x"))+"/**", "")
		s.add(Unknown, "programs whose paths start with "+prefix, "")
	default:
		for _, program := range builtin().starting(prefix) {
			known := len(s.label.Examples)
			s.run([]string{program, shell.Rest})
			s.reword(known, func(e *Example) { e.Fill = program[len(prefix):] + " " + e.Fill })
		}
		s.program = prefix
		s.add(Unknown, "programs whose names start with "+prefix, "")
	}
}
