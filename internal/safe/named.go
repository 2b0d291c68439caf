package safe

import "strings"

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
	switch separator := s.text[sign:from]; {
	case separator == "" && (sign == closed || closed > end):
		return 0
	case separator == "" && word[0] == '-' && s.at(i-1) == ' ':
		test = notOption
	case separator == "" && strings.EqualFold(word, "password") && s.at(from) == '\'':
		test = quotedOnly
	case separator == "" && category == Password && s.pairs && s.endsCommand(from):
		test = notOption
	case separator == "":
		test = long
	case separator == "=" && sign == end:
		// A keyword argument in code, as in connect(password=given), must show more.
		if after := s.span(from, func(c byte) bool { return letter(c) || c == '_' }); !lower(word[0]) || s.at(after) != ',' && s.at(after) != ')' || s.at(i-1) != ' ' && s.at(i-1) != '(' {
			test = anything
		}
	case separator == ":" && (strings.HasPrefix(word, "X-") || strings.HasPrefix(word, "x-") || quote(s.at(i-1)) && closed == end):
		test, from = anything, s.span(from, space)
	case separator == ":" && category == Password:
		test, from = lastWord, s.span(from, space)
	case separator == ":" || separator == "=" || separator == ":=" || separator == "=>":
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
		if s.at(scheme) == ' ' && among(strings.ToLower(s.text[start:scheme]), " bearer basic token bot apikey key negotiate ") {
			from, test = s.span(scheme, space), anything
		}
	}
	return s.value(from, category, test)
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
	if quoted && test != oneWord && s.at(end) == ' ' && end > i && !s.reparsed && s.opens(i-1) {
		if phrase := s.span(end, func(c byte) bool { return letter(c) || digit(c) || c == ' ' || c == '!' }); s.at(phrase) == s.at(i-1) {
			end = phrase
		}
	}
	if quoted && s.at(end) != s.at(i-1) && quote(s.at(i-1)) && !s.reparsed && s.opens(i-1) && s.quote == 0 && !s.muddled {
		if to := s.span(end, quotable); s.at(to) == s.at(i-1) && s.at(to-1) != '\\' && !strings.Contains(s.text[i:to], "$(") && !strings.ContainsAny(s.text[i:to], " /{") {
			end = to
		}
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
	odd := quoted || len(value) >= 6 && hasDigit(value) || len(value) >= 20 && !strings.Contains(value, ".")
	switch last := s.at(end) == 0 || s.at(end) == '\n' || s.at(end) == '\r'; {
	case test == notOption && value[0] == '-',
		test == lastWord && !odd && (!last || among(value, " string str String required ")),
		test == unlikeWord && !odd,
		test == quotedOnly && !quoted,
		test == long && (len(value) < 16 || !hasDigit(value) || strings.ContainsAny(value, "-_/.") && value == strings.ToLower(value)):
		return 0
	}
	return s.hide(i, i+len(value), category)
}

// quoteAt returns the shell quote that is open at i, or zero.
func (s *scanner) quoteAt(i int) byte {
	for ; s.quoted < i; s.quoted++ {
		c, next := s.text[s.quoted], s.at(s.quoted+1)
		if s.quote != '\'' && (c == '`' || c == '$' && (next == '(' || next == '{' || next == '\'')) || s.quote == 0 && (c == '#' || c == '<' && next == '<') {
			s.muddled = true
		}
		switch {
		case c == '\\' && s.quote != '\'':
			s.quoted++
		case c == s.quote:
			s.quote = 0
		case s.quote == 0 && quote(c):
			s.quote = c
		}
	}
	return s.quote
}

// opens reports whether the quote at i starts a string, so that the spaces after it part no words.
func (s *scanner) opens(i int) bool {
	s.quoteAt(i)
	field := strings.HasSuffix(strings.TrimRight(s.text[:i], " "), `":`)
	return s.quoted == i && (s.quote == 0 || s.quote == '\'' && s.text[i] == '"' && field)
}
