package effect

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// find labels a whole find command, whose expression is a language of its own, and returns patterns
// for what it prints. They follow -name alone, so they hold all that it finds and perhaps more.
func (s site) find(args []string) string {
	for len(args) > 0 && wordlist.Has("-H -L -P -E", args[0]) {
		args = args[1:]
	}
	n := slices.IndexFunc(append(slices.Clip(args), "-"), func(a string) bool { return strings.HasPrefix(a, "-") || a == "(" || a == "!" })
	roots, expression := args[:n], args[n:]
	if n == 0 {
		roots = []string{"."}
	}
	var names []string
	var commands [][]string
	branches, deletes, empty := 1, false, false
	for i := 0; i < len(expression); i++ {
		word, rest := expression[i], expression[i+1:]
		switch negated := i > 0 && wordlist.Has("! -not", expression[i-1]); {
		case wordlist.Has("-exec -execdir -ok -okdir", word):
			end := slices.IndexFunc(append(slices.Clip(rest), ";"), func(a string) bool { return a == ";" || a == "+" })
			commands, i = append(commands, rest[:end]), i+end+1
		case wordlist.Has("-name -iname", word) && len(rest) > 0 && !negated && (len(rest) < 3 || rest[1] != "-prune" || rest[2] != "-o"):
			names, i = append(names, rest[0]), i+1
		case wordlist.Has("-fprint -fprint0 -fprintf -fls", word) && len(rest) > 0:
			s.write(rest[0], "")
		case wordlist.Has("-o -or ,", word) && (i == 0 || expression[i-1] != "-prune"):
			branches++
		case word == "-delete":
			deletes = true
		case word == "-empty":
			empty = !negated
		}
	}
	found := roots
	if len(names) >= branches && len(names)*len(roots) <= maxFollowed {
		found = nil
		for _, root := range roots {
			for _, name := range names {
				found = append(found, path.Join(root, "**", name))
			}
		}
	}
	if deletes && (!empty || branches > 1) {
		for _, name := range found {
			s.remove(name)
		}
	}
	for _, command := range commands {
		if len(command) > 0 {
			s.each(command, "{}", found)
		}
	}
	if len(commands) > 0 || slices.Contains(expression, "-printf") {
		return shell.Any
	}
	return strings.Join(found, "\n") + "\n"
}

// refineFd gives the command what fd finds. That follows -e alone, so it may be more.
func refineFd(s site) bool {
	inv, found := s.inv, []string{}
	roots := inv.operands[min(1, len(inv.operands)):]
	if len(roots) == 0 {
		roots = []string{"."}
	}
	for _, root := range roots {
		if extension, ok := inv.value("-e", "--extension"); ok {
			root += "/**/*." + extension
		}
		found = append(found, root)
	}
	if inv.tail != nil && !slices.ContainsFunc(inv.tail, shell.Open) {
		s.each(inv.tail, "{}", found)
		inv.tail = nil
	}
	return true
}

// refineXargs gives the command the words of its input.
func refineXargs(s site) bool {
	inv, words := s.inv, strings.Fields(s.cmd.Input)
	if len(inv.tail) == 0 {
		return false
	}
	if inv.replaces() != "" || inv.has("-0", "--null", "-d", "--delimiter") {
		words = strings.FieldsFunc(s.cmd.Input, func(r rune) bool { return r == '\n' || r == 0 })
	}
	if len(words) == 0 || inv.has("-a", "--arg-file") {
		words = []string{shell.Any}
	}
	known := len(s.label.Examples)
	s.each(inv.tail, cmp.Or(inv.replaces(), "\x00"), words)
	if !slices.ContainsFunc(inv.tail, shell.Open) {
		s.reword(known, func(e *Example) { // the caller can only give arguments through the pipe
			texts := e.texts
			e.texts = func() (piped []string) {
				for _, text := range texts() {
					if args, ok := strings.CutPrefix(text, "{} "); ok && !strings.Contains(args, `"`) {
						piped = append(piped, `echo "`+args+`" | {}`)
					}
				}
				return piped
			}
		})
	}
	inv.tail = nil
	return true
}

func (inv *invocation) replaces() string {
	if inv.has("-i") {
		return "{}"
	}
	marker, _ := inv.value("-I", "-J")
	return marker
}

// each runs command with each word in the place of marker or, if it has no marker, with them all after it.
func (s site) each(command []string, marker string, words []string) {
	inner := *s.cmd
	inner.Input, s.cmd = "", &inner
	if !slices.ContainsFunc(command, func(arg string) bool { return strings.Contains(arg, marker) }) {
		s.run(slices.Concat(command, words))
		return
	}
	if len(words) > maxFollowed {
		words = []string{shell.Any}
	}
	for _, word := range words {
		if strings.Contains(word, "*") {
			inner.Patterns = []string{word}
		}
		args := slices.Clone(command)
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], marker, word)
		}
		s.run(args)
	}
}
