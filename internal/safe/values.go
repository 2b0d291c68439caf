package safe

import (
	"regexp"
	"strings"
	"sync"
)

// Values hides, in the text of a call, the values that it writes to a store of secrets, whatever their
// names and shapes. Names and shell syntax stay. So does a word or an option that the call also uses
// elsewhere, or writing it would be a way to hide a command.
func Values(text string, written []string) string {
	if len(written) == 0 {
		return text
	}
	stored, used := countValues(written...), countValues(text)
	return hideValues(text, func(name, value string) bool {
		variable := strings.HasSuffix(name, "=") && name[0] != '-'
		return stored[value] > 0 && (variable || used[value] <= stored[value])
	})
}

// NamedValues is Values for text that isn't the call's own, where it hides only what follows NAME=.
func NamedValues(text string, written []string) string {
	if len(written) == 0 || !strings.Contains(text, "=") {
		return text
	}
	stored := countValues(written...)
	return hideValues(text, func(name, value string) bool { return stored[value] > 0 && strings.HasSuffix(name, "=") })
}

// words matches a word, or an escape such as \n that parts two.
var words = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("\\\\.|[^\\s'\"`\\\\;|&<>()]+") })

func countValues(texts ...string) map[string]int {
	counts := map[string]int{}
	for _, word := range words().FindAllString(strings.Join(texts, "\n"), -1) {
		if _, value := splitValue(word); value != "" {
			counts[value]++
		}
	}
	return counts
}

func hideValues(text string, secret func(name, value string) bool) string {
	return words().ReplaceAllStringFunc(text, func(word string) string {
		if name, value := splitValue(word); secret(name, value) {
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
