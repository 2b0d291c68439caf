// Package safe makes text from an agent, a repository or a log fit to store and to show.
package safe

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns text as one line that a terminal shows and doesn't obey. Control characters, invalid
// UTF-8, direction overrides and invisible characters become escapes such as \n, \x1b and \u202e.
func Line(text string) string { return escape(text, false) }

// Text is like Line, but keeps newlines and tabs.
func Text(text string) string { return escape(text, true) }

func escape(text string, layout bool) string {
	var out strings.Builder
	done := 0
	for i := 0; i < len(text); {
		if c := text[i]; c >= ' ' && c <= '~' || layout && (c == '\n' || c == '\t') {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		if size == 1 || !visible(r) {
			out.WriteString(text[done:i])
			out.WriteString(escaped(r, text[i], size))
			done = i + size
		}
		i += size
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}

func escaped(r rune, first byte, size int) string {
	switch {
	case r == '\n':
		return `\n`
	case r == '\r':
		return `\r`
	case r == '\t':
		return `\t`
	case size == 1:
		return fmt.Sprintf(`\x%02x`, first)
	case r > 0xffff:
		return fmt.Sprintf(`\U%08x`, r)
	}
	return fmt.Sprintf(`\u%04x`, r)
}

// visible also rules out the letters and marks that Unicode calls printable but that leave no ink.
func visible(r rune) bool {
	const blankBraille = 0x2800
	return unicode.IsPrint(r) && r != blankBraille &&
		!unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}
