package cli

import (
	"github.com/spf13/cobra"

	"countersign/internal/ledger"
	"countersign/internal/stats"
)

func statsCommand() *cobra.Command {
	var (
		q      query
		asJSON jsonFlag
	)
	cmd := &cobra.Command{Use: "stats", Short: "Say how often the gate interrupts, and how it is answered", Args: cobra.NoArgs}
	scope := q.addScope(cmd)
	asJSON.addTo(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := scope(); err != nil {
			return err
		}
		summary, err := summarize(q)
		if err != nil {
			return err
		}
		return asJSON.print(summary)
	}
	return cmd
}

func summarize(q query) (stats.Summary, error) {
	var tally stats.Tally
	q.brief = q.run == ""
	err := (&cursor{query: q}).read(func(e ledger.Entry, _ []byte) { tally.Add(e) })
	return tally.Summary(), err
}
