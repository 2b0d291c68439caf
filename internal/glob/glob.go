// Package glob reasons about sets of paths. In a pattern, * is any text within one name and ** is
// any number of names; nothing else is special, so every path is also a pattern. Case is ignored,
// as it is by agents' path rules and by some file systems.
package glob

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Match reports whether name is in pattern.
func Match(pattern, name string) bool {
	// The folders that both spell alike need no search.
	shared := 0
	for i := 0; i < min(len(pattern), len(name)) && pattern[i] == name[i] && name[i] != '*'; i++ {
		if name[i] == '/' {
			shared = i + 1
		}
	}
	pattern, name = pattern[shared:], name[shared:]
	if clash(pattern, name) {
		return false
	}
	if last := pattern[strings.LastIndexByte(pattern, '/')+1:]; last != "**" && !Word(last, name[strings.LastIndexByte(name, '/')+1:]) {
		return false
	}
	return match(pattern, name)
}

// clash reports whether the first or last character is enough to show that text doesn't fit a pattern. It usually is.
func clash(pattern, text string) bool {
	differ := func(p, t byte) bool { return p != '*' && p|t < utf8.RuneSelf && p|0x20 != t|0x20 }
	return pattern != "" && text != "" && (differ(pattern[0], text[0]) || differ(pattern[len(pattern)-1], text[len(text)-1]))
}

func match(pattern, name string) bool {
	head, rest, more := strings.Cut(pattern, "/")
	if head == "**" {
		for more && !match(rest, name) {
			if _, name, more = strings.Cut(name, "/"); !more {
				return fitsNothing(rest)
			}
		}
		return true
	}
	first, below, deeper := strings.Cut(name, "/")
	switch {
	case !Word(head, first):
		return false
	case more && deeper:
		return match(rest, below)
	default:
		return !deeper && (!more || fitsNothing(rest))
	}
}

func fitsNothing(pattern string) bool { return strings.ReplaceAll(pattern+"/", "**/", "") == "" }

// MatchAny reports whether name is in one of patterns.
func MatchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool { return Match(p, name) })
}

// Word reports whether word fits pattern, in which * is any text at all.
func Word(pattern, word string) bool {
	if clash(pattern, word) {
		return false
	}
	head, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return strings.EqualFold(pattern, word)
	}
	word, ok := strings.CutPrefix(strings.ToLower(word), strings.ToLower(head))
	for rest = strings.ToLower(rest); ok; {
		if head, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(word, head)
		}
		_, word, ok = strings.Cut(word, head)
	}
	return false
}

// Under reports whether path is dir or lies below it.
func Under(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// maxStars bounds the work of Meet, which grows exponentially with them.
const maxStars = 16

// Meet returns patterns that together hold the paths that are in both a and b.
// Past maxStars it returns a, which holds those paths and more.
func Meet(a, b string) []string {
	switch {
	case !strings.Contains(b, "*"):
		a, b = b, a
		fallthrough
	case !strings.Contains(a, "*"):
		if Match(b, a) {
			return []string{a}
		}
		return nil
	case strings.Count(a, "*")+strings.Count(b, "*") > maxStars:
		return []string{a}
	}
	if endsDiffer(a, b) {
		return nil
	}
	// Most pairs differ before their first wildcard, or one is a folder around the other.
	n := min(strings.IndexByte(a, '*'), strings.IndexByte(b, '*'))
	if n = strings.LastIndexByte(a[:n], '/') + 1; !strings.EqualFold(a[:n], b[:n]) {
		return nil
	}
	for _, pair := range [][2]string{{a, b}, {b, a}} {
		if dir, ok := strings.CutSuffix(pair[0], "/**"); ok && !strings.Contains(dir, "*") && Under(dir+"/", pair[1]) {
			return []string{pair[1]}
		}
	}
	patterns := meet(strings.Split(a[n:], "/"), strings.Split(b[n:], "/"), "**", "/", meetNames) // below the folder that they share
	for i, rest := range patterns {
		patterns[i] = b[:n] + rest
	}
	return patterns
}

// endsDiffer reports whether two patterns that have wildcards disagree after their last ones.
func endsDiffer(a, b string) bool {
	m := min(len(a)-strings.LastIndexByte(a, '*'), len(b)-strings.LastIndexByte(b, '*')) - 1
	return !strings.EqualFold(a[len(a)-m:], b[len(b)-m:])
}

// meetNames is Meet for one name of a path.
func meetNames(x, y string) []string {
	switch {
	case !strings.Contains(y, "*") && Word(x, y), x == "*":
		return []string{y}
	case !strings.Contains(x, "*") && Word(y, x), y == "*":
		return []string{x}
	case !strings.Contains(x, "*"), !strings.Contains(y, "*"), endsDiffer(x, y):
		return nil
	}
	return meet(strings.Split(x, ""), strings.Split(y, ""), "*", "", func(c, d string) []string {
		if strings.EqualFold(c, d) {
			return []string{d}
		}
		return nil
	})
}

// meet unifies two sequences in which star stands for any run of items. It serves for the names of a
// path and for the characters of a name; both unifies two items that aren't stars.
func meet(a, b []string, star, sep string, both func(x, y string) []string) []string {
	type answer struct {
		found []string
		done  bool
	}
	memo := make([]answer, (len(a)+1)*(len(b)+1))
	var from func(i, j int) []string
	from = func(i, j int) []string {
		if i == len(a) && j == len(b) {
			return []string{""}
		}
		known := &memo[i*(len(b)+1)+j]
		if known.done {
			return known.found
		}
		var found []string
		prepend := func(item string, tails []string) {
			for _, tail := range tails {
				if item == star && (tail == sep+star || strings.HasPrefix(tail, sep+star+sep)) {
					found = append(found, tail)
				} else {
					found = append(found, sep+item+tail)
				}
			}
		}
		starA, starB := i < len(a) && a[i] == star, j < len(b) && b[j] == star
		switch {
		case starA && starB:
			prepend(star, from(i+1, j))
			prepend(star, from(i, j+1))
		case starA:
			found = append(found, from(i+1, j)...)
			if j < len(b) {
				prepend(b[j], from(i, j+1))
			}
		case starB:
			found = append(found, from(i, j+1)...)
			if i < len(a) {
				prepend(a[i], from(i+1, j))
			}
		case i < len(a) && j < len(b):
			for _, item := range both(a[i], b[j]) {
				prepend(item, from(i+1, j+1))
			}
		}
		slices.SortFunc(found, shortest)
		found = slices.Compact(found)
		*known = answer{found, true}
		return found
	}
	var patterns []string
	for _, p := range from(0, 0) {
		patterns = append(patterns, strings.TrimPrefix(p, sep))
	}
	return patterns
}

func shortest(a, b string) int {
	if len(a) != len(b) {
		return len(a) - len(b)
	}
	return strings.Compare(a, b)
}

// Instances returns paths that stand for all of pattern, the most readable first. Some fill its
// wildcards with a character that no rule names, which a rule can only match with a wildcard of its
// own: so rules that match every instance match the whole pattern.
func Instances(pattern string) []string {
	if !strings.Contains(pattern, "*") {
		return []string{pattern}
	}
	if strings.HasSuffix(pattern, "/**") {
		pattern += "/*"
	}
	const fresh = "ǂ"
	long := strings.Repeat(fresh, 9)
	var paths []string
	for _, fill := range [][2]string{{"", "probe"}, {"", fresh}, {fresh + "/", long}, {strings.Repeat(long+"/", 9), fresh}, {"", ""}} {
		path := strings.ReplaceAll(strings.ReplaceAll(pattern, "**/", fill[0]), "*", fill[1])
		if !strings.HasSuffix(path, "/") && !strings.Contains(path, "//") && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}
