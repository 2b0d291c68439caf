package claude

import (
	"os"
	"slices"
	"testing"

	"countersign/internal/jsonedit"
	"countersign/internal/policy"
)

func TestGatedKnowsTheProgramByItsContent(t *testing.T) {
	home := t.TempDir()
	write := func(name string, text []byte) {
		if err := os.WriteFile(name, text, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	setup := Agent{Options{Home: home, ConfigDir: home, ManagedDir: home + "/managed"}}
	write(home+"/self", []byte("one"))
	for content, want := range map[string]bool{"one": true, "two": false} {
		write(home+"/countersign", []byte(content))
		for _, file := range setup.Files(home + "/countersign") {
			text, _, err := file.Add(nil, jsonedit.Vacancy{})
			if err != nil {
				t.Fatal(err)
			}
			write(file.Path, text)
		}
		s, err := Scan(t.TempDir(), setup.Options)
		if err != nil {
			t.Fatal(err)
		}
		ok, ours := s.Gated(home + "/self")
		hooks := s.Policy(modeDefault).Hooks
		others := slices.DeleteFunc(slices.Clone(hooks), func(h policy.Hook) bool { return slices.Contains(ours, h.Rule) })
		if ok != want || len(hooks) != 2 || want && len(others) > 0 || !want && len(ours) > 0 {
			t.Errorf("%s: gated %v, ours %v, others %v", content, ok, ours, others)
		}
	}
}
