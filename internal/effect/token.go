package effect

import (
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// token is a name, a string or a mark in the code of any of the common scripting languages.
type token struct {
	kind  byte // 'a' for a name or number, '"' for a string, '`' for one in backticks, or else the mark itself
	text  string
	fills bool // a string has places, such as {name} or ${name}, that the code fills in
}

// tokens splits code, leaving out comments. A quote that nothing closes is passed over, since it may
// be in a regular expression.
func tokens(code string) []token {
	var all []token
	unclosed := map[string]int{} // for each quote, the place up to which none closes
	for i := 0; i < len(code); {
		c, start := code[i], i
		switch i++; {
		case c == ' ' || c == '\t' || c == '\r':
		case (c == '#' || strings.HasPrefix(code[start:], "//")) && (start == 0 || strings.ContainsRune(" \t\n", rune(code[start-1]))):
			for i < len(code) && code[i] != '\n' {
				i++
			}
		case isNamePart(c):
			for i < len(code) && isNamePart(code[i]) {
				i++
			}
			all = append(all, token{kind: 'a', text: code[start:i]})
		case c == '"' || c == '\'' || c == '`':
			quote := code[start:i]
			if triple := strings.Repeat(quote, 3); strings.HasPrefix(code[start:], triple) {
				quote = triple
			}
			if start < unclosed[quote] {
				continue
			}
			end, closed := stringEnd(code, start+len(quote), quote)
			if !closed {
				unclosed[quote] = end
				continue
			}
			t := token{kind: '"', text: code[start+len(quote) : end], fills: c == '`' || c == '"' && strings.Contains(code[start:end], "#{")}
			if n := len(all) - 1; n >= 0 && start > 0 && isNamePart(code[start-1]) && wordlist.Has("f r b u rb fr rf", all[n].text) {
				all, t.fills = all[:n], strings.Contains(all[n].text, "f")
			}
			if c == '`' {
				t.kind = c
			}
			all, i = append(all, t), end+len(quote)
		default:
			all = append(all, token{kind: c})
		}
	}
	return all
}

func isNamePart(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '$' || c >= 0x80
}

// stringEnd returns the place of the quote that closes a string, or else where the search for one ended.
func stringEnd(code string, from int, quote string) (int, bool) {
	for i := from; i < len(code); i++ {
		switch {
		case code[i] == '\\':
			i++
		case strings.HasPrefix(code[i:], quote):
			return i, true
		case code[i] == '\n' && (quote == `"` || quote == "'"):
			return i, false
		}
	}
	return len(code), false
}

// interpolated replaces what stands between each pair of marks in text.
func interpolated(text, opening, closing string, fill func(string) string) string {
	var out strings.Builder
	for out.Len() <= shell.MaxText {
		before, rest, opens := strings.Cut(text, opening)
		name, rest, closes := strings.Cut(rest, closing)
		if !opens || !closes {
			return out.String() + text
		}
		if opening == "{" {
			before = strings.TrimRight(before, "$#")
		}
		out.WriteString(before + fill(name))
		text = rest
	}
	return shell.Any
}

// valueKinds are the kinds of token that can start a value.
const valueKinds = "a\"`([{"

func (t token) is(kinds string) bool { return strings.IndexByte(kinds, t.kind) >= 0 }
