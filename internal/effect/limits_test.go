package effect

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"countersign/internal/boundary"
	"countersign/internal/shell"
)

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

func TestPastALimitIsNeverHarmless(t *testing.T) {
	label, many := scratch(t), strings.Repeat
	for name, text := range map[string]string{
		"long":         many("a ", shell.MaxText),
		"brackets":     many("$(", 300_000),
		"keywords":     many("if ", 300_000),
		"pipes":        many("a|", 300_000) + "a",
		"wrappers":     many("nice ", 100_000) + "true",
		"commands":     many("a\n", 100_000),
		"loops":        many("for i in {1..60}; do ", 9) + ":" + many("; done", 9),
		"branches":     many("x=1; while a; do x=a$x; ", 60) + ":" + many("; done", 60),
		"functions":    numbered("f%[1]d() { f%[2]d; f%[2]d; }\n", 60) + "f0",
		"variables":    numbered("v%d=%d; a\n", 30_000),
		"values":       "x=aa\n" + many("x=$x$x\n", 18) + "a " + many("$x", 100_000),
		"arrays":       "x=(a a)\n" + many("x=(${x[@]} ${x[@]})\n", 64),
		"braces":       "rm " + many("{a,b}", 64),
		"ranges":       many("a {1..16000};", 50_000),
		"replacements": "x=" + many("a", 100_000) + "; rm ${x//a/$x}",
		"widths":       "$(printf %999999999s a)",
		"fields":       "a {1..16000}" + many("a", 900_000),
		"lines":        "xargs -I{} rm {} <<E\n" + numbered("f%d-%d\n", maxFollowed+1) + "E",
		"cases":        "case $q in " + numbered("a%d) x=f%d;; ", 17) + "esac; rm $x",
		"forks":        numbered("v%[1]d=a; q || v%[1]d=b%[2]d; ", 4) + "rm $v0 $v1 $v2 $v3",
		"scripts":      numbered("echo sh s%[2]d > s%[1]d\n", 40) + "sh s0",
		"eval":         `x='eval $x'; eval $x`,
		"makefile":     "make -f - <<'E'\n" + numbered("v%[1]d=$(v%[2]d)$(v%[2]d)$(v%[2]d)\n", 25) + "v25=\nall:;$(v0)\nE",
		"make's eval":  "make -f - <<'E'\nx=$(eval $(value x))$(x)\n$(x)\nE",
		"code":         "python3 -c " + shell.Quote(many("(", 1000)+"os.system('a')"),
	} {
		t.Run(name, func(t *testing.T) {
			if effects := label(text, true); !slices.ContainsFunc(effects, func(e Effect) bool { return e.Kind == Unresolved || strings.HasPrefix(e.Target, shell.Any) }) {
				t.Errorf("nothing is unresolved: %.200s", fmt.Sprint(effects))
			}
		})
	}
}

func TestAPatternWithTooManyMatchesIsItsFolder(t *testing.T) {
	root := boundary.RealPath(t.TempDir())
	for _, name := range []string{"/a", "/b"} {
		if err := os.WriteFile(root+name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s := site{job: &job{Labeller: &Labeller{Live: true}}, dir: root}
	if got := s.expand("*"); len(got) != 2 {
		t.Errorf("got %q, want both files", got)
	}
	if s.entries = maxEntries; !slices.Equal(s.expand("*"), []string{root}) {
		t.Errorf("got %q, want the folder", s.expand("*"))
	}
}
