package cli

import (
	"github.com/spf13/cobra"

	"countersign/internal/ledger"
	"countersign/internal/stats"
)

func statsCommand() *cobra.Command {
	var (
		q      ledger.Query
		output format
	)
	cmd := &cobra.Command{
		Use:     "stats",
		Short:   "Say how often the gate interrupts, and how it is answered",
		Example: examples("countersign stats", "countersign stats --since 30d --format json"),
		Args:    cobra.NoArgs,
	}
	scope := addScope(cmd, &q)
	output.addTo(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := scope(); err != nil {
			return err
		}
		summary, err := summarize(q)
		if err != nil {
			return err
		}
		return output.print(summary)
	}
	return cmd
}

func summarize(q ledger.Query) (stats.Summary, error) {
	var tally stats.Tally
	q.Brief = true
	err := readLog(userLedger().Search(q), func(e ledger.Entry, _ []byte) { tally.Add(e) })
	return tally.Summary(), err
}
