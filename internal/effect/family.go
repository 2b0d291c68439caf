package effect

import (
	"maps"
	"path"
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// family labels all that the caller could go on to say.
func (s site) family() {
	inv := s.inv
	if p := inv.entry(); p.Leading && p.Operands == "" && inv.settled {
		// Past a subcommand that the catalog lacks, the program's own options don't apply.
		if inv.program != "git" || !refineAlias(s) {
			s.operands(len(inv.operands))
		}
		return
	}
	prefix, _, _ := strings.Cut(inv.open, shell.Rest)
	plain := len(inv.options) == 0 && len(inv.operands) == inv.pending() && s.shells <= 1
	type branch struct {
		name
		fill string
	}
	var branches []branch
	for n := range inv.longer {
		if n.words[0] == "**" && len(inv.words) > 0 && inv.words[0] != "**" && !inv.entry().Complete {
			continue // gcloud info has no subcommands, and with any arguments it is unknown anyway
		}
		if rest, ok := after(n.words, inv.said); ok && !inv.settled && len(rest) > 0 {
			if fill, ok := complete(rest, prefix); ok {
				branches = append(branches, branch{n, fill})
			}
		}
	}
	// After `git status*` the next word is a subcommand; after `git *` it may be anything.
	begun := prefix != "" && prefix[0] != '-' && len(branches) > 0
	anyWordFits := len(inv.said) > 0 && slices.ContainsFunc(branches, func(b branch) bool { return b.fill == "*" })
	named := begun || anyWordFits
	if p := inv.entry(); !named || p.Operands != "" {
		s.choices(prefix)
		if s.shells <= 1 || prefix == "" { // a script that puts an argument inside a word would spoil an example
			s.label.Examples = append(s.label.Examples, Example{"", plain && prefix == "", func() []string { return p.Examples }})
		}
	}
	for _, b := range branches {
		s.label.Examples = append(s.label.Examples, Example{b.fill, plain, func() []string { return b.get().Examples }})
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
	roles := p.roles()
	if p.Stops && len(inv.operands) > 0 && wordlist.Has("script package-script", roles.of(0, 1)) {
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
