package safe

import (
	"regexp"
	"strings"
)

// Values hides, in the text of a call, the values that it writes to a file of secrets, whatever their
// names and shapes. Names and shell syntax stay. So does a word with no name that the call also uses
// elsewhere, or writing it would be a way to hide a command.
func Values(text string, written []string) string {
	if len(written) == 0 {
		return text
	}
	words := regexp.MustCompile("\\\\.|[^\\s'\"`\\\\;|&<>()]+") // or an escape, which parts two
	// spare is how many more times a value is written than it is in text.
	spare := map[string]int{}
	for _, word := range words.FindAllString(strings.Join(written, "\n"), -1) {
		if _, value := splitValue(word); value != "" {
			spare[value]++
		}
	}
	for _, word := range words.FindAllString(text, -1) {
		if _, value := splitValue(word); value != "" {
			if _, ok := spare[value]; ok {
				spare[value]--
			}
		}
	}
	return words.ReplaceAllStringFunc(text, func(word string) string {
		name, value := splitValue(word)
		if n, ok := spare[value]; ok && (n >= 0 || strings.HasSuffix(name, "=")) {
			return name + marker + Secret + "]"
		}
		return word
	})
}

// splitValue parts a word into what stays and what may be a secret, which is empty if nothing may.
func splitValue(word string) (name, value string) {
	value = strings.TrimLeft(word, "+-") // as in a patch
	if _, rest, ok := strings.Cut(value, "="); ok && strings.Trim(rest, "=") != "" {
		value = rest
	} else if len(value) < 3 || strings.HasSuffix(value, ":") || strings.HasSuffix(value, "=") && len(value) < 32 && !jumbled(value) {
		return word, ""
	}
	if placeholder(value) {
		return word, ""
	}
	return word[:len(word)-len(value)], value
}
