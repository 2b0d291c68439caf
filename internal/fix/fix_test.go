package fix_test

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"countersign/internal/agent/claude"
	"countersign/internal/boundary"
	"countersign/internal/check"
	"countersign/internal/effect"
	"countersign/internal/fix"
	"countersign/internal/policy"
)

func init() { _ = flag.Set("rapid.seed", "1") }

var someRule = rapid.SampledFrom(strings.Split(`Bash|Bash(*)|bash|Bash(git:*)|Bash(git *)|Bash(git*)|Bash(git push:*)|Bash(git push)|Bash(git * main)|`+
	`Bash(git log *)|Bash(python3:*)|Bash(python3 a.py)|Bash(cat:*)|Bash(cat /etc/hosts)|Bash(echo:*)|Bash(echo $(id))|Bash(find:*)|`+
	`Bash(find . -delete)|Bash(xargs:*)|Bash(done)|Bash(curl:*)|Bash(npm test)|Bash(ls && git push)|Read|Read(.env)|Read(./.env)|Read(**/.env)|`+
	`Read(src/**)|Read(src/a.js)|Read(!a.js)|Edit|Edit(src/**)|Edit(src/lib/**)|Edit(/src/**)|Write(src/**)|WebFetch|WebFetch(domain:a.test)|`+
	`WebFetch(domain:*.test)|WebFetch(a.test)|mcp__acme|mcp__acme__*|mcp__acme__get`, "|"))

// someCalls are written apart from those that tidy tries for itself.
func someCalls(root string) (steps []policy.Step) {
	add := func(tool, key string, values ...string) {
		for _, value := range values {
			input, _ := json.Marshal(map[string]string{key: value, "content": "x", "prompt": "x"})
			steps = append(steps, policy.Step{Tool: tool, Input: input})
		}
	}
	add("Bash", "command", strings.Split(`git|gitk|git push|git push origin main|git -C . push|git log -p|git log --output=x|ls && git push|sudo git push|`+
		`python3 a.py|python3 b.py|cat /etc/hosts|cat .env|cat src/a.js|echo $(id)|echo hi > src/lib/b|find . -delete|find .|ls | xargs git push|`+
		`xargs curl|curl a.test|npm test|rm -r src|done|other`, "|")...)
	for _, tool := range []string{"Read", "Write"} {
		add(tool, "file_path", root+"/.env", root+"/src/.env", root+"/src/a.js", root+"/src/lib/b.js", root+"/x/src/a.js", root+"/src", "/etc/hosts")
	}
	add("WebFetch", "url", "https://a.test/", "https://b.test/", "https://c.example/", "https://go.dev/doc/")
	add("mcp__acme__get", "id", "1")
	add("mcp__acme__put", "id", "1")
	return steps
}

// forPolicies calls f for generated policies, which it has written in a project.
func forPolicies(t *testing.T, f func(t *rapid.T, root string, options claude.Options, before *claude.Settings)) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	t.Setenv("HOME", root+"-home")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	options := claude.Options{Home: root + "-home", ManagedDir: root + "-managed"}
	rapid.Check(t, func(t *rapid.T) {
		_ = os.RemoveAll(root + "/.claude")
		_ = os.Mkdir(root+"/.claude", 0o700)
		for _, name := range []string{"settings.json", "settings.local.json"} {
			lists := map[string][]string{}
			for i, list := range []string{"allow", "ask", "deny"} {
				lists[list] = append([]string{}, rapid.SliceOfN(someRule, 0, []int{8, 2, 2}[i]).Draw(t, list)...)
			}
			text, _ := json.Marshal(map[string]map[string][]string{"permissions": lists})
			if err := os.WriteFile(root+"/.claude/"+name, text, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		before, err := claude.Scan(root, options)
		if err != nil {
			t.Fatal(err)
		}
		f(t, root, options, before)
	})
}

func written(t *rapid.T, root string, options claude.Options, changes []claude.Change) *claude.Settings {
	if err := fix.Write(changes, func() error { return nil }); err != nil {
		t.Fatal(err)
	}
	after, err := claude.Scan(root, options)
	if err != nil {
		t.Fatal(err)
	}
	return after
}

func TestTidyChangesNoDecision(t *testing.T) {
	edits := 0
	forPolicies(t, func(t *rapid.T, root string, options claude.Options, before *claude.Settings) {
		changes := before.Without(before.Tidy())
		edits += len(changes)
		after := written(t, root, options, changes)
		for _, mode := range claude.Modes {
			for _, step := range someCalls(root) {
				if a, b := before.Decide(mode, step), after.Decide(mode, step); a.Outcome != b.Outcome {
					t.Fatalf("%s mode: %s %s was %s, and is %s", mode, step.Tool, step.Input, a.Outcome, b.Outcome)
				}
			}
		}
	})
	if edits < 20 {
		t.Errorf("tidy made only %d edits", edits)
	}
}

func TestFixProvesAndNeverWidens(t *testing.T) {
	forPolicies(t, func(t *rapid.T, root string, options claude.Options, before *claude.Settings) {
		b := &boundary.Boundary{Root: root, Home: options.Home}
		claude.Guard(b, root, options)
		fixer := fix.Fixer{Dir: root, Options: options, Checker: &check.Checker{Labeller: effect.NewLabeller(b, effect.Entries{}), Boundary: b}}
		for _, step := range rapid.SliceOfN(rapid.SampledFrom(someCalls(root)), 0, 6).Draw(t, "history") {
			fixer.History = append(fixer.History, fix.Past{Step: step, Count: 1})
		}
		plans, err := fixer.Find()
		if err != nil {
			t.Fatal(err)
		}
		after := written(t, root, options, plans.Best.Changes)
		if err := fixer.Verify(check.Proof); err != nil {
			t.Fatal(err, plans.Best.Left)
		}
		for _, mode := range []string{"default", "acceptEdits", "dontAsk"} {
			for _, step := range someCalls(root) {
				if a, b := before.Decide(mode, step), after.Decide(mode, step); b.Outcome == policy.Allow && a.Outcome != policy.Allow {
					t.Fatalf("%s mode: %s %s was %s, and is allowed", mode, step.Tool, step.Input, a.Outcome)
				}
			}
		}
	})
}

func TestWriteUndoesWhatFailsItsCheck(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/old", []byte("a"), 0o600); err != nil {
		t.Fatal(err)
	}
	changes := []claude.Change{{File: dir + "/old", Old: []byte("a"), New: []byte("b")}, {File: dir + "/new", New: []byte("c")}}
	err := fix.Write(changes, func() error {
		text, _ := os.ReadFile(dir + "/old")
		return errors.New("saw " + string(text))
	})
	text, _ := os.ReadFile(dir + "/old")
	if entries, _ := os.ReadDir(dir); err == nil || !strings.HasPrefix(err.Error(), "saw b") || string(text) != "a" || len(entries) != 1 {
		t.Errorf("error %v, content %q, files %v", err, text, entries)
	}
	changes[0].Old = []byte("stale")
	if err := fix.Write(changes, func() error { return nil }); err == nil {
		t.Error("it wrote over a file that had changed")
	}
}
