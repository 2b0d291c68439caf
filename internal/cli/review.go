package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"countersign/internal/gate"
	"countersign/internal/ledger"
)

// inboxPoll is how often review and log look for something new.
const inboxPoll = 200 * time.Millisecond

func reviewCommand() *cobra.Command {
	var follow, reopen bool
	cmd := &cobra.Command{
		Use:   "review",
		Short: "Answer the held calls on this machine, and your team's",
		Long: `Review shows the whole record of each held call, and asks for one fact from it. The right fact approves
the call, and any other answer refuses it. It needs a terminal of your own, outside the agent.`,
		Example: examples("countersign review", "countersign review --follow    # leave it open in a second terminal"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if surroundings().Inside {
				return exitError{1, errors.New("review doesn't run inside an agent (CLAUDECODE, COUNTERSIGN_RUN or a variable like them is set): a person runs it in a terminal of their own")}
			}
			if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) {
				return exitError{1, errors.New("review needs a terminal for its input and output: run it in one, with no pipe")}
			}
			g := openDesk(0)
			if reopen {
				n, err := g.Reopen()
				if err != nil {
					return err
				}
				fmt.Printf("Refusals lifted: %d. A retry of such a call is held again.\n", n)
			}
			return review(cmd.Context(), g, follow)
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "stay open, and show calls as they are held")
	cmd.Flags().BoolVar(&reopen, "reopen", false, "let calls that were just refused be asked about again")
	return cmd
}

// review shows each pending request once. Leaving, by Ctrl-C or Ctrl-D, answers nothing.
func review(ctx context.Context, g gate.Desk, follow bool) error {
	seen := map[string]bool{}
	others, err := openTeamInbox()
	if err != nil {
		return err
	}
	for idle := false; ; time.Sleep(inboxPoll) {
		pending, err := g.Pending()
		if err != nil {
			return err
		}
		pending = slices.DeleteFunc(pending, func(r *gate.Request) bool { return seen[r.Request] })
		if len(pending) == 0 {
			if shown, err := others.review(ctx); errors.Is(err, io.EOF) {
				return nil
			} else if shown {
				continue
			}
			if len(seen)+len(others.seen) == 0 && !idle && !others.failing {
				fmt.Println("Nothing to review.")
			}
			idle = true
			if !follow {
				return nil
			}
			continue
		}
		r := pending[max(0, slices.IndexFunc(pending, (*gate.Request).Waiting))]
		seen[r.Request], idle = true, false
		fmt.Printf("Call %d of %d, held at %s for %s\n\n", len(seen), len(seen)+len(pending)-1, r.Time.Local().Format(time.TimeOnly), r.Source)
		switch outcome, err := reviewOne(ctx, g, r); {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errSkipped):
			fmt.Print("Skipped.\n\n")
		case errors.Is(err, gate.ErrSettled):
			fmt.Printf("Not counted: %v.\n\n", err)
		case err != nil:
			return err
		default:
			fmt.Println(reviewVerdict(r, outcome))
		}
	}
}

// reviewVerdict is what a person is told once they have answered.
func reviewVerdict(r *gate.Request, outcome ledger.Outcome) string {
	const late = "The call had stopped waiting: if it is retried within five minutes, "
	switch {
	case outcome == ledger.Caught || outcome == ledger.Missed:
		return drillVerdict(outcome)
	case outcome == ledger.Refused:
		return "Refused. To be asked again, run `countersign review --reopen` and have the agent retry.\n"
	case outcome == ledger.Deferred && r.NeedsSecond():
		return "Signed. " + late + "it goes to a second person.\n"
	case outcome == ledger.Deferred:
		return "Approved. " + late + "it runs once.\n"
	case r.NeedsSecond():
		return "Signed. It now waits for a second person.\n"
	}
	return "Approved.\n"
}

func reviewOne(ctx context.Context, g gate.Desk, r *gate.Request) (ledger.Outcome, error) {
	text, err := g.Record(r)
	if err != nil {
		return "", err
	}
	t := terminal{in: os.Stdin, out: os.Stdout, via: "review", canSkip: true}
	reply, err := t.ask(ctx, gate.Prompt{Record: text, Challenge: r.Challenge, Diff: func() (string, error) { return g.Diff(r) }})
	if err != nil {
		return "", err
	}
	return g.Answer(r.Request, reply)
}
