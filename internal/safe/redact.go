package safe

import (
	"slices"
	"strings"
)

// The categories that Redact names.
const (
	Password      = "password"
	Token         = "token"
	APIKey        = "API key"
	Secret        = "secret"
	Authorization = "authorization"
	Cookie        = "cookie"
	JWT           = "JWT"
	PrivateKey    = "private key"
	Random        = "random string" // has the look of a credential, and no other sign of being one
)

const marker = "[redacted: "

// Redact replaces each credential in text with its category, as in "[redacted: password]", and
// returns the categories in order of first use. It takes linear time.
//
// A person signs what is left, so it never removes a host, a path or shell syntax: unless it is one
// quoted word, a password that holds one of ;|&<>() is redacted only up to there. Redact before escaping.
func Redact(text string) (string, []string) {
	s := scanner{text: text}
	for i := 0; i < len(text); {
		switch c := text[i]; {
		case wordByte(c):
			i = s.word(i)
		case c == '[' && strings.HasPrefix(text[i:], marker):
			i = s.span(i+len(marker), func(c byte) bool { return letter(c) || c == ' ' })
			if s.due < i {
				s.due = 0
			}
		default:
			s.punctuation(i)
			i++
		}
	}
	if s.done == 0 {
		return text, nil
	}
	return string(append(s.out, text[s.done:]...)), s.found
}

// Clean returns text redacted and escaped, as one line that can be stored or shown.
func Clean(text string) string {
	text, _ = Redact(text)
	return Line(text)
}

// HoldsSecret reports whether Redact would find anything in text.
func HoldsSecret(text string) bool {
	_, found := Redact(text)
	return len(found) > 0
}

// scanner is one pass over a text. Its methods take a position, and return where to go on from.
type scanner struct {
	text  string
	out   []byte // the redacted form of text[:done]
	done  int
	found []string

	usage         // of the current command
	due      int  // where a password is expected, if that is ahead
	asked    bool // a password has been spoken of, as by a form's field
	reparsed bool // a command such as eval has been seen, so quotes may not hold words together
	inKey    bool // between the first and last lines of a private key
	inURL    bool
	webhook  bool // the current URL's path is its credential

	// These keep the pass linear: text before them has been tried as a value, and as base64.
	valueEnd, base64End int
	// quote is the shell quote that is open at quoted.
	quote  byte
	quoted int
	// muddled means that a comment, a here-document or a substitution came before, so quote may be wrong.
	muddled bool
}

func (s *scanner) hide(from, to int, category string) int {
	s.out = append(append(s.out, s.text[s.done:from]...), marker...)
	s.out = append(append(s.out, category...), ']')
	s.done = to
	if !slices.Contains(s.found, category) {
		s.found = append(s.found, category)
	}
	return to
}

// at returns the byte at i, or zero outside the text.
func (s *scanner) at(i int) byte {
	if i < 0 || i >= len(s.text) {
		return 0
	}
	return s.text[i]
}

func (s *scanner) span(i int, in func(byte) bool) int {
	for i < len(s.text) && in(s.text[i]) {
		i++
	}
	return i
}

func (s *scanner) punctuation(i int) {
	c := s.text[i]
	if c <= ' ' || quote(c) {
		s.inURL, s.webhook = false, false
	}
	if c == '<' && strings.HasPrefix(s.text[i:], "<<<") && readsPassword(lastCommand(s.text[max(0, i-lookAround):i])) {
		s.due = s.span(i+len("<<<"), space)
	}
	if s.usage != (usage{}) && (c == '\n' || c == ';' || c == '|' || c == '&') && s.at(i-1) != '\\' && s.quoteAt(i) == 0 {
		s.usage = usage{}
	}
}

func (s *scanner) word(i int) int {
	end := s.span(i, wordByte)
	word := s.text[i:end]
	if s.at(i-1) == '\\' && word[0] == 'n' && len(word) > 1 { // a newline, as JSON writes it
		return i + 1
	}
	if strings.HasPrefix(s.text[end:], "://") {
		return s.url(word, end+len("://"))
	}
	if s.namesKey(i, word) {
		s.inKey = strings.Contains(s.text[max(0, i-32):i], "-BEGIN ")
		return end
	}
	for _, try := range [...]func(*scanner, int, int) int{(*scanner).shaped, (*scanner).placed, (*scanner).option, (*scanner).named, (*scanner).random} {
		if next := try(s, i, end); next > 0 {
			return next
		}
	}
	s.notice(word, end)
	return max(end, s.done)
}

// namesKey reports whether the word at i ends the first or last line of a private key.
func (s *scanner) namesKey(i int, word string) bool {
	return strings.HasPrefix(word, "KEY-----") && strings.HasSuffix(s.text[:i], "PRIVATE ") ||
		strings.HasPrefix(word, "BLOCK-----") && strings.HasSuffix(s.text[:i], "PRIVATE KEY ")
}

// url redacts the user information of the URL whose authority starts at i.
func (s *scanner) url(scheme string, i int) int {
	web := strings.HasPrefix(strings.ToLower(scheme), "http")
	end := s.span(i, func(c byte) bool { return valueByte(c) && c != '/' && (!web || c != '?' && c != '#') })
	if whole := s.span(end, quotable); whole > end && s.at(whole-1) != '$' && s.quoteAt(i) != 0 && !s.muddled && !s.reparsed {
		if rest := s.text[end:whole]; strings.Contains(rest, "@") && !strings.ContainsAny(rest, `?#\`) && !strings.Contains(s.text[i:whole], "$(") {
			end = whole
		}
	}
	host := i + strings.LastIndexByte(s.text[i:end], '@') + 1
	if host > i {
		user, password, _ := strings.Cut(s.text[i:host-1], ":")
		if shape(user) != "" || len(user) >= 20 && hasDigit(user) && !strings.ContainsAny(user, ".$") {
			s.hide(i, i+len(user), Token)
		}
		if password != "" && !placeholder(password) && !strings.Contains(password, "${") {
			s.hide(host-1-len(password), host-1, Password)
		}
	}
	name := s.text[host:end]
	s.inURL = true
	s.webhook = strings.HasPrefix(name, "hooks.") || strings.HasPrefix(s.text[end:], "/api/webhooks/")
	return host
}

// shaped redacts a token that its issuer's prefix gives away.
func (s *scanner) shaped(i, end int) int {
	word := s.text[i:end]
	if i < s.base64End && s.inKey {
		return 0
	}
	if s.at(i-1) == '\n' && word[0] == '-' { // a removed line of a diff
		i, word = i+1, word[1:]
	}
	dotted := func(parts int) int {
		to := end
		for ; parts > 0 && s.at(to) == '.' && wordByte(s.at(to+1)); parts-- {
			to = s.span(to+1, wordByte)
		}
		return to
	}
	switch {
	case len(word) >= 10 && strings.HasPrefix(word, "eyJ") && strings.HasPrefix(s.text[end:], ".eyJ"):
		return s.hide(i, dotted(2), JWT)
	case word == "SG" && dotted(2)-end > 60 && !s.domain(dotted(2)), word == "ya29" && dotted(1)-end > 30 && !s.domain(dotted(1)):
		return s.hide(i, dotted(1+strings.Count(word, "SG")), Token)
	case s.webhook && len(word) >= 20 && s.at(i-1) == '/' && s.at(i-2) != '/':
		return s.hide(i, end, Token)
	}
	// As a host's label it goes only if a domain is left to read.
	if category := shape(word); category != "" && (!s.domain(end) || dotted(2) > dotted(1)) {
		return s.hide(i, end, category)
	}
	return 0
}

// domain reports whether more labels of a host, or a file's extension, follow at i.
func (s *scanner) domain(i int) bool { return s.at(i) == '.' && wordByte(s.at(i+1)) }

// random redacts a long run of base64 that is neither a path, a checksum nor encoded text.
func (s *scanner) random(i, _ int) int {
	if i < s.base64End {
		return 0
	}
	end := s.span(i, func(c byte) bool { return wordByte(c) || c == '+' || c == '/' && !s.inURL })
	s.base64End = end
	run := s.text[i:end]
	padded := s.span(end, func(c byte) bool { return c == '=' })
	if s.inKey && !strings.Contains(run, "--") && strings.ToLower(run) != run && (len(run) >= 16 || padded > end && s.at(padded) <= ' ') {
		return s.hide(i, padded, PrivateKey)
	}
	partOfName := strings.IndexByte(`/.@\`, s.at(i-1)) >= 0 || s.domain(end) || wordByte(s.at(padded))
	if len(run) < 32 || partOfName || checksum(s.text[:i], run) || !jumbled(run) || encodedText(run) {
		return 0
	}
	return s.hide(i, padded, Random)
}
