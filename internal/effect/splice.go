package effect

import (
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// Text that is put into code can add to the code. For a check that is a Splice, which counts
// where the agent has a say in the text.

// splices labels code that may have a value, or the name of a file, put into it.
func (s site) splices(code string) {
	if s.Live {
		return
	}
	if strings.Contains(code, shell.Any) {
		s.add(Splice, shell.Any, "")
	}
	if s.cmd != nil && slices.ContainsFunc(s.cmd.Patterns, func(pattern string) bool { return strings.Contains(code, pattern) }) {
		s.add(Unknown, "code that holds the name of a file", "")
	}
}

// splitWords labels a value without quotes, any word of which may be an option. That matters for a
// program whose options can do harm, and for test, whose -v runs the command in a[$(command)].
func (s site) splitWords(names []name) {
	if s.Live || !s.cmd.Splits || s.elsewhere != "" {
		return
	}
	args := s.cmd.Args[1:]
	if wordlist.Has("test [", s.program) || slices.ContainsFunc(parse(s.program, names, args).chain, (*Program).hasPowers) {
		s.add(Splice, shell.Blur(strings.Join(args, " ")), "")
	}
}

// refineLet knows that arithmetic runs the command in a "number" such as a[$(command)].
func refineLet(s site) bool {
	s.splices(strings.Join(s.inv.operands, " "))
	return true
}

// pasted is something of the project's that make puts into a recipe as it is, with no quotes.
type pasted struct {
	mark   string // what shows that a recipe may hold it
	target string
	scope  Scope
}

// pastesNames notes the patterns among words, which make turns into the names of files.
func (m *makefile) pastesNames(words string) {
	for word := range strings.FieldsSeq(words) {
		if !m.Live && strings.Contains(word, "*") && m.budget.Spend(1) {
			m.pasted = append(m.pasted, pasted{mark: "*", target: widen(m.resolve(word))})
		}
	}
}

// pastesOutput notes the names that a command may have printed.
func (m *makefile) pastesOutput(command, out string) {
	m.pastesNames(out)
	if m.Live || shell.Known(out) && out != "HEAD" {
		return
	}
	mark := out
	if !shell.Known(out) {
		mark = shell.Any
	}
	for word := range strings.FieldsSeq(command) {
		switch word {
		case "git":
			m.pasted = append(m.pasted, pasted{mark, "the repository's refs", Refs})
		case "ls", "ls-files", "find", "fd", "--name-only":
			m.pasted = append(m.pasted, pasted{mark: mark, target: m.dir + "/**"})
		}
	}
}

// spliceInto labels what a recipe has had put into it.
func (m *makefile) spliceInto(recipe string) {
	if !m.Live && strings.Contains(recipe, shell.Any) {
		m.add(Splice, shell.Any, "")
	}
	for _, p := range m.pasted {
		if m.budget.Spend(1) && strings.Contains(recipe, p.mark) {
			m.add(Splice, p.target, p.scope)
		}
	}
}
