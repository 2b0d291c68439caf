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
// A person signs what is left, so it never removes a host, a path or shell syntax: a password that
// holds one of ;|&<>() is redacted only up to there. Redact before escaping with Line or Text.
func Redact(text string) (string, []string) {
	s := scanner{text: text}
	for i := 0; i < len(text); {
		switch c := text[i]; {
		case wordByte(c):
			i = s.word(i)
		case c == '[' && strings.HasPrefix(text[i:], marker):
			i = s.span(i+len(marker), func(c byte) bool { return letter(c) || c == ' ' })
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

// scanner is one pass over a text. Its methods take a position, and return where to go on from.
type scanner struct {
	text  string
	out   []byte // the redacted form of text[:done]
	done  int
	found []string

	options  string // the short options through which the current command takes a credential
	reparsed bool   // a command such as eval has been seen, so quotes may not hold words together
	inKey    bool   // between the first and last lines of a private key
	inURL    bool
	webhook  bool // the current URL's path is its credential

	// These keep the pass linear: text before them has been tried as a value, and as base64.
	valueEnd, base64End int
	// quote is the shell quote that is open at quoted.
	quote  byte
	quoted int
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
	if c == '\n' && s.at(i-1) != '\\' {
		s.options = ""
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
	if strings.HasPrefix(word, "KEY-----") && strings.HasSuffix(s.text[:i], "PRIVATE ") || strings.HasPrefix(word, "BLOCK-----") && strings.HasSuffix(s.text[:i], "PRIVATE KEY ") {
		s.inKey = strings.Contains(s.text[max(0, i-32):i], "-BEGIN ")
		return end
	}
	for _, try := range [...]func(*scanner, int, int) int{(*scanner).shaped, (*scanner).option, (*scanner).named, (*scanner).random} {
		if next := try(s, i, end); next > 0 {
			return next
		}
	}
	s.notice(word)
	return end
}

// notice remembers the programs that change how later words are read.
func (s *scanner) notice(word string) {
	switch word {
	case "eval", "ssh", "watch":
		s.reparsed, s.options = true, ""
	case "curl":
		s.options = "uUb"
	case "mysql", "mysqldump", "mysqladmin", "mysqlsh", "mariadb", "mariadb-dump", "7z":
		s.options = "j" // -p, with its value joined on
	case "sshpass", "login", "mongo", "mongosh", "mongodump", "mongorestore":
		s.options = "p"
	case "redis-cli", "valkey-cli":
		s.options = "a"
	case "sqlcmd", "bcp", "zip", "unzip":
		s.options = "P"
	case "docker", "mkdir", "cp", "git", "psql":
		s.options = ""
	}
}

// url redacts the user information of the URL whose authority starts at i.
func (s *scanner) url(scheme string, i int) int {
	web := strings.HasPrefix(strings.ToLower(scheme), "http")
	end := s.span(i, func(c byte) bool { return valueByte(c) && c != '/' && (!web || c != '?' && c != '#') })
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

// option redacts the value of a short option, or of curl's long forms of them.
func (s *scanner) option(i, end int) int {
	word := s.text[i:end]
	if s.options == "" || len(word) < 2 || word[0] != '-' || s.at(i-1) != ' ' {
		return 0
	}
	name, from := word[1], i+2
	switch {
	case word == "--user" || word == "--proxy-user":
		name, from = 'u', end
	case s.options == "j" && name == 'p' && s.at(from) != ' ':
		return s.value(from, Password, anything)
	case s.options == "uUb" && len(word) <= 6 && name != '-' && word[len(word)-1] == 'u': // as in -sSu
		name, from = 'u', end
	}
	if name == 'j' || strings.IndexByte(s.options, name) < 0 {
		return 0
	}
	from = s.span(from, func(c byte) bool { return c == ' ' || c == '=' })
	switch name {
	case 'b':
		return s.cookies(s.span(from, quote))
	case 'u', 'U':
		from = s.span(from, quote)
		colon := s.span(from, func(c byte) bool { return valueByte(c) && c != ':' })
		if s.at(colon) != ':' {
			return 0
		}
		if shape(s.text[from:colon]) != "" {
			s.hide(from, colon, Token)
		}
		return max(colon, s.value(colon+1, Password, anything))
	}
	return s.value(from, Password, notOption)
}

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
	if category == "" || s.at(i-1) == '$' || s.at(i-1) == '{' && s.at(i-2) == '$' {
		return 0
	}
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
	case separator == "" && strings.HasPrefix(word, "--"):
		test = notOption
	case separator == "" && strings.EqualFold(word, "password") && s.at(from) == '\'':
		test = quotedOnly
	case separator == "":
		test = long
	case separator == "=" && sign == end:
		test = anything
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
	if s.at(i) == '\\' && quote(s.at(i+1)) {
		i++
	}
	quoted := quote(s.at(i))
	if quoted {
		i++
	}
	end := s.span(i, func(c byte) bool { return valueByte(c) && (quoted || c != '}') })
	if quoted && s.at(end) == ' ' && end > i && !s.reparsed && s.opens(i-1) {
		if phrase := s.span(end, func(c byte) bool { return letter(c) || digit(c) || c == ' ' || c == '!' }); s.at(phrase) == s.at(i-1) {
			end = phrase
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
		test == long && (len(value) < 16 || !hasDigit(value) || !strings.ContainsFunc(value, func(r rune) bool { return r >= 'A' && r <= 'Z' })):
		return 0
	}
	return s.hide(i, i+len(value), category)
}

// opens reports whether the quote at i starts a string, so that the spaces after it part no words.
func (s *scanner) opens(i int) bool {
	for ; s.quoted < i; s.quoted++ {
		switch c := s.text[s.quoted]; {
		case c == '\\' && s.quote != '\'':
			s.quoted++
		case c == s.quote:
			s.quote = 0
		case s.quote == 0 && quote(c):
			s.quote = c
		}
	}
	field := strings.HasSuffix(strings.TrimRight(s.text[:i], " "), `":`)
	return s.quoted == i && (s.quote == 0 || s.quote == '\'' && s.text[i] == '"' && field)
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
	before := s.at(i - 1)
	if len(run) < 32 || before == '/' || before == '.' || before == '@' || before == '\\' || s.domain(end) || wordByte(s.at(padded)) ||
		checksum(s.text[:i], run) || !jumbled(run) || encodedText(run) {
		return 0
	}
	return s.hide(i, padded, Random)
}
