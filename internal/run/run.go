// Package run is `countersign run` and `stop`: it puts a command behind the proxy and, where it can,
// in confinement.
//
// A run has up to three processes of ours. The supervisor, which the user started, is the proxy. The
// keeper is the command's parent. In a confined run the judge is the gate, for the hooks inside.
package run

import (
	"context"
	"io"
	"time"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/config"
	"countersign/internal/gate"
	"countersign/internal/ledger"
	"countersign/internal/meter"
	"countersign/internal/supervise"
)

// The exit codes of a run that didn't get as far as its command's own, as env and timeout have them.
const (
	Failed   = 125
	CantRun  = 126
	NotFound = 127
)

// Project is where a run works, as it was at the start.
type Project struct {
	Dir      string
	Config   *config.Config
	Boundary *boundary.Boundary
}

// Options describe one run.
type Options struct {
	Project
	Argv   []string
	Text   string        // Argv, as a shell would take it
	Self   string        // this program
	Agent  agent.Agent   // nil if the command is none
	Agents []agent.Agent // all that are known, the default first
	Gate   *gate.Gate
	Wait   time.Duration // for a held host's answer

	Unconfined, MustConfine bool
	// Beside starts what goes on beside the command, and returns what ends that.
	Beside func(context.Context) (end func())
}

// Question is what confined code may ask of the judge. Nothing in it is trusted.
type Question struct {
	Hook    []byte        `json:"hook,omitempty"`  // a hook's input
	Agent   string        `json:"agent,omitempty"` // and its flags
	Timeout time.Duration `json:"timeout,omitempty"`
	Argv    []string      `json:"argv,omitempty"` // or what exec is to run
	Dir     string        `json:"dir,omitempty"`
	Width   int           `json:"width,omitempty"`
}

// Judge is the gate, as the judge of a confined run uses it.
type Judge struct {
	Gate *gate.Gate
	// Decide takes the run and its project from around, whatever the question says.
	Decide func(ctx context.Context, q Question, around agent.Surroundings) gate.Decision
	// Dialog puts held calls to the person, over a line that only the agent can write to.
	Dialog func(in io.Reader, out io.Writer, agentPID int, run string) error
}

// unasked is the decision for a call that never reached the gate.
func unasked(err error) gate.Decision {
	return gate.Decision{Entry: ledger.Entry{Outcome: ledger.Failed, Note: err.Error()}, Err: err}
}

// Metered adds what the proxy of this process's run has counted, if it is in one, to another proxy's log.
func Metered(logged meter.Traffic) meter.Traffic {
	name := supervise.Current()
	if name == "" {
		return logged
	}
	traffic, err := supervise.Named(config.StateDir(), name).Traffic().Load()
	if err != nil || traffic.Source == "" {
		traffic.Unknown = "the proxy of this run has ended"
	}
	return traffic.Add(logged)
}
