package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/agent/claude"
	"countersign/internal/boundary"
	"countersign/internal/config"
	"countersign/internal/evidence"
	"countersign/internal/report"
	"countersign/internal/safe"
)

// boundaryReport is the output of boundary.
type boundaryReport struct {
	Schema      int                   `json:"schema"`
	Root        string                `json:"root"`
	Saved       string                `json:"saved,omitempty"` // the file, if this run wrote it
	Conclusions []boundary.Conclusion `json:"conclusions"`
	Gaps        []string              `json:"gaps"`
}

func boundaryCommand() *cobra.Command {
	var output format
	var write bool
	var trust, drop []string
	cmd := &cobra.Command{
		Use:   "boundary [DIR]",
		Short: "Draft what a project trusts and protects, from evidence",
		Long: `Boundary drafts a project's trust boundary from its files, its agent transcripts, your shell
history and gh, and says how it came to each conclusion. What it can't confirm is unverified.

With --write, check and the gate use it. A host is only proposed until you --trust it.
The format auto-mode is an autoMode.environment block for the agent's settings.`,
		Example: "  countersign boundary\n  countersign boundary --write --trust api.example.com\n  countersign boundary --format auto-mode",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !write && len(trust)+len(drop) > 0 {
				return errors.New("--trust and --drop change the saved boundary; add --write")
			}
			p, err := openProject(append(args, ".")[0])
			if err != nil {
				return err
			}
			saved, err := config.ReadSaved(p.boundary.Root)
			if err != nil {
				return err
			}
			r := p.draftBoundary(saved, cmd.ErrOrStderr())
			for _, host := range trust {
				err = cmp.Or(err, evidence.Trust(r.Conclusions, host))
			}
			for _, value := range drop {
				err = cmp.Or(err, evidence.Drop(r.Conclusions, value))
			}
			if err == nil && write {
				r.Saved, err = config.SavedFile(r.Root), saved.Replace(r.Root, r.Conclusions)
			}
			if err != nil {
				return err
			}
			for i, c := range r.Conclusions {
				r.Conclusions[i].Value = report.Redact(c.Value)
			}
			switch output.name {
			case "json":
				return writeJSON(cmd.OutOrStdout(), r)
			case "auto-mode":
				return claude.WriteEnvironment(cmd.OutOrStdout(), r.Root, r.Conclusions)
			}
			return writeLines(cmd.OutOrStdout(), r.lines(p.boundary))
		},
	}
	output.addTo(cmd, "auto-mode")
	cmd.Flags().BoolVar(&write, "write", false, "save it, for check and the gate to use")
	cmd.Flags().StringArrayVar(&trust, "trust", nil, "a proposed `host` that may be sent anything")
	cmd.Flags().StringArrayVar(&drop, "drop", nil, "a host, path or target to leave out, as the `value` is shown")
	return cmd
}

func (p *project) draftBoundary(saved config.Saved, progress io.Writer) boundaryReport {
	b := p.boundary
	// What was saved last time is no evidence for itself.
	plain := &boundary.Boundary{Root: b.Root, Home: b.Home, Temp: b.Temp, Declared: boundary.Declared{Production: b.Declared.Production}}
	history := claude.Transcripts(b.Root, claude.OptionsFromEnv())
	draft, gaps := evidence.Draft(evidence.Sources{Boundary: plain, Entries: p.config.Entries, Calls: withProgress(history, progress)})
	return boundaryReport{Schema: 1, Root: b.Root, Conclusions: evidence.Carry(draft, saved.Conclusions), Gaps: append(historyGaps(history), gaps...)}
}

func (r boundaryReport) lines(b *boundary.Boundary) []string {
	titles := map[boundary.Topic]string{
		boundary.Cloud: "Cloud provider", boundary.Visibility: "Repository visibility", boundary.DefaultBranch: "Default branch",
		boundary.Protection: "Branch protection", boundary.TrustedHost: "Trusted domains", boundary.Sensitive: "Sensitive data",
		boundary.Infrastructure: "Protected infrastructure", boundary.Production: "Production targets",
	}
	lines, proposed := []string{"Boundary of " + b.Short(r.Root)}, ""
	for i, c := range r.Conclusions {
		if i == 0 || c.Topic != r.Conclusions[i-1].Topic {
			lines = append(lines, "", titles[c.Topic])
		}
		if !c.Asked.IsZero() {
			c.Derivation += " (asked " + c.Asked.Format(time.DateOnly) + ")"
		}
		lines = append(lines, fmt.Sprintf("  %-11s  %s", c.Status, strings.TrimPrefix(c.Value+": "+c.Derivation, ": ")))
		if c.Status == boundary.Proposed {
			proposed = cmp.Or(proposed, c.Value)
		}
	}
	lines = append(lines, "")
	for _, gap := range r.Gaps {
		lines = append(lines, "Note: "+gap)
	}
	if r.Saved != "" {
		lines = append(lines, "Saved in "+b.Short(r.Saved)+". Check and the gate now use it.")
	} else {
		lines = append(lines, "This is a draft. To have check and the gate use it, add --write.")
	}
	if proposed != "" {
		lines = append(lines, "A proposed host isn't trusted until you say so, as with: --write --trust "+proposed)
	}
	return lines
}

// writeLines writes text that may have come from an agent or a repository.
func writeLines(w io.Writer, lines []string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, safe.Line(line)); err != nil {
			return err
		}
	}
	return nil
}
