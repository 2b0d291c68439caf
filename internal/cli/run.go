package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"countersign/internal/agent"
	"countersign/internal/confine"
	"countersign/internal/gate"
	"countersign/internal/run"
	"countersign/internal/safe"
	"countersign/internal/supervise"
)

func runCommand() *cobra.Command {
	var o run.Options
	var named agentFlag
	var role string
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run an agent behind a proxy that it can't go round",
		Long: `Run confines a command, and all that it starts, behind a proxy that holds off-list hosts until a
person signs for them. An agent also gets the gate. Confinement needs Linux and bubblewrap.

It exits as the command does, or with 125 if run fails, 126 or 127 if the command can't be run,
and 137 if it was stopped.`,
		Example: examples("countersign run -- claude", `countersign run -- claude -p "fix the failing test"`, "countersign run -- npm test"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case role != "":
				return run.Play(role, args, run.Judge{Gate: openGate(), Decide: decideForRun, Dialog: dialogForRun})
			case len(args) == 0:
				return errors.New("run needs a command, as in: countersign run -- claude")
			}
			o.Argv, o.Agent = args, cmp.Or(named.one(), agentNamed(filepath.Base(args[0])))
			return superviseRun(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.BoolVar(&o.Unconfined, "no-confine", false, "use the proxy and the gate, without confinement")
	flags.BoolVar(&o.MustConfine, "confine", false, "fail if the run can't be confined")
	named.addTo(cmd, "the command's name")
	flags.StringVar(&role, "as", "", "")
	_ = flags.MarkHidden("as") // it exists
	cmd.MarkFlagsMutuallyExclusive("confine", "no-confine")
	return cmd
}

func superviseRun(ctx context.Context, o run.Options) error {
	p, err := openProject(".")
	if err != nil {
		return exitError{run.Failed, err}
	}
	if o.Self, err = selfPath(); err != nil {
		return exitError{run.Failed, err}
	}
	o.Project, o.Wait = run.Project{Dir: p.dir, Config: p.config, Boundary: p.boundary}, cmp.Or(p.config.Gate.Wait.Duration, hookWait)
	o.Text, o.Agents, o.Gate, o.Beside = shellText(o.Argv), agents(), openGate(), watchTeam
	code, err := run.Supervise(ctx, o)
	return exitError{code, err}
}

// askOutside is how hook and exec decide in a confined run. It gives up before the agent would.
func askOutside(q run.Question) gate.Decision {
	return run.Ask(q, hookStart+hookWait+hookGrace+2*hookLast)
}

// decideForRun is the other end of askOutside.
func decideForRun(ctx context.Context, q run.Question, around agent.Surroundings) gate.Decision {
	g := openGate()
	if q.Argv == nil {
		k := hooking{around: around, timeout: q.Timeout}
		k.read(q.Hook, agentNamed(q.Agent))
		return k.decide(ctx, g)
	}
	d, err := guarded(hookWait+hookGrace, func() (gate.Decision, error) {
		if len(q.Argv) == 0 || !filepath.IsAbs(q.Dir) {
			return gate.Decision{}, errors.New("exec needs a command and a folder")
		}
		call, wait, err := execution{argv: q.Argv}.prepare(q.Dir, around)
		if err != nil {
			return gate.Decision{}, err
		}
		d, held := g.Examine(call)
		if held != nil {
			d = challenge(ctx, held, nil, min(wait, hookWait))
		}
		return d, nil
	})
	if err != nil {
		return g.Fail(&gate.Call{Source: gate.Exec, Run: around.Run}, err)
	}
	return d
}

func dialogForRun(in io.Reader, out io.Writer, agentPID int, name string) error {
	return serveDialog(in, out, agentPID, name, nil)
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
