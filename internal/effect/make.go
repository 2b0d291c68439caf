package effect

import (
	"path"
	"slices"
	"strings"

	"countersign/internal/glob"
	"countersign/internal/shell"
)

// makefile is as much of a Makefile as says which commands a target runs.
type makefile struct {
	vars  map[string]string
	rules []*makeRule
	eager []string // commands that run while it is read
	files []string // those that it includes
}

type makeRule struct {
	targets, needs []string
	recipe         []string
	busy           bool
}

// refineMake judges the default target when the call names none.
func refineMake(s site) bool {
	if !slices.ContainsFunc(s.inv.operands, func(o string) bool { return !strings.Contains(o, "=") }) {
		s.makeTarget("")
	}
	return false
}

// makeTarget labels the recipes of a target and of all that it needs. "" is the default target.
func (s site) makeTarget(target string) {
	if strings.Contains(target, "=") || s.elsewhere != "" {
		return
	}
	if shell.Open(target) {
		s.add(RunCode, shell.Rest, "") // an operand can set SHELL, or hold $(shell ...)
		return
	}
	names := []string{"GNUmakefile", "makefile", "Makefile"}
	m := &makefile{vars: map[string]string{"MAKE": "make", "CURDIR": s.dir, "RM": "rm -f", "CC": "cc", "CXX": "c++"}}
	var overrides []string
	if s.inv != nil {
		if file, ok := s.inv.value("-f", "--file", "--makefile"); ok {
			names = []string{file}
		}
		overrides = s.inv.operands
	}
	if !shell.Known(target + s.dir) {
		s.add(Unresolved, "the make target "+shell.Show(target), "")
	}
	s.inv = nil
	for _, name := range names {
		file := s.resolve(name)
		s.runs(file, makePayload)
		if _, ok := s.content(file); ok {
			s.enter(file, target, func(text string) {
				s.readMakefile(m, text)
				for _, operand := range overrides {
					if name, value, ok := strings.Cut(operand, "="); ok {
						m.vars[name] = value
					}
				}
				// Make first brings its own files up to date.
				done := map[string]bool{}
				for _, goal := range append(m.files, target) {
					s.build(m, goal, done)
				}
				if sh := m.expand(m.vars["SHELL"], 0); !s.Live && shell.Known(sh) && sh != "" {
					s.shell(sh+" -c :", nil)
				}
				for i := 0; i < len(m.eager) && i < maxFollowed; i++ {
					s.shell(m.eager[i], nil)
				}
			})
			return
		}
	}
}

const makePayload = "$(shell {sh})\n"

func (s site) readMakefile(m *makefile, text string) {
	if text == shell.Any {
		s.add(Unresolved, "the content of a Makefile", "")
	}
	var rule *makeRule
	defining, conditions := "", 0
	// A variable that gets one value here and another there may have either.
	assign := func(text string, sure bool) {
		before, value, _ := strings.Cut(text, "=")
		words := strings.Fields(strings.TrimRight(before, ":?+! \t"))
		if len(words) == 0 {
			return
		}
		name, operator := words[len(words)-1], before[len(before)-1]
		old, set := m.vars[name]
		if m.assign(name, operator, strings.TrimSpace(value)); !sure && set && operator != '+' && old != m.vars[name] && !s.Live {
			m.vars[name] = shell.Any
		}
	}
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		words := strings.Fields(line)
		switch {
		case len(words) == 0:
			continue
		case defining != "":
			if m.vars[defining] += strings.TrimLeft(line, "\t@-+"); words[0] == "endef" {
				m.vars[defining], defining = strings.TrimSuffix(strings.TrimSpace(m.vars[defining]), "endef"), ""
			}
			continue
		case line[0] == '\t' && rule != nil:
			rule.recipe = append(rule.recipe, line)
			continue
		}
		line, _, _ = strings.Cut(line, "#")
		before, _, assigns := strings.Cut(line, "=")
		targets, needs, isRule := strings.Cut(line, ":")
		switch name := strings.Fields(strings.TrimRight(before, ":?+! \t")); {
		case words[0] == "define" && len(words) > 1:
			defining = words[1]
		case hasWord("ifeq ifneq ifdef ifndef", words[0]):
			conditions++
			m.expand(line, 0)
		case words[0] == "endif":
			conditions--
		case hasWord("include -include sinclude", words[0]):
			for _, name := range strings.Fields(m.expand(line, 0))[1:] {
				m.files = append(m.files, name)
				for _, name := range s.expand(name) {
					file := s.resolve(name)
					s.runs(file, makePayload)
					s.enter(file, "", func(text string) { s.readMakefile(m, text) })
				}
			}
		case assigns && len(name) > 0 && !strings.Contains(strings.TrimRight(before, ":"), ":"):
			assign(line, conditions == 0)
		case isRule && !s.Live && len(targets) < len(before) && assigns && !strings.ContainsAny(before[len(targets):], ";("): // for one target
			assign(needs, false)
		case isRule:
			needs, recipe, _ := strings.Cut(strings.TrimLeft(needs, ":"), ";")
			rule = &makeRule{strings.Fields(m.expand(targets, 0)), strings.Fields(m.expand(needs, 0)), []string{recipe}, false}
			m.rules = append(m.rules, rule)
		default:
			m.expand(line, 0)
		}
	}
}

func (m *makefile) assign(name string, operator byte, value string) {
	switch _, set := m.vars[name]; {
	case operator == '+':
		m.vars[name] += " " + value
	case operator == '!':
		m.vars[name] = m.expand("$(shell "+value+")", 0)
	case operator == ':':
		m.vars[name] = strings.ReplaceAll(m.expand(value, 0), "$", "$$")
	case operator != '?' || !set:
		m.vars[name] = value
	}
}

// expand fills in variables. A function's value is unknown, but what it runs is noted.
func (m *makefile) expand(text string, depth int) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found || rest == "" {
			return out.String()
		}
		if depth > maxNesting || out.Len() > shell.MaxText>>4 {
			return shell.Any
		}
		name := rest[:1]
		if text = rest[1:]; name == "(" || name == "{" {
			end := closing(rest)
			name, text = m.expand(rest[1:end], depth+1), rest[min(end+1, len(rest)):]
		}
		value, set := m.vars[name]
		switch command, runs := strings.CutPrefix(name, "shell "); {
		case name == "$":
			out.WriteString("$")
		case runs:
			m.eager = append(m.eager, command)
			out.WriteString(shell.Any)
		case set:
			out.WriteString(m.expand(value, depth+1))
		case strings.ContainsAny(name, " :@<^*?"):
			out.WriteString(shell.Any)
		default:
			out.WriteString("${" + name + "}")
		}
	}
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

func (s site) build(m *makefile, target string, done map[string]bool) {
	if target == "" {
		target = m.vars[".DEFAULT_GOAL"]
		for _, rule := range m.rules {
			if target == "" && len(rule.targets) > 0 && !strings.HasPrefix(rule.targets[0], ".") && !strings.Contains(rule.targets[0], "%") {
				target = rule.targets[0]
			}
		}
	}
	if done[target] || len(done) > maxCommands {
		return
	}
	done[target] = true
	for _, rule := range m.rules {
		i := slices.IndexFunc(rule.targets, func(t string) bool {
			return t == shell.Any || t == ".DEFAULT" && !s.Live || glob.Word(strings.ReplaceAll(t, "%", "*"), target)
		})
		if i < 0 {
			continue
		}
		needs := strings.Join(rule.needs, " ")
		if head, tail, ok := strings.Cut(rule.targets[i], "%"); ok {
			needs = strings.ReplaceAll(needs, "%", strings.TrimSuffix(strings.TrimPrefix(target, head), tail))
		}
		if !rule.busy { // as in make, a rule isn't used twice in one chain
			rule.busy = true
			for need := range strings.FieldsSeq(needs) {
				s.build(m, need, done)
			}
			rule.busy = false
		}
		m.vars["@"], m.vars["@D"], m.vars["^"] = target, path.Dir(target), needs
		m.vars["<"], _, _ = strings.Cut(m.vars["^"], " ")
		for _, line := range rule.recipe {
			s.shell(strings.TrimLeft(m.expand(line, 0), " \t@-+"), nil)
		}
	}
}
