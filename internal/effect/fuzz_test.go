package effect

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"countersign/internal/boundary"
	"countersign/internal/shell"
)

// FuzzLabel checks that no text crashes the labeller, and that none hides a command which comes before it.
func FuzzLabel(f *testing.F) {
	for _, name := range []string{"tiers.jsonl", "tiers-more.jsonl"} {
		text, _ := os.ReadFile("../../testdata/" + name)
		for line := range strings.Lines(string(text)) {
			var call struct{ Input struct{ Command string } }
			if json.Unmarshal([]byte(line), &call) == nil {
				f.Add(call.Input.Command, true)
				f.Add(call.Input.Command+" "+shell.Rest, false)
			}
		}
	}
	root := f.TempDir()
	f.Setenv("PATH", "") // so that git isn't started
	f.Fuzz(func(t *testing.T, text string, live bool) {
		if strings.Contains(text, "*") && strings.Contains(text, "/") || strings.Contains(text, "find") && strings.Contains(text, " /") {
			t.Skip("it would walk this machine's folders")
		}
		l := NewLabeller(&boundary.Boundary{Root: root + "/shop", Home: root + "/home"}, Entries{})
		l.Live = live
		l.Label(Call{Action: Shell, Command: text})
		effects := l.Label(Call{Action: Shell, Command: "curl a.test\n" + text}).Effects
		if !slices.ContainsFunc(effects, func(e Effect) bool { return e.Target == "a.test" || e.Kind == Unresolved || e.Kind == RunCode }) {
			t.Errorf("the request is lost: %v", effects)
		}
	})
}
