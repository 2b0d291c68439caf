package effect

import (
	"path"
	"strconv"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// expand fills in variables and functions, and labels what those run. A pattern of files stands for its matches.
func (m *makefile) expand(text string) string {
	if !strings.Contains(text, "$") {
		return text
	}
	m.depth++
	defer func() { m.depth-- }()
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found || rest == "" {
			m.budget.Spend(out.Len() / bytesPerStep)
			return out.String()
		}
		if m.depth > 2*maxNesting || out.Len() > shell.MaxText || !m.budget.Spend(1) {
			m.add(Unresolved, "a Makefile that is too much to follow", "")
			return shell.Any
		}
		reference := rest[:1]
		if text = rest[1:]; reference == "(" || reference == "{" {
			end := closing(rest)
			reference, text = rest[1:end], rest[min(end+1, len(rest)):]
		}
		out.WriteString(m.reference(reference))
	}
}

// reference returns the value of what stands in $(...).
func (m *makefile) reference(text string) string {
	if function, args, ok := cutOutside(text, ' '); ok && !strings.Contains(function, ":") {
		return m.function(function, args)
	}
	name, change, changes := strings.Cut(m.expand(text), ":")
	if changes {
		from, to, _ := strings.Cut(change, "=")
		if !strings.Contains(from, "%") {
			from, to = "%"+from, "%"+to
		}
		return substitute(from, to, m.reference(name))
	}
	switch value, set := m.vars[name]; {
	case name == "$":
		return name
	case set:
		return m.expand(value)
	case isNumber(name):
		return "" // an argument that a call leaves out
	case strings.ContainsAny(name, "@<^*?-./") || !shell.Known(name):
		return shell.Any
	}
	if value, ok := m.cmd.Getenv(name); ok {
		return value
	}
	return "${" + name + "}" // from the environment
}

func (m *makefile) function(name, text string) string {
	var args []string
	for more := true; more; {
		var arg string
		arg, text, more = cutOutside(text, ',')
		args = append(args, arg)
	}
	if name == "foreach" && len(args) > 2 {
		return eachWord(m.expand(args[1]), func(word string) string {
			m.vars[strings.TrimSpace(args[0])] = word
			return m.expand(strings.Join(args[2:], ","))
		})
	}
	for i := range args {
		args[i] = m.expand(args[i])
	}
	all, last := strings.Join(args, ","), args[len(args)-1]
	switch {
	case name == "shell":
		return m.output(all)
	case name == "eval":
		m.read(all)
		return ""
	case name == "call":
		for i := range 10 {
			if delete(m.vars, strconv.Itoa(i)); i < len(args) {
				m.vars[strconv.Itoa(i)] = strings.ReplaceAll(args[i], "$", "$$")
			}
		}
		return m.reference(strings.TrimSpace(args[0]))
	case name == "file" && strings.HasPrefix(all, ">"):
		m.write(strings.Trim(args[0], "> "), "")
		return ""
	case name == "file":
		m.runs(m.resolve(strings.Trim(all, "< ")), "") // its text becomes part of the Makefile
	case wordlist.Has("info warning error", name):
		return ""
	case name == "if" && len(args) > 1 && m.Live:
		if strings.TrimSpace(args[0]) != "" && shell.Known(args[0]) || len(args) == 2 {
			return args[1]
		}
	case name == "wildcard":
		m.pastesNames(last)
		return last
	case wordlist.Has("strip sort filter filter-out firstword lastword", name):
		return last // which holds all of the value, and perhaps more
	case name == "patsubst" && len(args) == 3:
		return substitute(strings.TrimSpace(args[0]), strings.TrimSpace(args[1]), last)
	case name == "subst" && len(args) == 3 && args[0] != "" && len(args[1])*len(last) < shell.MaxText:
		return strings.ReplaceAll(last, args[0], args[1])
	case name == "addprefix" && len(args) == 2:
		return substitute("%", strings.TrimSpace(args[0])+"%", last)
	case name == "addsuffix" && len(args) == 2:
		return substitute("%", "%"+strings.TrimSpace(args[0]), last)
	case !shell.Known(last):
	case name == "dir":
		return eachWord(last, func(word string) string { return path.Dir(word) + "/" })
	case name == "notdir":
		return eachWord(last, path.Base)
	case name == "basename":
		return eachWord(last, func(word string) string { return strings.TrimSuffix(word, path.Ext(word)) })
	case name == "abspath" || name == "realpath":
		return eachWord(last, m.resolve)
	}
	return shell.Any
}

// output labels a command that runs while the Makefile is read, even in a rehearsal, and returns what it prints.
func (m *makefile) output(command string) string {
	if _, ok := m.printed[command]; !ok {
		s := m.site
		s.dry = false
		m.printed[command] = strings.Join(strings.Fields(s.shell(command, nil)), " ")
		m.pastesOutput(command, m.printed[command])
	}
	return m.printed[command]
}

// substitute does what patsubst does.
func substitute(from, to, words string) string {
	head, tail, _ := strings.Cut(from, "%")
	return eachWord(words, func(word string) string {
		stem, starts := strings.CutPrefix(word, head)
		if stem, ends := strings.CutSuffix(stem, tail); starts && ends {
			return strings.Replace(to, "%", stem, 1)
		}
		return word
	})
}

func eachWord(words string, change func(string) string) string {
	var out strings.Builder
	for word := range strings.FieldsSeq(words) {
		if out.WriteString(" " + change(word)); out.Len() > shell.MaxText {
			return shell.Any
		}
	}
	return strings.TrimPrefix(out.String(), " ")
}

// closing returns the index of the bracket that closes the one that text starts with.
func closing(text string) int {
	depth := 0
	for i, c := range text {
		switch c {
		case '(', '{':
			depth++
		case ')', '}':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return len(text)
}

// cutOutside is strings.Cut at the first mark that is outside every $(...).
func cutOutside(text string, mark byte) (before, after string, found bool) {
	for i := 0; i < len(text); i++ {
		if text[i] == mark {
			return text[:i], text[i+1:], true
		}
		if strings.HasPrefix(text[i:], "$(") || strings.HasPrefix(text[i:], "${") {
			i += 1 + closing(text[i+1:])
		}
	}
	return text, "", false
}
