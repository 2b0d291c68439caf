package claude

import (
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// heldScript looks for a deny or ask rule that matches a script, or any command in it.
func (j judge) heldScript(s *script) ruling {
	if j.deny.commands.exact == nil && j.ask.commands.exact == nil {
		return ruling{}
	}
	r := j.held(func(set *ruleSet) *rule { return set.forWholeScript(s) })
	for _, c := range s.commands {
		texts := slices.Compact(c.disguises())
		next := j.held(func(set *ruleSet) *rule { return set.forAny(texts, false) })
		next = firmer(next, j.held(func(set *ruleSet) *rule { return set.forQuoted(c, len(s.redirects) > 0) }))
		// An ask that spells out the command beats a wildcard deny.
		if next.stand == denied && s.opaque == "" && !wordlist.Has(textWrappers, unwrapped(c.words, plainWrappers)[0].value) {
			if exact := j.held(func(set *ruleSet) *rule { return set.forAny(texts, true) }); exact.stand == asked {
				if r.rule == next.rule { // it matched the whole pipeline only by this command
					r = exact
				}
				next = exact
			}
		}
		r = firmer(r, next)
	}
	return r
}

// forWholeScript returns a deny or ask rule that spans several commands. Only where there is a
// pipe, or text that the agent can't take apart, may such a rule have a wildcard.
func (set *ruleSet) forWholeScript(s *script) *rule {
	if r := set.forAny([]string{s.text}, !s.blind || len(s.commands) == 1); r != nil || s.piped == "" {
		return r
	}
	return set.commands.find(s.piped, nil)
}

// forAny returns a rule that matches one of texts or, with spelt, that spells one out.
func (set *ruleSet) forAny(texts []string, spelt bool) *rule {
	for _, text := range texts {
		if r := set.commands.find(text, func(r *rule) bool { return !spelt || r.spells(text) }); r != nil {
			return r
		}
	}
	return nil
}

// forQuoted returns a rule that matches the command behind a text wrapper, with its quotes as they are written.
func (set *ruleSet) forQuoted(c simpleCommand, redirected bool) *rule {
	words := c.words
	if len(words) < 2 || words[0].value != "nice" || words[1].value == "-n" { // see shallowDisguises
		words = unwrapped(words, plainWrappers)
	}
	wrapper := words[0].value
	if !wordlist.Has(textWrappers, wrapper) && (wrapper != "env" || !redirected) {
		return nil
	}
	written := joinWritten(unwrapped(unwrapped(words, wrapper), plainWrappers))
	if wrapper == "xargs" {
		return set.commands.find(written, func(r *rule) bool { return r.pattern.open() && !strings.HasPrefix(c.text, "xargs -") })
	}
	if strings.ContainsAny(written, "()") {
		return nil
	}
	return set.commands.find(written, nil)
}

// spells reports whether a rule that matches text is that very text, or that text and ":*".
func (r *rule) spells(text string) bool {
	return !r.pattern.open() || strings.HasSuffix(r.content, ":*") && r.pattern.head() == text && !strings.Contains(text, "$(cat <<")
}

// disguises returns the texts that a deny or ask rule is tried on.
func (c simpleCommand) disguises() []string {
	first := c.words[0].value
	if len(c.env) == 0 && strings.Trim(c.text, wordChars+" ") == "" && !strings.Contains(first, "/") && !wordlist.Has(plainWrappers+" "+otherWrappers, first) {
		return []string{c.text, squeeze(c.text)} // most of the checker's questions
	}
	texts := append(c.spellings(), c.text)
	if words := unwrapped(c.words, plainWrappers); len(words) < len(c.words) {
		texts = append(texts, joinWritten(words))
	}
	if last := len(c.words) - 1; wordlist.Has("[ [[", first) && wordlist.Has("] ]]", c.words[last].value) {
		texts = append(texts, strings.Join(wordValues(c.words[:last]), " "))
	}
	words := slices.DeleteFunc(slices.Clone(c.words[1:]), func(w shellWord) bool { // these may come to nothing
		return w.value == "" || w.value == shell.Any && w.written[0] != '"'
	})
	if len(words) < len(c.words)-1 {
		texts = append(texts, strings.Join(wordValues(c.words), " "))
	}
	words = slices.Insert(words, 0, c.words[0])
	for depth := 0; len(words) > 0 && depth < maxWrappers; depth++ {
		first := words[0].value
		name, _, assigns := strings.Cut(first, "=")
		assigns = assigns && !strings.ContainsAny(name, " /") && (shell.Known(first) || !strings.Contains(words[0].written, "$("))
		if assigns || first == "!" && depth == 0 {
			words = words[1:]
			continue
		}
		if depth > 0 && strings.Contains(first, " ") { // as in watch 'git push'
			if words = append(literalWords(strings.Fields(first)), words[1:]...); len(words) == 0 {
				break
			}
			first = words[0].value
		}
		plain := strings.Join(wordValues(words), " ")
		texts = append(texts, plain)
		name = baseName(first)
		if name != first && shell.Known(name) {
			texts = append(texts, plain[len(first)-len(name):])
		}
		if !wordlist.Has(plainWrappers, name) && !wordlist.Has(otherWrappers, name) {
			break
		}
		if name == "stdbuf" || name == "nice" && len(words) > 1 && words[1].value != "-n" {
			return append(texts, shallowDisguises(name, words[1:])...)
		}
		words = unwrap(name, words[1:])
	}
	return texts
}

// shallowDisguises returns what a deny or ask rule is tried on behind stdbuf, or nice without -n.
// There the agent no longer sees through a path, or through sudo and its like.
func shallowDisguises(wrapper string, args []shellWord) []string {
	words := unwrap(wrapper, args)
	for len(words) > 1 && strings.Contains(words[0].value, "=") && shell.Known(words[0].value) {
		words = words[1:]
	}
	if len(words) == 0 {
		return nil
	}
	text := strings.Join(wordValues(unwrapped(words, plainWrappers)), " ")
	return []string{text, strings.TrimPrefix(text, "xargs ")}
}
