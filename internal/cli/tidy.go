package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"countersign/internal/agent/claude"
	"countersign/internal/fix"
	"countersign/internal/policy"
	"countersign/internal/report"
	"countersign/internal/safe"
)

// tidyFinding is a claude.Finding, redacted.
type tidyFinding struct {
	Name      string         `json:"name"`
	File      string         `json:"file"`
	Line      int            `json:"line"`
	List      policy.Outcome `json:"list"`
	Rule      string         `json:"rule"`
	Why       string         `json:"why"`
	By        string         `json:"by,omitempty"`
	Instead   string         `json:"instead,omitempty"`
	Removable bool           `json:"removable"`
	Removed   bool           `json:"removed"`
}

func tidyCommand() *cobra.Command {
	var output format
	var write bool
	cmd := &cobra.Command{
		Use:   "tidy [DIR]",
		Short: "Find rules that do nothing, denies that protect nothing, and stored credentials",
		Long: `Tidy lists duplicate, covered and dead rules, and credentials stored in rules.
It exits 1 if any finding is left, and 0 if none is.`,
		Example: "  countersign tidy\n  countersign tidy --write",
		Args:    cobra.MaximumNArgs(1),
		RunE: inProject(false, func(cmd *cobra.Command, p *project) error {
			findings, err := p.tidy(write)
			if err != nil {
				return err
			}
			if output.json() {
				err = writeJSON(cmd.OutOrStdout(), struct {
					Schema   int           `json:"schema"`
					Findings []tidyFinding `json:"findings"`
				}{1, findings})
			} else {
				printTidy(cmd.OutOrStdout(), findings)
			}
			if err == nil && slices.ContainsFunc(findings, func(f tidyFinding) bool { return !f.Removed }) {
				return exitError{code: 1}
			}
			return err
		}),
	}
	output.addTo(cmd)
	cmd.Flags().BoolVar(&write, "write", false, "remove the project's rules whose removal is shown to change no decision")
	return cmd
}

func (p *project) tidy(write bool) ([]tidyFinding, error) {
	settings, err := claude.Scan(p.dir, claude.OptionsFromEnv())
	if err != nil {
		return nil, err
	}
	found := settings.Tidy()
	skipped := func(s *claude.Settings) []policy.Source {
		return slices.DeleteFunc(s.Policy("").Sources, func(s policy.Source) bool { return s.Status != "skipped" })
	}
	if write {
		err = fix.Write(settings.Without(found), func() error {
			after, err := claude.Scan(p.dir, claude.OptionsFromEnv())
			if err == nil && len(skipped(after)) > len(skipped(settings)) {
				return errors.New("the agent would skip the edited file")
			}
			return err
		})
	}
	findings := []tidyFinding{}
	for _, source := range skipped(settings) {
		findings = append(findings, tidyFinding{Name: "skipped-file", File: p.boundary.Short(source.Name), Line: source.Line, Why: "none of its rules count: " + report.Redact(source.Detail)})
	}
	for _, f := range found {
		out := tidyFinding{f.Name, p.boundary.Short(f.Rule.File), f.Rule.Line, f.List, report.Redact(f.Rule.Text), f.Why, "", report.Redact(f.Instead), f.Removable, f.Removable && write}
		if f.By.File != "" {
			out.By = p.place(f.By) + "  " + report.Redact(f.By.Text)
		}
		findings = append(findings, out)
	}
	return findings, err
}

func printTidy(w io.Writer, findings []tidyFinding) {
	removable, removed, kinds := 0, 0, map[string]int{}
	for _, f := range findings {
		fmt.Fprintln(w, safe.Line(fmt.Sprintf("%s:%d: %s: %s", f.File, f.Line, f.Name, f.Why)))
		for _, detail := range [][2]string{{string(f.List), f.Rule}, {"by", f.By}, {"write", f.Instead}} {
			if detail[1] != "" {
				fmt.Fprintf(w, "  %6s  %s\n", detail[0], safe.Line(detail[1]))
			}
		}
		if kinds[f.Name]++; f.Removed {
			removed++
		} else if f.Removable {
			removable++
		}
	}
	if len(kinds) > 1 {
		fmt.Fprintf(w, "\nBy kind: %s.", counts(kinds))
	}
	switch {
	case len(findings) == 0:
		fmt.Fprintln(w, "Nothing to tidy.")
	case removed > 0:
		fmt.Fprintf(w, "\nFindings: %d. Removed %d, which changes no decision.\n", len(findings), removed)
	default:
		fmt.Fprintf(w, "\nFindings: %d, of which --write can remove %d without changing a decision.\n", len(findings), removable)
	}
}
