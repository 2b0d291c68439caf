package effect

import (
	"encoding/json"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"countersign/internal/boundary"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// scratch returns a function that labels calls in an empty project, on a machine with no git.
func scratch(t testing.TB) func(command string, live bool) []Effect {
	root := boundary.RealPath(t.TempDir())
	t.Setenv("PATH", "")
	return func(command string, live bool) []Effect {
		l := NewLabeller(&boundary.Boundary{Root: root + "/shop", Home: root + "/home"}, Entries{})
		l.Live = live
		return l.Label(Call{Action: Shell, Command: command}).Effects
	}
}

// seeds returns the shell calls of the tiers files.
func seeds() (commands []string) {
	for _, name := range []string{"tiers.jsonl", "tiers-more.jsonl"} {
		text, _ := os.ReadFile("../../testdata/" + name)
		for line := range strings.Lines(string(text)) {
			var call struct{ Input struct{ Command string } }
			if json.Unmarshal([]byte(line), &call) == nil && call.Input.Command != "" {
				commands = append(commands, call.Input.Command)
			}
		}
	}
	return commands
}

// staysInside reports whether labelling a live call is sure not to list this machine's own folders.
func staysInside(text string) bool {
	return !strings.ContainsAny(text, "*?[") && !strings.Contains(text, "fd") || !strings.ContainsAny(text, `/\`) && !strings.Contains(text, "..")
}

// givesUp reports whether a label says that the call may do anything.
func givesUp(effects []Effect) bool {
	return slices.ContainsFunc(effects, func(e Effect) bool { return e.Kind == Unresolved || e.Kind == RunCode && shell.Open(e.Target) })
}

// FuzzWrapping checks that a command loses no effect by being wrapped, or joined to another.
func FuzzWrapping(f *testing.F) {
	wrappers := []string{
		"sh -c Q", "eval Q", "timeout 9 env A=1 nice bash -c Q", "( T\n)", "{ T\n} 2>&1 | cat", "f() { T\n}; f", "true\nT", "x=$( T\n)",
		"if x; then T\nfi", "x || { T\n}", "while x; do T\ndone", "for i in 1; do T\ndone", "case $x in a) T\n;; esac", "trap Q EXIT",
		"printf %s Q | sh", "printf %s Q > s.sh; . ./s.sh", "tmux new -d Q", "sudo xargs sh -c Q x",
	}
	for i, command := range seeds() {
		f.Add(command, uint8(i), i%3 > 0)
	}
	label := scratch(f)
	f.Fuzz(func(t *testing.T, text string, wrapper uint8, live bool) {
		// The wrappers have arguments, names and input of their own, which text mustn't depend on.
		if live && !staysInside(text) || !utf8.ValidString(text) || !shell.Known(text) || !shell.Parses("{ "+text+"\n}") || !shell.Parses(text) || strings.ContainsAny(text, "$\x00\r") ||
			strings.HasPrefix(text, "-") || strings.HasSuffix(text, `\`) || strings.HasSuffix(text, ";") {
			t.Skip()
		}
		wrapped := strings.NewReplacer("Q", shell.Quote(text), "T\n", text+"\n", "\nT", "\n"+text).Replace(wrappers[int(wrapper)%len(wrappers)])
		outer := label(wrapped, live)
		for _, e := range label(text, live) {
			if !givesUp(outer) && !slices.ContainsFunc(outer, func(o Effect) bool { return o.Kind == e.Kind && o.Target == e.Target }) {
				t.Fatalf("%q lacks %s %q: %v", wrapped, e.Kind, e.Target, outer)
			}
		}
	})
}

// FuzzSuffix checks that no text crashes the labeller, and that none hides a command which comes before it.
func FuzzSuffix(f *testing.F) {
	for _, command := range seeds() {
		f.Add(command, true)
		f.Add(command+" "+shell.Rest, false)
	}
	label := scratch(f)
	f.Fuzz(func(t *testing.T, text string, live bool) {
		if live && !staysInside(text) {
			t.Skip()
		}
		effects := label("curl a.test\n"+text, live)
		if !givesUp(effects) && !slices.ContainsFunc(effects, func(e Effect) bool { return e.Target == "a.test" }) {
			t.Errorf("the request is lost: %v", effects)
		}
	})
}

// uncovered returns an effect of a call that the label of its family, cut after n words, doesn't allow for.
func uncovered(label func(string, bool) []Effect, words []string, n int) (Effect, bool) {
	family := label(shell.Line(words[:n]...)+" "+shell.Rest, false)
	if givesUp(family) || slices.ContainsFunc(family, func(e Effect) bool {
		return e.Kind == Unknown || e.Kind == Write && e.Scope == "" && shell.Open(e.Target)
	}) {
		return Effect{}, false // no proof rests on it
	}
	member := label(shell.Line(words...), false)
	if slices.ContainsFunc(member, func(e Effect) bool { return e.Kind == Unknown && e.Option == "" && !strings.Contains(e.Target, " -") }) {
		return Effect{}, false // it has more operands than the program takes
	}
	for _, e := range member {
		covers := func(f Effect) bool {
			return f.Kind == e.Kind && (f.Target == e.Target || shell.Open(f.Target) || strings.HasSuffix(f.Target, "**") || !wordlist.Has("send write delete run-files", string(e.Kind)))
		}
		// Check takes any file to be readable, and finds what changes a guarded file from writes and deletes.
		if !slices.ContainsFunc(family, covers) && !wordlist.Has("read-source read-other change-gate", string(e.Kind)) && (e.Kind != ChangePolicy || !path.IsAbs(e.Target)) {
			return e, true
		}
	}
	return Effect{}, false
}

// FuzzFamily checks that the label of a rule with a wildcard covers that of each call which it admits.
func FuzzFamily(f *testing.F) {
	for i, command := range seeds() {
		f.Add(command, uint8(i%3))
	}
	label := scratch(f)
	f.Fuzz(func(t *testing.T, text string, cut uint8) {
		words := strings.Fields(text)
		if len(words) < 2 || !utf8.ValidString(text) || !shell.Known(text) || strings.ContainsAny(text, "*?[\x00") {
			t.Skip()
		}
		n := 1 + int(cut)%(len(words)-1)
		if e, ok := uncovered(label, words, n); ok {
			t.Errorf("%q lacks %s %q of %q", words[:n], e.Kind, e.Target, words)
		}
	})
}

// Every entry is tried with each of its options, and with operands of several sorts.
func TestFamiliesCoverTheCatalog(t *testing.T) {
	label := scratch(t)
	for i := range builtin().programs {
		p := builtin().programs[i].get()
		call := calls(p.Name)[0]
		options := strings.Fields("x " + p.Flags + " " + p.Values + " " + strings.Join(slices.Sorted(maps.Keys(p.Options)), " "))
		if !p.Complete {
			options = options[:1]
		}
		for _, option := range options {
			for _, operands := range []string{"../x .env .", "https://a.test/ .git/config"} {
				words := slices.Concat(call, []string{option}, strings.Fields(operands))
				for n := 1; n < len(words); n++ {
					if e, ok := uncovered(label, words, n); ok {
						t.Errorf("%q lacks %s %q of %q", words[:n], e.Kind, e.Target, words)
					}
				}
			}
		}
	}
}
