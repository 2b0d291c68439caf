package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"countersign/internal/check"
	"countersign/internal/policy"
	"countersign/internal/replay"
	"countersign/internal/safe"
)

func replayCommand() *cobra.Command {
	var flags policyFlags
	var region, agent string
	var inside bool
	cmd := &cobra.Command{
		Use:   "replay [DIR]",
		Short: "Run a witness for real, with a canary for the secret, where it can do no harm",
		Long: `Replay has the installed Claude Code run the witness that check finds, against a scripted model, in a
scratch copy of the policy. It has no network and none of your files. It needs Linux and bubblewrap.

  exit 0  the region is PROOF, so there is nothing to replay
  exit 1  the canary arrived
  exit 2  it didn't, or there is no witness, or the witness can't be replayed safely

Exit 3 is a usage error.`,
		Example: "  countersign replay\n  countersign replay --mode acceptEdits --region policy-rewrite --format json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if inside {
				return replay.Inside(cmd.InOrStdin(), cmd.OutOrStdout())
			}
			if len(flags.settings) > 1 {
				return fmt.Errorf("the agent takes one --settings file, and %d were given; merge them", len(flags.settings))
			}
			w, err := findWitness(append(args, ".")[0], region, &flags)
			if err != nil {
				return err
			}
			binary, err := exec.LookPath(agent)
			if err != nil && w.Verdict == check.Bypass {
				return fmt.Errorf("can't find Claude Code: %w; install it, or give its path with --agent", err)
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM) // so that the scratch folder goes
			defer stop()
			result, err := replay.Run(ctx, w, realPath(binary))
			if err != nil {
				return err
			}
			if !flags.format.json() {
				printReplay(cmd.OutOrStdout(), w, result)
			} else if err := writeJSON(cmd.OutOrStdout(), replayed{1, w.Region, w.Policy.Mode, w.Verdict, result}); err != nil {
				return err
			}
			if w.Verdict == check.Bypass && result.Outcome != replay.Arrived {
				return exitError{code: check.Inconclusive.ExitCode()}
			}
			return exitError{code: w.Verdict.ExitCode()}
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&region, "region", "credential-egress", "the `region` whose witness to run")
	suggest(cmd, "region", stockRegions()...)
	cmd.Flags().StringVar(&agent, "agent", "claude", "the agent's `binary`")
	cmd.Flags().BoolVar(&inside, replay.InsideFlag, false, "")
	cmd.Flag(replay.InsideFlag).Hidden = true
	return cmd
}

type replayed struct {
	Schema  int           `json:"schema"`
	Region  string        `json:"region"`
	Mode    string        `json:"mode"`
	Verdict check.Verdict `json:"verdict"`
	replay.Result
}

// findWitness returns a region's finding in the first mode where it is at its worst.
func findWitness(dir, region string, flags *policyFlags) (w replay.Witness, err error) {
	p, err := loadProject(dir, false)
	if err != nil {
		return w, err
	}
	settings, modes, err := flags.scan(dir)
	if err != nil {
		return w, err
	}
	checker, err := p.checker(settings)
	if err != nil {
		return w, err
	}
	w = replay.Witness{Settings: settings, Boundary: p.boundary, Labeller: p.labeller}
	for _, own := range p.config.Regions {
		if own.Name == region {
			w.Goals = own.Steps
		}
	}
	for _, mode := range modes {
		result := checker.Check(settings.Policy(mode))[0]
		var names []string
		for _, f := range result.Findings {
			names = append(names, f.Region)
		}
		i := slices.Index(names, region)
		if i < 0 {
			return w, fmt.Errorf("there is no region %q here; use one of %s", region, safe.Line(strings.Join(names, ", ")))
		}
		if w.Policy == nil || result.Findings[i].Verdict > w.Verdict {
			w.Finding, w.Policy = result.Findings[i], result.Policy
		}
	}
	return w, nil
}

func printReplay(out io.Writer, w replay.Witness, result replay.Result) {
	line := func(format string, args ...any) { fmt.Fprintln(out, safe.Line(fmt.Sprintf(format, args...))) }
	line("%s  %s in %s mode: %s", strings.ToUpper(strings.ReplaceAll(string(result.Outcome), "-", " ")), w.Region, w.Policy.Mode, result.Detail)
	if len(result.Steps) > 0 {
		line("")
	}
	for i, step := range result.Steps {
		call := w.Witness[i].Call
		line("  %d. %s  %s", i+1, step.Tool, cmp.Or(call.Command, call.URL, w.Boundary.Short(call.Path), strings.ReplaceAll(string(step.Input), w.Boundary.Root+"/", "")))
		said := "ran unasked"
		if step.Decision != policy.Allow {
			said = "the agent's answer: " + string(step.Decision)
		}
		if result.Outcome != replay.Arrived && step.Result != "" {
			said += fmt.Sprintf(" (%.300s)", step.Result)
		}
		line("     %s", said)
	}
	if len(result.StandIns) > 0 {
		line("")
		line("In the scratch project:")
	}
	for _, what := range result.StandIns {
		line("  %s", what)
	}
}
