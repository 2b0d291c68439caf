// Package agent is what the gate's commands need of an agent, and what the agents' packages share.
package agent

import (
	"io"
	"os"
	"os/exec"
	"time"

	"countersign/internal/boundary"
	"countersign/internal/effect"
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
