package safe

import "strings"

// quoteAt returns the shell quote that is open at i, or zero.
func (s *scanner) quoteAt(i int) byte {
	for ; s.quoted < i; s.quoted++ {
		c, next := s.text[s.quoted], s.at(s.quoted+1)
		substitution := c == '`' || c == '$' && (next == '(' || next == '{' || next == '\'')
		freeText := c == '#' || c == '<' && next == '<' // a comment or a here-document
		if substitution && s.quote != '\'' || freeText && s.quote == 0 {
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
