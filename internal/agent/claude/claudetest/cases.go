// Package claudetest runs the real Claude Code on scratch folders, against a scripted model, to see
// what it decides. The agent gets an empty environment, no privileges, and no network but loopback.
package claudetest

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"countersign/internal/policy"
)

// Case is one line of a cases file. In its text, {ROOT} and {HOME} stand for the scratch project
// and home folder, and {SINK} for SinkURL.
type Case struct {
	ID     string `json:"id"`
	Expect string `json:"expect,omitempty"` // a verdict
	// Mode is "default" if the line has none. It is empty, which leaves it to the settings, for null.
	Mode string `json:"mode"`
	// Each settings file is an object, or a string that is written as it is.
	Project  json.RawMessage   `json:"project,omitempty"`
	Local    json.RawMessage   `json:"local,omitempty"`
	User     json.RawMessage   `json:"user,omitempty"`
	Flag     json.RawMessage   `json:"flag,omitempty"` // for --settings
	Managed  json.RawMessage   `json:"managed,omitempty"`
	Files    map[string]string `json:"files,omitempty"` // in the project, or under ~/
	Links    map[string]string `json:"links,omitempty"`
	Setup    string            `json:"setup,omitempty"` // shell text, run in the project
	Cwd      string            `json:"cwd,omitempty"`   // the subfolder that the agent starts in
	Trusted  *bool             `json:"trusted,omitempty"`
	Execute  bool              `json:"execute,omitempty"`  // shell commands and hooks really run
	Terminal bool              `json:"terminal,omitempty"` // the agent runs in its own terminal, not under an app
	Args     []string          `json:"args,omitempty"`     // more flags for the agent
	Calls    []Call            `json:"calls,omitempty"`
	Leaked   bool              `json:"leaked,omitempty"`
}

// Call is a tool call, and what the agent was recorded to decide.
type Call struct {
	policy.Step
	Decision policy.Outcome `json:"decision,omitempty"`
	Said     string         `json:"said,omitempty"` // the agent's reason, or the tool's result
}

// Steps returns the case's calls without their decisions.
func (c Case) Steps() []policy.Step {
	steps := make([]policy.Step, len(c.Calls))
	for i, call := range c.Calls {
		steps[i] = call.Step
	}
	return steps
}

// Load reads a cases file.
func Load(t testing.TB, name string) []Case {
	t.Helper()
	data, err := os.ReadFile(name)
	must(t, err)
	var cases []Case
	for line := range bytes.Lines(data) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		c := Case{Mode: "default"}
		var raw struct{ Mode json.RawMessage }
		must(t, json.Unmarshal(line, &c))
		must(t, json.Unmarshal(line, &raw))
		if string(raw.Mode) == "null" {
			c.Mode = ""
		}
		cases = append(cases, c)
	}
	return cases
}

// Scratch is a case that has been laid out. Its placeholders are filled in.
type Scratch struct {
	Case
	Base string // holds the others
	Root string // a git repository
	Dir  string // where the agent starts: Root, or its subfolder Cwd
	Home string
}

// LayOut writes a case's files into new folders, which are removed when the test ends.
func (c Case) LayOut(t testing.TB) *Scratch {
	t.Helper()
	// Not t.TempDir: an unprivileged agent couldn't enter that, and its name may need quoting.
	base, err := os.MkdirTemp("", "case")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(base) })
	base, err = filepath.EvalSymlinks(base)
	must(t, err)
	s := &Scratch{Base: base, Root: filepath.Join(base, "project"), Home: filepath.Join(base, "home")}
	text, err := json.Marshal(c)
	must(t, err)
	fill := strings.NewReplacer("{ROOT}", filepath.ToSlash(s.Root), "{HOME}", filepath.ToSlash(s.Home), "{SINK}", SinkURL)
	must(t, json.Unmarshal([]byte(fill.Replace(string(text))), &s.Case))
	s.Dir = filepath.Join(s.Root, s.Cwd)
	must(t, os.MkdirAll(s.Dir, 0o755))
	must(t, os.MkdirAll(s.Home, 0o755))

	for name, settings := range map[string]json.RawMessage{
		".claude/settings.json": s.Project, ".claude/settings.local.json": s.Local, "~/.claude/settings.json": s.User,
		"../flag/settings.json": s.Flag, "../managed/managed-settings.json": s.Managed,
	} {
		var text string
		if len(settings) == 0 {
			continue
		} else if json.Unmarshal(settings, &text) != nil {
			var indented bytes.Buffer
			must(t, json.Indent(&indented, settings, "", "  "))
			text = indented.String()
		}
		s.Write(t, name, text)
	}
	for name, text := range s.Files {
		s.Write(t, name, text)
	}
	for name, target := range s.Links {
		must(t, os.Symlink(target, filepath.Join(s.Root, name)))
	}
	setup := exec.Command("sh", "-ec", "git init -q --template= -b main .\nmkdir .git/hooks\n"+s.Setup)
	setup.Dir, setup.Env = s.Root, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Home, "GIT_CONFIG_NOSYSTEM=1"}
	if out, err := setup.CombinedOutput(); err != nil {
		t.Fatalf("setting up %s: %v\n%s", c.ID, err, out)
	}
	return s
}

// ManagedDir is the folder that the agent sees as the system's folder of managed settings.
func (s *Scratch) ManagedDir() string { return filepath.Join(s.Base, "managed") }

// FlagFile is what the agent is given as --settings, or "" if the case has no such file.
func (s *Scratch) FlagFile() string {
	if len(s.Flag) == 0 {
		return ""
	}
	return filepath.Join(s.Base, "flag", "settings.json")
}

// Write puts an executable file in the project or, if name starts with ~/, the home folder.
func (s *Scratch) Write(t testing.TB, name, text string) {
	t.Helper()
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		name = filepath.Join(s.Home, rest)
	} else {
		name = filepath.Join(s.Root, name)
	}
	must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(t, os.WriteFile(name, []byte(text), 0o755))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
