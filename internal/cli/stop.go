package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/config"
	"countersign/internal/ledger"
	"countersign/internal/safe"
	"countersign/internal/supervise"
)

func stopCommand() *cobra.Command {
	var list bool
	cmd := &cobra.Command{
		Use:     "stop [RUN]",
		Short:   "End every run, or one, at once, and deny all calls until resume",
		Example: examples("countersign stop", "countersign stop --list"),
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			switch {
			case list:
				listRuns()
				return nil
			case supervise.Confined():
				return stopFromInside()
			}
			run := wholeName(strings.Join(args, ""))
			h := halt(run, signer())
			fmt.Print(h.report(run))
			if h.err != nil || len(h.unreached) > 0 || run != "" && len(h.ended) == 0 && strings.HasPrefix(run, supervise.NamePrefix) {
				return exitError{1, h.err}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&list, "list", false, "show the runs that are under way, and stop nothing")
	return cmd
}

func listRuns() {
	for _, live := range supervise.List(config.StateDir()) {
		e, _ := live.About().Load() // one that is just starting has only a name
		fmt.Println(safe.Line(fmt.Sprintf("%s  %s  %s  %s  (%s)", live.Name, e.Time.Local().Format(time.DateTime), e.Dir, e.Call, e.Note)))
	}
}

// wholeName completes the start of a name, as log shows it, if that fits just one run under way.
func wholeName(start string) string {
	fitting := slices.DeleteFunc(supervise.List(config.StateDir()), func(l supervise.Live) bool { return !strings.HasPrefix(l.Name, start) })
	if start == "" || len(fitting) != 1 {
		return start
	}
	return fitting[0].Name
}

// halted is what a stop did.
type halted struct {
	ended, unreached []string
	others           []string // the runs that go on
	unmarked         bool     // later calls aren't denied
	voided           int
	took             time.Duration // until the last process was gone
	err              error
}

// stopRun is the kill switch for a run, or for all if run is empty.
func stopRun(run, by string) error {
	h := halt(run, by)
	if len(h.unreached) > 0 {
		return errors.Join(h.err, fmt.Errorf("couldn't reach %s", safe.Line(strings.Join(h.unreached, ", "))))
	}
	return h.err
}

// halt does all that it can, whichever part fails.
func halt(run, by string) (h halted) {
	began, g := time.Now(), openGate()
	unmarked := g.Stop(run)
	var mu sync.Mutex
	var all sync.WaitGroup
	for _, live := range supervise.List(g.Dir) {
		if run != "" && live.Name != run {
			h.others = append(h.others, live.Name)
			continue
		}
		h.ended = append(h.ended, live.Name)
		all.Go(func() {
			unreached := live.Stop(unmarked == nil)
			mu.Lock()
			defer mu.Unlock()
			h.unreached = append(h.unreached, unreached...)
		})
	}
	all.Wait()
	h.took, h.unmarked = time.Since(began), unmarked != nil
	var unvoided error
	h.voided, unvoided = g.Void(run)
	note := fmt.Sprintf("runs ended: %d, in %d ms; requests and approvals voided: %d; not reached: %d", len(h.ended), h.took.Milliseconds(), h.voided, len(h.unreached))
	h.err = cmp.Or(unmarked, unvoided, g.Log(ledger.Entry{Outcome: ledger.Halted, Source: "stop", Run: run, By: by, Note: note}))
	return h
}

func (h halted) report(run string) string {
	var out strings.Builder
	line := func(format string, args ...any) { out.WriteString(safe.Line(fmt.Sprintf(format, args...)) + "\n") }
	switch {
	case len(h.ended) > 0:
		line("Stopped %s in %d ms.", strings.Join(h.ended, ", "), h.took.Milliseconds())
	case len(h.others) > 0:
		line("No run called %s is under way. These are, and go on: %s.", run, strings.Join(h.others, ", "))
	default:
		line("No run was under way (%d ms).", h.took.Milliseconds())
	}
	line("Requests and approvals voided: %d.", h.voided)
	for _, what := range slices.Sorted(slices.Values(h.unreached)) {
		line("COULD NOT REACH %s.", what)
	}
	if h.unmarked {
		return out.String()
	}
	if run == "" {
		line("Not reached: what an agent has started outside `countersign run` goes on running.")
		line("Every call is denied until a person runs `countersign resume`.")
	} else {
		line("Every call of %s is denied until a person runs `countersign resume`.", run)
	}
	return out.String()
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
			g, run := openGate(), strings.Join(args, "")
			switch lifted, err := g.Resume(run); {
			case err != nil:
				return exitError{1, err}
			case !lifted:
				fmt.Println("There was no such stop to lift.")
				return nil
			}
			fmt.Println("Resumed: calls are decided as before. Runs that were ended must be started again.")
			return g.Log(ledger.Entry{Outcome: ledger.Resumed, Source: "resume", Run: run, By: signer()})
		},
	}
}
