package shell

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzLine checks that quoted words come back as they were, wherever the command stands.
func FuzzLine(f *testing.F) {
	for _, word := range []string{"", "a b", "it's", `$(x) "\`, "~/*", "{a,b}", "#", "\n", "a=b"} {
		f.Add(word, "x")
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		if strings.ContainsAny(a+b, "\x00\r") || !utf8.ValidString(a) || !utf8.ValidString(b) {
			t.Skip("no shell word holds that")
		}
		line := Line("p", a, b)
		for _, text := range []string{line, "x=$(" + line + "\n)", "eval " + Quote(line), "f() { p \"$@\"; }; f " + Line(a, b), "v=" + Quote(a) + "; p \"$v\" " + Quote(b)} {
			var got []string
			_, err := Walk(text, Scope{Lookup: func(string) (string, bool) { return "", false }, Visit: func(c *Command) string {
				got = c.Args
				return ""
			}})
			if err != nil || !slices.Equal(got, []string{"p", a, b}) {
				t.Fatalf("%s gave %q (%v)", text, got, err)
			}
		}
	})
}

// FuzzWalk checks that whatever comes first, the command after it is visited or the walk fails.
func FuzzWalk(f *testing.F) {
	for _, text := range []string{"a | b && c &", "x=(1 2); for i in ${x[@]}; do shift; done", "case $1 in a) cd /;; esac", "while read l; do :; done < <(a)", "f() { local x=${1%/*}; }; f"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !Parses(text) || !Parses("{ "+text+"\n}") || strings.Contains(text, "<<") || strings.HasSuffix(strings.TrimRight(text, "\x00\r"), `\`) {
			t.Skip("it would take the next line for its own")
		}
		if calls, err := follow(text + "\n\np last"); err == nil && !strings.HasSuffix(calls, "[last]\n") && !strings.Contains(text, "p") {
			t.Errorf("got %q", calls)
		}
	})
}
