package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/ledger"
	"countersign/internal/run"
	"countersign/internal/safe"
	"countersign/internal/supervise"
)

func stopCommand() *cobra.Command {
	var list bool
	var f format
	cmd := &cobra.Command{
		Use:   "stop [RUN]",
		Short: "End every run, or one, at once, and deny all calls until resume",
		Long: `Stop kills what countersign run has started, and has the gate deny every call until resume.
RUN is a run or an agent's session, or the start of its name as log shows it.
It exits 1 if something that was to be stopped may still be running.`,
		Example: examples("countersign stop", "countersign stop --list --format json"),
		Args:    cobra.MaximumNArgs(1),
		ValidArgsFunction: func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
			for _, r := range run.List(openGate()) {
				names = append(names, cobra.CompletionWithDesc(r.Name, safe.Line(r.Dir)))
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(_ *cobra.Command, args []string) error {
			g := openGate()
			switch {
			case list:
				return f.print(runList{1, run.List(g)})
			case supervise.Confined():
				return exitError{1, run.StopFromInside()} // if it works, this process ends with the run
			}
			name, unknown := run.WholeName(g, strings.Join(args, ""))
			h, err := run.Halt(g, name, signer())
			if err := errors.Join(err, unknown, f.print(h)); err != nil || h.Missed() {
				return exitError{1, err}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&list, "list", false, "show the runs that are under way, and stop nothing")
	f.addTo(cmd)
	return cmd
}

type runList struct {
	Schema int           `json:"schema"`
	Runs   []run.Running `json:"runs"`
}

func (l runList) String() (text string) {
	if len(l.Runs) == 0 {
		return "No run is under way.\n"
	}
	for _, r := range l.Runs {
		how := map[bool]string{true: "confined", false: "not confined"}[r.Confined]
		text += safe.Line(fmt.Sprintf("%s  %s  %s  %s  (%s)", r.Name, r.Began.Local().Format(time.DateTime), r.Dir, r.Command, how)) + "\n"
	}
	return text
}

func resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resume [RUN]",
		Short:   "Let calls be decided again after a stop",
		Example: examples("countersign resume"),
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if surroundings().Inside {
				return exitError{1, errors.New("resume doesn't run inside an agent or a run: a person runs it in a terminal of their own")}
			}
			g := openGate()
			name, _ := run.WholeName(g, strings.Join(args, "")) // a name that fits nothing may have been stopped all the same
			switch lifted, err := g.Resume(name); {
			case err != nil:
				return exitError{1, err}
			case !lifted:
				fmt.Println("There was no such stop to lift.")
				return nil
			}
			fmt.Println("Resumed: calls are decided as before. Runs that were ended must be started again.")
			return g.Log(ledger.Entry{Outcome: ledger.Resumed, Source: "resume", Run: name, By: signer()})
		},
	}
}
