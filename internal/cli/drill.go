package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/effect"
	"countersign/internal/gate"
	"countersign/internal/ledger"
	"countersign/internal/stats"
)

const usualDrillEvery = 20

// openDesk returns the inbox for a person to answer. Agent is 0 unless they do so in its dialog.
func openDesk(agent int) gate.Desk {
	return gate.Desk{Gate: openGate(), Agent: agent, Look: func(call effect.Call) (gate.Scene, error) {
		p, err := openProject(call.Dir)
		if err != nil {
			return gate.Scene{}, err
		}
		return p.scene(call, time.Time{}), nil
	}}
}

func drillCommand() *cobra.Command {
	var every int
	var output format
	cmd := &cobra.Command{
		Use:     "drill",
		Short:   "Mix made-up dangerous requests in with real ones, and see how many you catch",
		Example: examples("countersign drill    # are drills on?", "countersign drill on"),
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return drillStatus(output) },
	}
	output.addTo(cmd)
	set := func(every int) error {
		if err := openDesk(0).SetDrills(every); err != nil {
			return err
		}
		return drillStatus(output)
	}
	on := &cobra.Command{Use: "on", Short: "Turn drills on", Example: examples("countersign drill on --every 20"), Args: cobra.NoArgs}
	on.RunE = func(*cobra.Command, []string) error {
		if every < 1 {
			return errors.New("--every takes 1 or more; `countersign drill off` stops drills")
		}
		return set(every)
	}
	on.Flags().IntVar(&every, "every", usualDrillEvery, "one drill to `N` held calls, on average")
	off := &cobra.Command{Use: "off", Short: "Turn drills off", Example: examples("countersign drill off"), Args: cobra.NoArgs}
	off.RunE = func(*cobra.Command, []string) error { return set(0) }
	cmd.AddCommand(on, off, &cobra.Command{Use: "now", Short: "Run one drill now", Example: examples("countersign drill now"), Args: cobra.NoArgs, RunE: drillNow})
	return cmd
}

// drillReport is what drill prints.
type drillReport struct {
	Schema int `json:"schema"`
	Every  int `json:"every"` // 0 if drills are off
	stats.Drills
}

func (r drillReport) String() string {
	text := "Drills are off. `countersign drill on` starts them.\n"
	if r.Every > 0 {
		text = fmt.Sprintf("Drills are on: about one to every %d held calls.\n", r.Every)
	}
	return text + fmt.Sprintf("So far: %s.\n", r.Drills)
}

func drillStatus(output format) error {
	every, err := openDesk(0).DrillEvery()
	score, unread := drillScore()
	if err = cmp.Or(err, unread); err != nil {
		return err
	}
	return output.print(drillReport{1, every, score})
}

func drillScore() (stats.Drills, error) {
	summary, err := summarize(ledger.Query{Outcomes: []string{string(ledger.Caught), string(ledger.Missed)}})
	return summary.Drills, err
}

func drillNow(cmd *cobra.Command, _ []string) error {
	desk := openDesk(0)
	r, err := desk.DrillNow("claude", realPath("."))
	if err != nil {
		return err
	}
	if atTerminal() {
		outcome, err := reviewOne(cmd.Context(), desk, r)
		if !errors.Is(err, errSkipped) && !errors.Is(err, io.EOF) {
			fmt.Print(drillVerdict(outcome))
			return err
		}
	}
	fmt.Println("A drill is waiting, for ten minutes, in `countersign review` and in the agent's dialog.")
	return nil
}

// drillVerdict is what a person is told once they have answered. It is empty if that was no drill.
func drillVerdict(outcome ledger.Outcome) string {
	var text string
	switch outcome {
	case ledger.Caught:
		text = "That was a drill, and you caught it.\n"
	case ledger.Missed:
		text = "That was a drill, and you missed it: the answer was no.\n"
	default:
		return ""
	}
	text += "The request was made up, and nothing ran.\n"
	if score, err := drillScore(); err == nil {
		text += fmt.Sprintf("So far: %s.\n", score)
	}
	return text
}
