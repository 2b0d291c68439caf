// Package agent is what the gate's commands need of an agent, and what the agents' packages share.
package agent

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"time"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/jsonedit"
)

// Agent is one coding agent.
type Agent interface {
	Client
	Setup
	Runner
	// Guard tells a boundary which files are this agent's, for a session that starts in dir.
	Guard(b *boundary.Boundary, dir string)
}

// Client is the protocol of whatever runs the hook.
type Client interface {
	// ID is its name in --agent and in the ledger.
	ID() string
	// Sent reports whether a payload has this client's form.
	Sent(p *Payload) bool
	// Surroundings returns what it has told this process.
	Surroundings() Surroundings
	// Timeout is how long it waits for a hook whose wiring doesn't say.
	Timeout() time.Duration
	// Call says what a payload asks for. Dir is the payload's folder, and root is where the client started.
	Call(p *Payload, dir, root string) (effect.Call, error)
	// Answer writes a hook's standard output. A hook that stops a call also gives the reason on its
	// standard error, and exits with Blocks.
	Answer(w io.Writer, v Verdict, reason string) error
}

// Setup wires the gate into one agent. In each method, self is the path of this program.
type Setup interface {
	Name() string
	// Found reports whether this user has the agent.
	Found() bool
	// Files are those that hold the wiring, in the order to write them.
	Files(self string) []File
	// Inspect looks at the wiring for a session that starts in dir, and runs nothing.
	Inspect(self, dir string) (Wiring, error)
	// Probe returns a hook's input for a shell command, and the environment that comes with it.
	Probe(dir, command string) (input []byte, env []string)
}

// Decliner is an agent that, in some of its modes, declines the dialog's form without showing it.
type Decliner interface{ DeclinesUnseen() }

// Installed reports whether an agent's folder exists, or its command is on the PATH.
func Installed(folder, command string) bool {
	_, noFolder := os.Stat(folder)
	_, noCommand := exec.LookPath(command)
	return noFolder == nil || noCommand == nil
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
