package record

import "fmt"

// section is a Section being written.
type section struct {
	b     *builder
	index int
}

func (b *builder) section(format string, args ...any) section {
	b.r.Sections = append(b.r.Sections, Section{Title: b.show(fmt.Sprintf(format, args...))})
	return section{b, len(b.r.Sections) - 1}
}

func (s section) get() *Section { return &s.b.r.Sections[s.index] }

// fact adds a fact, if it has a value, and returns it as a line.
func (s section) fact(name string, v value) string {
	if v.text == "" {
		return ""
	}
	fact := Fact{Name: s.b.show(name), Value: s.b.show(v.text), From: s.b.show(v.from)}
	s.get().Facts = append(s.get().Facts, fact)
	return fact.Name + ": " + fact.Value
}

func (s section) list(items []string) {
	s.b.bind(items...)
	for _, item := range items[:min(len(items), maxItems)] {
		s.get().Items = append(s.get().Items, s.b.clean(item))
	}
	if more := len(items) - maxItems; more > 0 {
		s.get().Items = append(s.get().Items, fmt.Sprintf("... and %d more", more))
	}
}

// value is a piece of evidence, and where it was found if that wasn't in the call.
type value struct{ text, from string }

func plain(text string) value { return value{text: text} }

// or returns the first value that was found.
func or(values ...value) value {
	for _, v := range values {
		if v.text != "" {
			return v
		}
	}
	return value{}
}
