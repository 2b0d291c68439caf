// Package wordlist looks words up in lists that are written as one string. Unlike a map, such a list
// costs nothing at start-up, which the hook pays before every call.
package wordlist

import "strings"

// Has reports whether word is in a list of words with white space between them.
func Has(list, word string) bool {
	for from := 0; word != ""; {
		i := strings.Index(list[from:], word)
		if i < 0 {
			break
		}
		start, end := from+i, from+i+len(word)
		if (start == 0 || list[start-1] <= ' ') && (end == len(list) || list[end] <= ' ') {
			return !strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' })
		}
		from = start + 1
	}
	return false
}
