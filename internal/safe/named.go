package safe

import (
	"strings"

	"countersign/internal/wordlist"
)

// named redacts the value that follows a word such as password, in any of the usual notations.
func (s *scanner) named(i, end int) int {
	word := s.text[i:end]
	switch {
	case word == "Bearer" || word == "bearer":
		return s.value(s.span(end, space), Token, unlikeWord)
	case strings.EqualFold(word, "by") && i >= 11 && strings.EqualFold(s.text[i-11:i], "identified "):
		return s.value(s.span(end, space), Password, quotedOnly)
	}
	category := nameCategory(word, s.at(i-1) == '?' || s.at(i-1) == '&')
	if s.asked && (word == "text" || word == "value") && s.at(i-1) == '"' && strings.HasPrefix(s.text[end:], `":"`) {
		if to := s.span(end+3, quotable); s.at(to) == '"' { // one word, typed into that field
			category = Password
		}
	}
	if category == "" || s.at(i-1) == '$' || s.at(i-1) == '{' && s.at(i-2) == '$' {
		return 0
	}
	if category == Password && s.at(i-1) == '<' && s.at(end) == '>' { // as in XML
		if to := s.span(end+1, valueByte); strings.HasPrefix(s.text[to:], "</") {
			return s.value(end+1, Password, anything)
		}
	}
	s.asked = s.asked || category == Password
	closed := s.span(end, func(c byte) bool { return quote(c) || c == '\\' || c == ']' })
	sign := s.span(closed, space)
	from := s.span(sign, func(c byte) bool { return c == '=' || c == ':' })
	if s.at(from) == '>' && from > sign {
		from++
	}
	test := unlikeWord
	switch separator := s.text[sign:from]; separator {
	case "":
		if sign == closed || closed > end { // only a space may stand for one
			return 0
		}
		test = s.afterSpace(i, end, from, category)
	case "=":
		if sign > end {
			from = s.span(from, space)
		} else if !s.keywordArgument(i, from) {
			test = anything
		}
	case ":":
		header := strings.HasPrefix(word, "X-") || strings.HasPrefix(word, "x-") || quote(s.at(i-1)) && closed == end
		from = s.span(from, space)
		if header {
			test = anything
		} else if category == Password {
			test = lastWord
		}
	case ":=", "=>":
		from = s.span(from, space)
	default:
		return 0
	}
	switch category {
	case Cookie:
		if next := s.cookies(s.span(from, quote)); next > 0 {
			return next
		}
	case Authorization:
		start := s.span(from, quote)
		scheme := s.span(start, letter)
		if s.at(scheme) == ' ' && wordlist.Has(" bearer basic token bot apikey key negotiate ", strings.ToLower(s.text[start:scheme])) {
			from, test = s.span(scheme, space), anything
		}
	}
	return s.value(from, category, test)
}

// afterSpace returns what the value at from must show, when only a space parts it from the name at i.
func (s *scanner) afterSpace(i, end, from int, category string) evidence {
	switch {
	case s.text[i] == '-' && s.at(i-1) == ' ':
		return notOption
	case strings.EqualFold(s.text[i:end], "password") && s.at(from) == '\'': // as in SQL
		return quotedOnly
	case category == Password && s.pairs && s.endsCommand(from):
		return notOption
	}
	return long
}

// keywordArgument reports whether the name at i and the value at from read as code, as in connect(password=given).
func (s *scanner) keywordArgument(i, from int) bool {
	before, after := s.at(i-1), s.at(s.span(from, func(c byte) bool { return letter(c) || c == '_' }))
	return lower(s.text[i]) && (before == ' ' || before == '(') && (after == ',' || after == ')')
}

// cookies redacts the values in "a=1; b=2". Names stay, for a shell would run what follows the ";".
func (s *scanner) cookies(i int) (end int) {
	for {
		sign := s.span(i, func(c byte) bool { return wordByte(c) || c == '.' })
		if s.at(sign) != '=' {
			return end
		}
		end = max(sign, s.value(sign+1, Cookie, anything))
		if s.at(end) != ';' {
			return end
		}
		i = s.span(end+1, space)
	}
}

// evidence is what a value must show, beyond its name, to be taken for a credential.
type evidence int

const (
	anything   evidence = iota
	oneWord             // it is redacted up to a space even in quotes, since it may be piped to a shell
	notOption           // it isn't the next option
	lastWord            // it ends its line, or is unlikeWord
	unlikeWord          // it is quoted, or doesn't read as prose or code
	quotedOnly
	long
)

// value redacts the value at i, which may be quoted. It returns 0 if it leaves the value alone.
func (s *scanner) value(i int, category string, test evidence) int {
	if i < s.valueEnd {
		return 0
	}
	quoted := false
	for quote(s.at(i)) || s.at(i) == '\\' && (quote(s.at(i+1)) || s.at(i+1) == '\\') { // nested strings double or escape their quotes
		i, quoted = i+1, true
	}
	end := s.span(i, func(c byte) bool { return valueByte(c) && (quoted || c != '}') })
	if quoted && !s.reparsed {
		end = s.closingQuote(i, end, test)
	}
	s.valueEnd = end
	value := s.text[i:end]
	if at := strings.Index(value, "${"); at >= 0 {
		value = value[:at]
	}
	if !quoted {
		value = strings.TrimRight(strings.TrimSuffix(value, ":*"), ",]")
	}
	if s.at(end) == '(' {
		if !quoted && !strings.HasSuffix(value, "$") { // a function call
			return 0
		}
		value = strings.TrimSuffix(value, "$")
	}
	if value == "" || placeholder(value) || place(value) {
		return 0
	}
	ending := s.at(end) == 0 || s.at(end) == '\n' || s.at(end) == '\r'
	if !test.shownBy(value, quoted, ending) {
		return 0
	}
	return s.hide(i, i+len(value), category)
}

// closingQuote returns where the quoted value at i ends. That is past end, where its first word does,
// only if no command could hide in between.
func (s *scanner) closingQuote(i, end int, test evidence) int {
	open := s.at(i - 1)
	if test != oneWord && s.at(end) == ' ' && end > i && s.opens(i-1) {
		phrase := s.span(end, func(c byte) bool { return letter(c) || digit(c) || c == ' ' || c == '!' })
		if s.at(phrase) == open {
			return phrase
		}
	}
	if s.at(end) == open || !quote(open) || !s.opens(i-1) || s.quote != 0 || s.muddled {
		return end
	}
	to := s.span(end, quotable)
	if s.at(to) != open || s.at(to-1) == '\\' || strings.Contains(s.text[i:to], "$(") || strings.ContainsAny(s.text[i:to], " /{") {
		return end
	}
	return to
}

// shownBy reports whether a value, which may be ending its line, gives the evidence.
func (test evidence) shownBy(value string, quoted, ending bool) bool {
	odd := quoted || len(value) >= 6 && hasDigit(value) || len(value) >= 20 && !strings.Contains(value, ".")
	switch test {
	case notOption:
		return value[0] != '-'
	case lastWord:
		return odd || ending && !wordlist.Has(" string str String required ", value)
	case unlikeWord:
		return odd
	case quotedOnly:
		return quoted
	case long:
		name := strings.ContainsAny(value, "-_/.") && value == strings.ToLower(value)
		return len(value) >= 16 && hasDigit(value) && !name
	}
	return true
}
