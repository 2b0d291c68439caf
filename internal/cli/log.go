package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/config"
	"countersign/internal/ledger"
	"countersign/internal/safe"
)

const (
	logTail     = 20
	logCallSize = 100 // characters of a call in a list
)

func userLedger() ledger.Ledger { return ledger.Ledger{Dir: config.StateDir()} }

// readLog reads on in a search, and warns of lines that it had to leave out.
func readLog(s *ledger.Search, yield func(ledger.Entry, []byte)) error {
	damaged, err := s.Read(yield)
	if damaged > 0 {
		fmt.Fprintf(os.Stderr, "countersign: lines left out because they aren't entries that this version reads: %d; run `countersign log verify`\n", damaged)
	}
	return err
}

// addScope adds the flags that log and stats share, and returns what finishes q once they are parsed.
func addScope(cmd *cobra.Command, q *ledger.Query) func() error {
	since := cmd.Flags().String("since", "", "only from this `time` on: an age such as 2h or 7d, a date, or RFC 3339")
	cmd.Flags().StringVar(&q.Run, "run", "", "only the run whose `id` starts with this")
	return func() (err error) {
		count, inDays := strings.CutSuffix(*since, "d")
		if days, err := strconv.ParseUint(count, 10, 16); inDays && err == nil {
			q.Since = time.Now().AddDate(0, 0, -int(days))
			return nil
		}
		if q.Since, err = time.ParseInLocation(time.DateOnly, *since, time.Local); err != nil {
			q.Since, err = parseSince(*since, time.Now())
		}
		return err
	}
}

func logCommand() *cobra.Command {
	var (
		q      ledger.Query
		output format
		follow bool
	)
	cmd := &cobra.Command{
		Use:   "log",
		Short: "List the gate's decisions, show one, or verify the ledger",
		Long: `Log lists the latest entries of the ledger, which holds every decision of the gate. The first column
is the number that log show takes.`,
		Example: examples("countersign log", "countersign log --since 7d --outcome refused --format json"),
		Args:    cobra.NoArgs,
	}
	scope := addScope(cmd, &q)
	var outcomes []string
	for _, o := range ledger.Outcomes {
		outcomes = append(outcomes, string(o))
	}
	cmd.Flags().StringSliceVar(&q.Outcomes, "outcome", nil, "only these `outcomes`: "+strings.Join(outcomes, " "))
	cmd.Flags().StringSliceVar(&q.Tiers, "tier", nil, "only these `tiers`: "+alternatives(config.TierNames))
	cmd.Flags().StringVar(&q.Text, "grep", "", "only entries that hold this `text`, in any case")
	cmd.Flags().IntVarP(&q.Last, "last", "n", logTail, "only the last `N` that match; 0, or --since alone, gives all")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "stay open, and list decisions as they are made")
	output.addTo(cmd)
	suggest(cmd, "outcome", outcomes...)
	suggest(cmd, "tier", config.TierNames...)
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := errors.Join(scope(), oneOf("--outcome", q.Outcomes, outcomes), oneOf("--tier", q.Tiers, config.TierNames)); err != nil {
			return err
		}
		if q.Last < 0 {
			return errors.New("--last takes a count, or 0 for all")
		}
		q.Text = strings.ToLower(q.Text)
		if !q.Since.IsZero() && !cmd.Flags().Changed("last") {
			q.Last = 0
		}
		return listLog(userLedger().Search(q), output.json(), follow)
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "show NUMBER",
		Short:   "Show one entry, with the record that its signer saw",
		Example: examples("countersign log show 42"),
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return showEntry(args[0], output) },
	}, &cobra.Command{
		Use:     "verify",
		Short:   "Check that no line of the ledger was changed or removed",
		Example: examples("countersign log verify"),
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return verifyLog(output) },
	})
	for _, sub := range cmd.Commands() {
		output.addTo(sub)
	}
	return cmd
}

// oneOf also puts values in lower case.
func oneOf(flag string, values, known []string) error {
	for i, value := range values {
		values[i] = strings.ToLower(strings.TrimSpace(value))
		if !slices.Contains(known, values[i]) {
			return fmt.Errorf("%s has no %q; use one of: %s", flag, value, strings.Join(known, " "))
		}
	}
	return nil
}

func listLog(s *ledger.Search, asJSON, follow bool) error {
	out, listed := bufio.NewWriter(os.Stdout), false
	for ; ; time.Sleep(inboxPoll) {
		err := readLog(s, func(e ledger.Entry, line []byte) {
			listed = true
			if asJSON {
				_, _ = out.Write(line) // Flush reports it
			} else {
				writeLogLine(out, e)
			}
		})
		if err = errors.Join(err, out.Flush()); err != nil {
			return err
		}
		if !follow {
			if !listed && !asJSON {
				fmt.Fprintln(os.Stderr, "No entries.")
			}
			return nil
		}
	}
}

// writeLogLine escapes what was escaped when it was stored, since anyone may have changed the file.
func writeLogLine(w io.Writer, e ledger.Entry) {
	call := strings.TrimSpace(e.Tool + " " + e.Call)
	switch e.Outcome {
	case ledger.Failed:
		call = e.Note
	case ledger.Halted:
		call = "countersign stop, for " + cmp.Or(e.Run, "every run")
	case ledger.Resumed:
		call = "countersign resume, for " + cmp.Or(e.Run, "every run")
	}
	if runes := []rune(call); len(runes) > logCallSize {
		call = string(runes[:logCallSize-1]) + "…"
	}
	line := fmt.Sprintf("%6d  %s  %-10s  %-6s  %-8.8s  %s", e.Seq, e.Time.Local().Format(time.DateTime), e.Outcome, e.Tier, e.Run, call)
	if e.By != "" && e.Second != "" {
		line += "  (" + e.By + ", then " + e.Second + ")"
	} else if e.By != "" {
		line += "  (" + e.By + ")"
	}
	fmt.Fprintln(w, safe.Line(line))
}
