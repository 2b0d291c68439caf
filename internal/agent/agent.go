// Package agent says what init, uninstall and doctor need of each agent's package.
package agent

import (
	"bytes"
	"os"

	"countersign/internal/jsonedit"
)

// Setup wires the gate into one agent. In each method, self is the path of this program.
type Setup interface {
	Name() string
	// Files are those that hold the wiring, in the order to write them.
	Files(self string) []File
	// Inspect looks at the wiring for a session that starts in dir, and runs nothing.
	Inspect(self, dir string) (Wiring, error)
	// Probe returns a hook's input for a shell command, and the environment that comes with it.
	Probe(dir, command string) (input []byte, env []string)
}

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
