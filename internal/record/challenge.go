package record

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/safe"
	"countersign/internal/shell"
)

const (
	maxAskedHosts = 3
	maxHosts      = 50  // of each sort, in one record
	maxAnswer     = 100 // bytes that a person can be asked to type
	fewFiles      = 3   // below this, a count is too easy to guess
)

// candidate is a question that the record could ask, with the line of it that holds the answer.
type candidate struct {
	Question
	line string
}

// ask offers a question whose answers are in line, which is part of the record. Earlier offers win.
func (b *builder) ask(prompt, line string, answers ...string) {
	var usable []string
	for _, answer := range answers {
		answer = strings.TrimSpace(answer)
		if typeable(answer) && strings.Contains(line, answer) && !slices.Contains(usable, answer) {
			usable = append(usable, answer)
		}
	}
	if len(usable) > 0 {
		b.candidates = append(b.candidates, candidate{Question{Prompt: "Type " + prompt, Answers: usable}, line})
	}
}

// typeable rules out single letters too, which are keys at a prompt.
func typeable(answer string) bool {
	return !reflex(answer) && len(answer) <= maxAnswer && shell.Known(answer) && safe.Line(answer) == answer && !strings.Contains(answer, "[redacted") &&
		(len(answer) > 1 || answer[0] >= '2' && answer[0] <= '9')
}

// target adds a fact, and offers to ask for it.
func (s section) target(name string, v value, others ...string) {
	s.b.ask("the "+name, s.fact(name, v), append([]string{v.text}, others...)...)
	if s.b.Boundary.Production(v.text) {
		s.b.warn("The %s is marked as production.", name)
	}
}

// askFiles offers to ask how many files there are, or for the name of one of a few.
func (s section) askFiles(name string, paths []string) {
	number := strconv.Itoa(len(paths))
	if len(paths) >= fewFiles {
		s.b.ask("the number of "+name, s.fact(name, plain(number)), number)
		return
	}
	var answers []string
	for _, path := range paths {
		answers = append(answers, path, filepath.Base(path))
	}
	if len(paths) > 0 {
		s.b.ask("the name of one of the "+name, s.fact(name, plain(number+" ("+strings.Join(paths, ", ")+")")), answers...)
	}
}

func (b *builder) askFolder() {
	b.ask("the name of the folder that it runs in", "in "+b.r.Dir, filepath.Base(b.Call.Dir), b.Call.Dir)
}

// challenge chooses the questions, and the summary that holds their answers.
func (b *builder) challenge() {
	what := b.r.Sections[0].Title
	switch {
	case len(b.r.Warnings) > 0:
		what += ". Warning: " + b.r.Warnings[0]
	case len(b.r.Sections) > 1:
		what += "; " + b.r.Sections[1].Title
	}
	questions, line := b.hostQuestions()
	if len(questions) == 0 {
		b.askFolder()
		if len(b.candidates) == 0 {
			code := b.r.Sum[:6]
			b.r.Sections = append(b.r.Sections, Section{Title: "Check code: " + code})
			b.ask("the check code", "Check code: "+code, code)
		}
		questions, line = []Question{b.candidates[0].Question}, b.candidates[0].line
	}
	// A branch can be called "branch". Then the answer is starred, and asked for in other words.
	for i, q := range questions {
		if !gives(q.Prompt, q.Answers) {
			continue
		}
		mark := strings.Repeat("*", i+1)
		questions[i].Prompt = "Type the fact marked " + mark
		if gives(questions[i].Prompt, q.Answers) {
			questions[i].Prompt = mark + "?"
		}
		at := strings.LastIndex(line, q.Answers[0])
		line = line[:at] + mark + " " + line[at:]
		b.r.Sections = append(b.r.Sections, Section{Title: line})
	}
	b.r.Questions = questions
	b.r.Brief = []string{shorten(safe.Line(b.r.Command), 150), shorten(what, 240), line}
}

// gives reports whether prompt holds one of answers.
func gives(prompt string, answers []string) bool {
	return slices.ContainsFunc(answers, func(answer string) bool {
		return strings.Contains(strings.ToLower(prompt), strings.ToLower(answer))
	})
}

// hostQuestions asks for the off-list hosts that nobody has signed for: the call's own, then the run's.
func (b *builder) hostQuestions() (questions []Question, line string) {
	var names []string
	add := func(name string) {
		// A host is asked for however long it is, since a long name is one way to carry data out.
		if len(names) < maxAskedHosts && !reflex(name) && shell.Known(name) && !slices.Contains(names, safe.Line(name)) {
			names = append(names, safe.Line(name))
		}
	}
	for _, e := range slices.Concat(b.Held, b.Label.Effects) {
		if b.offList(e) && !b.signed(e.Target) {
			add(e.Target)
		}
	}
	for _, host := range b.r.Hosts {
		if host.OffList && !host.Signed {
			add(host.Name)
		}
	}
	if len(names) == 0 {
		return nil, ""
	}
	for i, host := range names {
		name := b.hostName(host)
		names[i] = name
		answers := []string{name}
		if at := strings.LastIndex(name, "]."); at >= 0 && typeable(name[at+2:]) { // what follows a credential will do
			answers = append(answers, name[at+2:])
		}
		which := [...]string{"first ", "second ", "third "}[i]
		if len(names) == 1 {
			which = ""
		}
		questions = append(questions, Question{Prompt: "Type the " + which + "off-list host", Answers: answers, Host: host})
	}
	line = "Off-list, and not yet signed for: " + strings.Join(names, ", ")
	b.r.Sections = append(b.r.Sections, Section{Title: line})
	return questions, line
}

func (b *builder) offList(e effect.Effect) bool {
	return e.Kind == effect.Send && e.Scope == "" && e.Target != "" && !b.Boundary.Listed(e.Target)
}
