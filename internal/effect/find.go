package effect

import (
	"path"
	"slices"
	"strings"

	"countersign/internal/shell"
)

// find labels a whole find command, whose expression is a language of its own, and returns patterns
// for what it prints. They follow -name alone, so they hold all that it finds and perhaps more.
func (s site) find(args []string) string {
	for len(args) > 0 && hasWord("-H -L -P -E", args[0]) {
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
		switch negated := i > 0 && hasWord("! -not", expression[i-1]); {
		case hasWord("-exec -execdir -ok -okdir", word):
			end := slices.IndexFunc(append(slices.Clip(rest), ";"), func(a string) bool { return a == ";" || a == "+" })
			commands, i = append(commands, rest[:end]), i+end+1
		case hasWord("-name -iname", word) && len(rest) > 0 && !negated && (len(rest) < 3 || rest[1] != "-prune" || rest[2] != "-o"):
			names, i = append(names, rest[0]), i+1
		case hasWord("-fprint -fprint0 -fprintf -fls", word) && len(rest) > 0:
			s.write(rest[0], "")
		case hasWord("-o -or ,", word) && (i == 0 || expression[i-1] != "-prune"):
			branches++
		case word == "-delete":
			deletes = true
		case word == "-empty":
			empty = !negated
		}
	}
	found := roots
	if len(names) >= branches {
		found = nil
		for _, root := range roots {
			for _, name := range names {
				found = append(found, path.Join(root, "**", name))
			}
		}
	}
	if deletes && (!empty || branches > 1) {
		s.removeAll(found)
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
