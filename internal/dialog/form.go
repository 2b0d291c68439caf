package dialog

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"countersign/internal/gate"
)

// What a form shows of its message.
const (
	formLines     = 4
	formMargin    = 6 // columns of the terminal that it leaves unused
	usualWidth    = 80
	narrowestForm = 20
)

type form struct {
	Message string `json:"message"`
	Schema  struct {
		Type       string               `json:"type"`
		Properties map[string]formField `json:"properties"`
		Required   []string             `json:"required"`
	} `json:"requestedSchema"`
}

type formField struct {
	Type        string `json:"type"`
	Title       string `json:"title"`
	Description string `json:"description"`
}

// formFor has one field for each question.
func formFor(r *gate.Request) form {
	f := form{Message: formMessage(r)}
	f.Schema.Type, f.Schema.Properties = "object", map[string]formField{}
	for i, q := range r.Challenge.Questions {
		f.Schema.Properties[fieldName(i)] = formField{"string", q.Prompt, "Record: countersign review. Refuse: no WHY"}
		f.Schema.Required = append(f.Schema.Required, fieldName(i))
	}
	return f
}

// formMessage fits a request's summary into the form. The last line holds the answers, so it gets
// its room first, and then the tier with what the call does, and then the command.
func formMessage(r *gate.Request) string {
	width := max(cmp.Or(r.Width, usualWidth)-formMargin, narrowestForm)
	command, what, answers := r.Brief[0], r.Tier+": "+r.Brief[1], r.Brief[len(r.Brief)-1]
	if r.Alone {
		what = r.Tier + ", alone: " + r.Brief[1]
	}
	last := wrap(answers, width, formLines-1)
	middle := wrap(what, width, formLines-1-len(last))
	first := wrap(command, width, formLines-len(middle)-len(last))
	return strings.Join(slices.Concat(first, middle, last), "\n")
}

// wrap breaks text into at most limit lines, at spaces where it can. An ellipsis ends text that was cut.
func wrap(text string, width, limit int) (lines []string) {
	for rest := []rune(text); len(rest) > 0 && len(lines) < limit; {
		if len(rest) <= width {
			return append(lines, string(rest))
		}
		if len(lines) == limit-1 {
			return append(lines, string(rest[:width-1])+"…")
		}
		end := width
		for end > 0 && rest[end] != ' ' {
			end--
		}
		if end == 0 {
			lines, rest = append(lines, string(rest[:width])), rest[width:]
		} else {
			lines, rest = append(lines, string(rest[:end])), rest[end+1:]
		}
	}
	return lines
}

func fieldName(question int) string {
	if question == 0 {
		return "answer"
	}
	return "answer" + strconv.Itoa(question+1)
}
