package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/config"
	"countersign/internal/confine"
	"countersign/internal/gate"
	"countersign/internal/ledger"
	"countersign/internal/meter"
	"countersign/internal/safe"
	"countersign/internal/supervise"
)

// runFailed is the exit code when run itself fails, as it is for env and timeout.
const runFailed = 125

// runOptions are the flags of run.
type runOptions struct {
	unconfined, mustConfine bool
	agent                   agentFlag
	role                    string // set for the processes that a run starts for itself
}

func runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:     "run [flags] -- COMMAND [ARG...]",
		Short:   "Run an agent behind a proxy that it can't go round",
		Example: examples("countersign run -- claude", `countersign run --confine -- claude -p "fix the failing test"`),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case o.role != "":
				return playRole(o.role, args)
			case len(args) == 0:
				return errors.New("run needs a command, as in: countersign run -- claude")
			}
			return superviseRun(cmd.Context(), o, args)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.BoolVar(&o.unconfined, "no-confine", false, "use the proxy and the gate, without confinement")
	flags.BoolVar(&o.mustConfine, "confine", false, "fail if the run can't be confined")
	o.agent.addTo(cmd, "the command's name")
	flags.StringVar(&o.role, "as", "", "")
	_ = flags.MarkHidden("as") // it exists
	cmd.MarkFlagsMutuallyExclusive("confine", "no-confine")
	return cmd
}

// metered adds what the proxy of this process's run has counted, if it is in one, to another proxy's log.
func metered(logged meter.Traffic) meter.Traffic {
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

// question is what confined code may ask of the gate outside. Nothing in it is trusted.
type question struct {
	Hook    []byte        `json:"hook,omitempty"`  // a hook's input
	Agent   string        `json:"agent,omitempty"` // and its flags
	Timeout time.Duration `json:"timeout,omitempty"`
	Argv    []string      `json:"argv,omitempty"` // or what exec is to run
	Dir     string        `json:"dir,omitempty"`
	Width   int           `json:"width,omitempty"`
}

// told returns as much of a decision as its message needs. The record, with its answers, stays outside.
func told(d gate.Decision) (out gate.Decision) {
	out.Outcome, out.Note, out.Why, out.By, out.Second = d.Outcome, d.Note, d.Why, d.By, d.Second
	return out
}

// failed is the decision for a call that never reached the gate.
func failed(err error) gate.Decision {
	return gate.Decision{Entry: ledger.Entry{Outcome: ledger.Failed, Note: err.Error()}, Err: err}
}

// confinementOffer says what run would add, on this machine, to the promise of a hook alone.
func confinementOffer() string {
	if supervise.Current() != "" {
		return "This is inside a run. `countersign log` outside it says whether that is confined.\n"
	}
	if _, err := confine.Bubblewrap(); err != nil {
		return "`countersign run` can't confine an agent here (" + safe.Line(err.Error()) + ").\n"
	}
	return "Under `countersign run -- claude`, which can confine it here, it holds against such code too.\n"
}
