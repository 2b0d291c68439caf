package effect

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"countersign/internal/glob"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// makefile is as much of a Makefile as says which commands a target runs.
type makefile struct {
	site
	vars    map[string]string
	given   map[string]bool // variables that the command line sets, and the file therefore can't
	rules   []*makeRule
	files   []string          // itself, and those that it includes
	printed map[string]string // the commands that $(shell) has run
	pasted  []pasted
	built   map[string]bool
	depth   int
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
	if !shell.Known(target+s.dir) && (target != shell.Any || len(s.active) == 0 || !s.Live) { // in a recipe, that is flags
		s.add(Unresolved, "the make target "+shell.Show(target), "")
	}
	names := []string{"GNUmakefile", "makefile", "Makefile"}
	m := &makefile{
		site: s, given: map[string]bool{}, printed: map[string]string{}, built: map[string]bool{},
		vars: map[string]string{"MAKE": "make", "CURDIR": s.dir, "RM": "rm -f", "CC": "cc", "CXX": "c++", "AR": "ar", "MAKECMDGOALS": target},
	}
	if m.inv = nil; s.inv != nil {
		if file, ok := s.inv.value("-f", "--file", "--makefile"); ok {
			names = []string{file}
		}
		for _, o := range s.inv.options {
			if wordlist.Has("-E --eval", o.name) {
				m.read(o.value)
			}
		}
		for _, operand := range s.inv.operands {
			if name, value, ok := strings.Cut(operand, "="); ok {
				m.assign(name, value, true)
				m.given[strings.TrimRight(name, ":?+!")] = true
			}
		}
	}
	if isStdin(names[0]) {
		m.make(cmp.Or(s.cmd.Input, shell.Any), target)
		return
	}
	for _, name := range names {
		file := s.resolve(name)
		if m.loads(file); s.exists(file) {
			m.vars["MAKEFILE_LIST"], m.files = name, []string{name}
			s.enter(file, target, func(text string) { m.make(text, target) })
			return
		}
	}
	m.build(target)
}

func (m *makefile) make(text, target string) {
	known := len(m.label.Effects)
	m.read(text)
	// Make first brings its own files up to date.
	for _, goal := range append(m.files, target) {
		m.build(goal)
	}
	if m.Live {
		return
	}
	if sh := m.expand(m.vars["SHELL"]); shell.Known(sh) && sh != "" {
		m.shell(sh+" -c :", nil)
	}
	// A built-in rule makes a program that is needed from a source of the same name.
	for _, e := range m.label.Effects[known:] {
		if name, ok := strings.CutPrefix(e.Target, m.dir+"/"); ok && e.Kind == RunFiles && (m.built[name] || m.built["./"+name]) {
			m.runs(e.Target+".*", "")
		}
	}
}

// loads labels a file that make reads. A built-in rule first remakes it from a newer FILE.sh.
func (m *makefile) loads(file string) {
	m.runs(file, makePayload)
	if m.runs(file+".*", ""); m.exists(file) {
		m.runs(file+".sh", makePayload)
	}
}

const makePayload = "$(shell {sh})\n"

func (m *makefile) read(text string) {
	if text == shell.Any {
		m.add(Unresolved, "the content of a Makefile", "")
	}
	var rule *makeRule
	var definition []string // the name and lines of a define
	conditions := 0
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		words := strings.Fields(line)
		switch {
		case len(words) == 0 || !m.budget.Spend(1):
			continue
		case definition != nil && words[0] == "endef":
			m.vars[definition[0]], definition = strings.TrimSuffix(strings.Join(definition[1:], ""), "\n"), nil
			continue
		case definition != nil:
			definition = append(definition, line)
			continue
		case line[0] == '\t' && rule != nil:
			rule.recipe = append(rule.recipe, line)
			continue
		}
		line, _, _ = strings.Cut(line, "#")
		name, value, assigns := cutOutside(line, '=')
		targets, needs, isRule := cutOutside(line, ':')
		switch {
		case words[0] == "define" && len(words) > 1:
			definition = []string{words[1]}
		case wordlist.Has("ifeq ifneq ifdef ifndef", words[0]):
			conditions++
			m.expand(line)
		case words[0] == "endif":
			conditions--
		case wordlist.Has("include -include sinclude", words[0]):
			m.include(strings.Fields(m.expand(strings.TrimPrefix(strings.TrimSpace(line), words[0]))))
		case assigns && (!isRule || len(targets) >= len(strings.TrimRight(name, ":"))):
			m.assign(name, value, conditions == 0)
		case assigns && !strings.Contains(name[len(targets):], ";"): // for one target
			m.assign(name[len(targets)+1:], value, false)
		case isRule:
			needs, recipe, _ := cutOutside(strings.TrimLeft(needs, ":"), ';')
			rule = &makeRule{targets: strings.Fields(m.expand(targets)), needs: strings.Fields(m.expand(needs)), recipe: []string{recipe}}
			m.rules = append(m.rules, rule)
		default:
			m.expand(line)
		}
	}
}

func (m *makefile) include(names []string) {
	for _, name := range names {
		m.files = append(m.files, name)
		for _, name := range m.site.expand(name) {
			file := m.resolve(name)
			m.loads(file)
			m.enter(file, "", m.read)
		}
	}
}

// assign follows an assignment, whose operator ends left. For a check, a variable that isn't sure
// to get its new value may have either.
func (m *makefile) assign(left, value string, sure bool) {
	words := strings.Fields(m.expand(strings.TrimRight(left, ":?+! \t")))
	if len(words) == 0 {
		return
	}
	name, value := words[len(words)-1], strings.TrimSpace(value)
	old, set := m.vars[name]
	switch left[len(left)-1] {
	case '+':
		value, sure = old+" "+value, true
		m.budget.Spend(len(value) / bytesPerStep / 16)
	case '!':
		value = m.expand("$(shell " + value + ")")
	case ':':
		value = strings.ReplaceAll(m.expand(value), "$", "$$")
	case '?':
		if _, inherited := m.cmd.Getenv(name); set || inherited {
			return
		}
	}
	if !sure && set && old != value && !m.Live {
		m.expand(old + " " + value)
		value = shell.Any
	}
	if !m.given[name] || words[0] == "override" {
		m.vars[name] = value
	}
}

func (m *makefile) build(target string) {
	if target == "" {
		target = m.expand(m.vars[".DEFAULT_GOAL"])
		for _, rule := range m.rules {
			if target == "" && len(rule.targets) > 0 && !strings.HasPrefix(rule.targets[0], ".") && !strings.Contains(rule.targets[0], "%") {
				target = rule.targets[0]
			}
		}
	}
	if m.built[target] || !m.budget.Spend(1+len(m.rules)/16) {
		return
	}
	m.built[target] = true
	for _, rule := range m.rules {
		i := slices.IndexFunc(rule.targets, func(t string) bool { return m.makes(t, target) })
		if i < 0 {
			continue
		}
		needs := strings.Join(rule.needs, " ")
		head, tail, isPattern := strings.Cut(rule.targets[i], "%")
		stem := strings.TrimSuffix(strings.TrimPrefix(target, head), tail)
		if isPattern {
			needs = strings.ReplaceAll(needs, "%", stem)
		}
		if !rule.busy { // as in make, a rule isn't used twice in one chain
			rule.busy = true
			for need := range strings.FieldsSeq(needs) {
				m.build(need)
			}
			rule.busy = false
		}
		m.vars["@"], m.vars["@D"], m.vars["@F"], m.vars["*"] = target, path.Dir(target), path.Base(target), stem
		m.vars["^"], m.vars["?"], m.vars["+"] = needs, needs, needs
		m.vars["<"], _, _ = strings.Cut(needs, " ")
		for _, line := range rule.recipe {
			m.run(line)
		}
	}
}

// makes reports whether a rule for pattern may be used for target, which may be a pattern of files itself.
func (m *makefile) makes(pattern, target string) bool {
	switch {
	case pattern == shell.Any || pattern == ".DEFAULT" || target == shell.Any:
		return !m.Live || pattern == shell.Any && !slices.Contains(m.files, target)
	case strings.Count(pattern, ".") == 2 && pattern[0] == '.' && !strings.Contains(pattern, "/"): // as in .c.o
		return strings.HasSuffix(target, path.Ext(pattern)) || pattern == target
	}
	return glob.Word(strings.ReplaceAll(pattern, "%", "*"), target) || glob.Word(target, pattern)
}

// run labels a line of a recipe. A rehearsal still runs one that is marked with +.
func (m *makefile) run(line string) {
	s := m.site
	s.dry = s.dry && !strings.HasPrefix(strings.TrimLeft(line, " \t@-"), "+")
	var script strings.Builder
	for line := range strings.Lines(m.expand(line)) {
		script.WriteString(strings.TrimLeft(line, " \t@-+"))
	}
	if script.Len() > 0 {
		m.spliceInto(script.String())
		s.shell(script.String(), nil)
	}
}
