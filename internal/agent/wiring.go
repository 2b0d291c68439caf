package agent

import (
	"bytes"
	"os"
	"strings"

	"countersign/internal/jsonedit"
	"countersign/internal/textfile"
)

// RunInit is the fix for most findings about the wiring.
const RunInit = "run `countersign init`"

// File is a file of the user's that holds part of the wiring. Its functions take and return its
// text, which is empty if it doesn't exist. The Vacancy that Add returns is given back to both.
type File struct {
	Path   string
	What   string // that part, in a few words
	Detail string // and in full
	Add    func(text []byte, before jsonedit.Vacancy) ([]byte, jsonedit.Vacancy, error)
	Remove func(text []byte, before jsonedit.Vacancy) ([]byte, error)
}

// Wiring is what an agent's settings say of the gate.
type Wiring struct {
	Hook     string   // shell text, if the hook is wired and is this program
	Dialog   []string // its program and arguments, likewise
	Findings []Finding
}

// Unwired names the finding that an agent has no hook of the gate's at all.
const Unwired = "wiring"

// Add records a finding about a file.
func (w *Wiring) Add(level Level, name, file, what, fix string) {
	w.Findings = append(w.Findings, Finding{Level: level, Name: name, What: what, Fix: fix, File: file})
}

// Level is how much a finding matters.
type Level string

// The levels. After Broken there is no gate.
const (
	Fine    Level = "ok"
	Warning Level = "warn"
	Broken  Level = "fail"
)

// Finding is one thing that doctor reports. Its text may quote a user's file.
type Finding struct {
	Level Level  `json:"level"`
	Agent string `json:"agent,omitempty"`
	Name  string `json:"name"`
	What  string `json:"what"`
	Fix   string `json:"fix,omitempty"`
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
}

// SameProgram reports whether path is a program that can run, and is self or has the same content.
func SameProgram(path, self string) bool {
	theirs, err := os.Stat(path)
	if err != nil || !theirs.Mode().IsRegular() || theirs.Mode()&0o111 == 0 {
		return false
	}
	ours, err := os.Stat(self)
	if err != nil || ours.Size() != theirs.Size() {
		return false
	}
	if os.SameFile(ours, theirs) {
		return true
	}
	a, _ := os.ReadFile(path)
	b, err := os.ReadFile(self)
	return err == nil && bytes.Equal(a, b)
}

// Quote always quotes, so that Program can find a path in a hook's command again.
func Quote(path string) string { return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'" }

// Program returns the program that a hook's command runs, if wire gives exactly that command for it.
func Program(command string, wire func(program string) string) (program string, ok bool) {
	before, after, _ := strings.Cut(wire("\x00"), "\x00")
	after, _, _ = strings.Cut(after, "\x00")
	quoted, _, _ := strings.Cut(strings.TrimPrefix(command, before), after)
	program = strings.ReplaceAll(quoted, `'\''`, "'")
	return program, strings.HasPrefix(program, "/") && wire(program) == command
}

// NotSelf says what is wrong with the program that a hook runs, or nothing if that is self.
func NotSelf(program, self string) string {
	if _, err := os.Stat(program); err != nil {
		return "the hook runs " + program + ", which is missing, so every call is blocked"
	} else if !SameProgram(program, self) {
		return "the hook runs " + program + ", which is different from this program, or can't be run"
	}
	return ""
}

// CheckHook reports whether a hook runs self and is intact. If not, it records why.
func (w *Wiring) CheckHook(file, program, self string, intact bool) bool {
	if fault := NotSelf(program, self); fault != "" {
		w.Add(Broken, "binary", file, fault, RunInit)
		return false
	}
	if !intact {
		w.Add(Broken, "hook", file, "the hook's matcher, timeout or other keys are not as init wrote them, so a call can run without its say", RunInit)
	}
	return intact
}

// Steers reports whether a variable changes how any agent's hook runs, or where it finds its config and state.
func Steers(name string) bool {
	const names = " HOME XDG_CONFIG_HOME XDG_STATE_HOME BASH_ENV LD_PRELOAD LD_AUDIT DYLD_INSERT_LIBRARIES "
	return strings.Contains(names, " "+name+" ") || strings.HasPrefix(name, "COUNTERSIGN_") || strings.HasPrefix(name, "BASH_FUNC_")
}

// CheckEnvFile reports the variables in a .env file that steer a hook, or that more names.
func (w *Wiring) CheckEnvFile(file string, more func(name string) bool) {
	text, _ := textfile.Read(file, MaxSettings) // the agent can't load it either
	for line := range strings.Lines(string(text)) {
		name, _, ok := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		name = strings.TrimSpace(name)
		if ok && (Steers(name) || more(name)) {
			w.Add(Broken, "env", file, "the agent loads "+name+" from this file, which changes whether or how the hook runs", "remove that line")
		}
	}
}
