package effect

import (
	"cmp"
	"path"
	"strings"

	"countersign/internal/shell"
)

// justfile is as much of one as says which commands a recipe runs.
type justfile struct {
	first   string
	vars    map[string]string
	recipes map[string]*justRecipe
}

type justRecipe struct {
	params, needs []string
	lines         []string
	done          bool
}

// refineJust judges the first recipe when the call names none.
func refineJust(s site) bool {
	if len(s.inv.operands) == 0 && s.inv.tail == nil {
		s.recipe("", nil)
	}
	return false
}

// recipe labels a recipe of the justfile, and those that it needs. The words after its arguments are more recipes.
func (s site) recipe(name string, args []string) {
	if s.elsewhere != "" || shell.Open(name) {
		return
	}
	file := s.nearest("justfile", "Justfile", ".justfile")
	if s.inv != nil {
		if named, ok := s.inv.value("-f", "--justfile"); ok {
			file = s.resolve(named)
		}
	}
	s.enter(file, name, func(text string) {
		j := readJustfile(text)
		s.dir, s.inv = path.Dir(file), nil
		s.follow(j, cmp.Or(name, j.first), args)
	})
}

func readJustfile(text string) justfile {
	j := justfile{vars: map[string]string{}, recipes: map[string]*justRecipe{}}
	var current *justRecipe
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		head, rest, colon := strings.Cut(line, ":")
		switch words := strings.Fields(strings.TrimPrefix(head, "@")); {
		case line[0] == ' ' || line[0] == '\t':
			if current != nil {
				current.lines = append(current.lines, strings.TrimSpace(line))
			}
		case !colon || len(words) == 0 || line[0] == '#' || line[0] == '[':
		case words[0] == "alias" && len(words) == 2:
			j.recipes[words[1]] = &justRecipe{needs: strings.Fields(rest)}
		case strings.HasPrefix(rest, "="):
			if value := strings.TrimSpace(rest[1:]); strings.Count(value, `"`)+strings.Count(value, "'") == 2 && strings.IndexAny(value, `"'`) == 0 {
				j.vars[words[len(words)-1]] = strings.Trim(value, `"'`)
			}
		default:
			rest, _, _ = strings.Cut(rest, "#")
			current = &justRecipe{params: words[1:], needs: strings.FieldsFunc(rest, func(r rune) bool { return strings.ContainsRune(" \t\n()&", r) })}
			j.recipes[words[0]], j.first = current, cmp.Or(j.first, words[0])
		}
	}
	return j
}

func (s site) follow(j justfile, name string, args []string) {
	if r := j.recipes[name]; r != nil && !r.done && s.budget.Spend(commandSteps) {
		r.done = true
		for _, need := range r.needs {
			s.follow(j, need, nil)
		}
		for _, param := range r.params {
			key, value, optional := strings.Cut(strings.TrimLeft(param, "*+$"), "=")
			switch many := param[0] == '*' || param[0] == '+'; {
			case many:
				j.vars[key], args = shell.Line(args...), nil
			case len(args) > 0:
				j.vars[key], args = args[0], args[1:]
			case optional:
				j.vars[key] = strings.Trim(value, `"'`)
			}
		}
		s.recipeLines(j, r.lines)
	}
	if len(args) > 0 {
		s.follow(j, args[0], args[1:])
	}
}

func (s site) recipeLines(j justfile, lines []string) {
	fill := func(text string) string {
		return interpolated(text, "{{", "}}", func(name string) string {
			if value, ok := j.vars[strings.TrimSpace(name)]; ok && s.budget.Spend(len(value)/bytesPerStep) {
				return value
			}
			return shell.Any
		})
	}
	script := fill(strings.Join(lines, "\n"))
	if !s.Live && strings.Contains(script, shell.Any) { // such as what a command in backticks prints
		s.add(Splice, shell.Any, "")
		s.add(Splice, "the repository's refs", Refs)
	}
	switch {
	case !strings.HasPrefix(script, "#!"):
		for _, line := range lines {
			s.shell(fill(strings.TrimLeft(line, "@-")), nil)
		}
	case isShell(lines[0]):
		s.shell(script, nil)
	default:
		s.code(script, s.dir+"/justfile", "")
	}
}
