package shell

import (
	"flag"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") }

// follow returns each call of the program p that Walk finds, one a line, with its words in brackets.
func follow(text string) (string, error) {
	var calls strings.Builder
	_, err := Walk(text, Scope{
		Dir:    "/",
		Exact:  true,
		Lookup: func(string) (string, bool) { return "", false },
		IsDir:  func(dir string) bool { return dir != "/missing" },
		Visit: func(c *Command) string {
			if len(c.Args) > 0 && c.Args[0] == "p" {
				calls.WriteString(Show(c.Dir + " [" + strings.Join(c.Args[1:], "][") + "]\n"))
			}
			return Any
		},
	})
	return calls.String(), err
}

func TestWalkAgreesWithBash(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	word := rapid.SampledFrom([]string{"a", `"a b"`, `'$x'`, `$x`, `"$x"`, `${x}y`, `a{1,2}`, `\$x`, `$'\x41'`, `${z:-d}`, `"${x%b}"`, `a""b`, `$((1+2))`})
	statement := rapid.Custom(func(t *rapid.T) string {
		form := rapid.SampledFrom([]string{
			"p W W", "x=W", "export x=W", "(x=W; p $x)", "for i in W W; do p $i; done", "f() { p \"$2\" \"$@\"; }; f W W",
			"cd /usr; p W", "(cd /usr) && p W", "cd /missing; p W", "eval 'p 1'", "{ p W; }", "x=W p 2", "x+=W",
			`v=(W W); v+=(W); p "${v[@]}"`, "g() { local x=W; p $x; }; g; p $x", `h() { shift 2; p 0 "$@"; }; h 1 2 W`,
			"pushd /usr >&2; pushd /etc >&2; popd >&2; p W; popd >&2", "(p() { :; }); p W", "cd /usr & wait; p W",
			`c() { case "$1" in a|b) p 1;; -*) p 2;; *) p 3;; esac; }; c b; c --x; c z`,
			`l() { while [ $# -gt 0 ]; do if [ "$1" = a ]; then p 1; else p 2; fi; shift; done; }; l a b a`,
		}).Draw(t, "form")
		for strings.Contains(form, "W") {
			form = strings.Replace(form, "W", word.Draw(t, "word"), 1)
		}
		return form
	})
	rapid.Check(t, func(t *rapid.T) {
		text := "x='a b'\n" + strings.Join(rapid.SliceOfN(statement, 1, 5).Draw(t, "script"), "\n")
		bash := exec.Command("bash", "-c", `p() { printf '%s ' "$PWD"; printf '[%s]' "$@"; echo; }`+"\n"+text)
		bash.Dir, bash.Env = "/", []string{}
		want, _ := bash.Output()
		if got, err := follow(text); err != nil || got != string(want) {
			t.Fatalf("%s\ngot (%v)\n%swant\n%s", text, err, got, want)
		}
	})
}

func TestWalkKnowsWhatItDoesNotKnow(t *testing.T) {
	for text, want := range map[string]string{
		`p $unset "$(date)"`:                                          "/ [$?][$?]\n",
		`x=a; if q; then x=b; fi; p $x`:                               "/ [b]\n/ [a]\n",
		`x=a; [ -f f ] && x=b; p $x`:                                  "/ [b]\n/ [a]\n",
		`x=a; read x; p $x`:                                           "/ [$?]\n",
		`q || cd /usr; p`:                                             "/usr []\n/ []\n",
		`x=a; : ${x:+b} ${x:-$(p hidden)}`:                            "/ [hidden]\n",
		"cat <<'E'\n$(p data)\nE":                                     "",
		"cat <<E\n$(p code)\nE":                                       "/ [code]\n",
		`[[ $(p 1) ]]; (( $(p 2) ))`:                                  "/ [1]\n/ [2]\n",
		`x=a; while q; do p $x; x=b; done`:                            "/ [a]\n/ [b]\n/ [a]\n",
		`x=a; while q; do x=$x$x; done; p $x`:                         "/ [$?]\n",
		`if q; then f() { p 1; }; else f() { p 2; }; fi; f`:           "/ [1]\n/ [2]\n",
		`p a/${unset#?}`:                                              "/ [a/$?]\n",
		"case $q in " + strings.Repeat("*) x=1;; ", 2) + "esac; p $x": "/ [1]\n",
		`f() { p; f; }; f`:                                            "/ []\n",
	} {
		if got, err := follow(text); err != nil || got != want {
			t.Errorf("%s: got %q (%v), want %q", text, got, err, want)
		}
	}
}

func TestWalkRefusesWhatIsPastItsLimits(t *testing.T) {
	for name, text := range map[string]string{
		"long":   strings.Repeat("a ", MaxText),
		"deep":   strings.Repeat("$(", 100_000),
		"loops":  strings.Repeat("for i in {1..60}; do ", 9) + ":" + strings.Repeat("; done", 9),
		"eval":   `x='eval $x'; eval $x`,
		"broken": "p 1\nif",
	} {
		if _, err := follow(text); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	if got, _ := follow("x=aa\n" + strings.Repeat("x=$x$x\n", 64) + "p ${#x}"); len(got) > 20 {
		t.Errorf("a value grew without limit: %.30s", got)
	}
}
