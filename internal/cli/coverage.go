package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/agent/claude"
	"countersign/internal/coverage"
	"countersign/internal/policy"
	"countersign/internal/report"
	"countersign/internal/textfile"
)

const (
	maxProposal = 8 << 20
	shownRules  = 15
)

// coverageReport is the output of coverage.
type coverageReport struct {
	Schema   int    `json:"schema"`
	Mode     string `json:"mode"`
	Proposed string `json:"proposed,omitempty"`
	Sessions int    `json:"sessions"`
	coverage.Result
	Rules      int         `json:"rules"`
	NeverFired []quietRule `json:"never_fired"`
	Gaps       []string    `json:"gaps"`
}

// quietRule is a rule that had no say in any call.
type quietRule struct {
	List policy.Outcome `json:"list"`
	Rule string         `json:"rule"`
	File string         `json:"file"`
	Line int            `json:"line"`
}

func coverageCommand() *cobra.Command {
	var flags policyFlags
	var proposed string
	var verbose bool
	cmd := &cobra.Command{
		Use:   "coverage [DIR]",
		Short: "Replay your transcripts against a policy: what would run, ask, be denied or be held",
		Long: `Coverage puts every call in a project's transcripts to today's policy, or to a proposed one,
and to the gate. It runs none of them. With --mode recorded, each call is judged in the
permission mode that it was made in.`,
		Example: "  countersign coverage\n  countersign coverage --policy tighter.json --mode default",
		Args:    cobra.MaximumNArgs(1),
		RunE: inProject(true, func(cmd *cobra.Command, p *project) error {
			history := claude.Transcripts(p.dir, flags.options())
			r, err := p.cover(history, &flags, proposed, cmd.ErrOrStderr())
			switch {
			case err != nil:
				return err
			case flags.format.json():
				return writeJSON(cmd.OutOrStdout(), r)
			case r.Calls == 0:
				none := "No calls to replay: " + p.boundary.Short(history.Folder) + " has none from a session that began in " + p.boundary.Short(p.dir) + "."
				return writeLines(cmd.OutOrStdout(), append([]string{none}, r.Gaps...))
			}
			return writeLines(cmd.OutOrStdout(), r.lines(p, verbose))
		}),
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&proposed, "policy", "", "a settings `file` to judge in the place of the project's shared and local ones")
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "list every rule that never fired")
	return cmd
}

func (p *project) cover(history *claude.History, flags *policyFlags, proposed string, progress io.Writer) (r coverageReport, err error) {
	options, replaced := flags.options(), ""
	if proposed != "" {
		text, err := textfile.ReadBytes(proposed, maxProposal) // to be read as the agent would
		if err != nil {
			return r, fmt.Errorf("%w; give --policy a settings file", err)
		}
		if options, replaced, err = options.Proposing(p.dir, text); err != nil {
			return r, err
		}
	}
	settings, err := claude.Scan(p.dir, options)
	if err != nil {
		return r, err
	}
	r = coverageReport{Schema: 1, Mode: cmp.Or(flags.mode, settings.Modes()[0]), Proposed: proposed, Sessions: history.Sessions(), NeverFired: []quietRule{}}
	var skipped []string
	for _, source := range settings.Policy("").Sources {
		if source.Status == "skipped" && source.Name == replaced {
			return r, fmt.Errorf("%s:%d: %s; the agent would skip this file, so mend it first", proposed, source.Line, report.Redact(source.Detail))
		} else if source.Status == "skipped" {
			skipped = append(skipped, "the agent skips "+p.boundary.Short(source.Name)+", so none of its rules count: "+report.Redact(source.Detail))
		}
	}
	r.Result, err = coverage.Replay(withProgress(history, progress), r.Mode, func() (coverage.Judges, error) {
		fresh, err := openProject(p.dir)
		if err != nil {
			return coverage.Judges{}, err
		}
		fresh.deriveHosts(options)
		settings, err := claude.Scan(p.dir, options)
		return coverage.Judges{Settings: settings, Labeller: fresh.labeller, Boundary: fresh.boundary, Tiers: fresh.config.Gate.Tiers}, err
	})
	r.Gaps = append(historyGaps(history), skipped...)
	for _, list := range []policy.Outcome{policy.Allow, policy.Ask, policy.Deny} {
		for _, rule := range settings.Rules(list) {
			if r.Rules++; r.Fired[rule] {
				continue
			}
			if rule.File == replaced {
				rule.File = proposed
			}
			r.NeverFired = append(r.NeverFired, quietRule{list, report.Redact(rule.Text), rule.File, rule.Line})
		}
	}
	return r, err
}

func (r coverageReport) lines(p *project, verbose bool) []string {
	row := func(name string, n int, note string) string {
		return strings.TrimRight(fmt.Sprintf("  %-24s %7d  %5.1f%%  %s", name, n, 100*float64(n)/float64(r.Calls), note), " ")
	}
	period := ""
	if !r.First.IsZero() {
		period = ", " + r.First.Format(time.DateOnly) + " to " + r.Last.Format(time.DateOnly)
	}
	lines := []string{
		fmt.Sprintf("Calls: %d. Sessions: %d%s.", r.Calls, r.Sessions, period), "",
		fmt.Sprintf("Under %s, in %s mode, they would have", cmp.Or(r.Proposed, "today's policy"), r.Mode),
		row("run", r.Run, ""), row("asked", r.Asked, ""), row("been denied", r.Denied, ""), row("gone to the classifier", r.Classifier, ""),
		"The gate would have", row("held", r.Held, counts(r.Tiers)),
	}
	if r.Held > 0 {
		lines = append(lines, row("  of those, new stops", r.HeldUnasked, "the agent would have neither asked nor denied"), "  for: "+counts(r.Reasons))
	}
	commonest := func(title string, calls []coverage.Count) {
		if len(calls) > 0 {
			lines = append(lines, "", title)
		}
		for _, c := range calls {
			lines = append(lines, fmt.Sprintf("  %5d  %s", c.Count, c.Call))
		}
	}
	commonest("Commonest calls that would ask", r.Asks)
	commonest("Commonest calls that would be held", r.Holds)
	lines = append(lines, "", fmt.Sprintf("Rules that never fired: %d of %d", len(r.NeverFired), r.Rules))
	for i, q := range r.NeverFired {
		if i == shownRules && !verbose {
			lines = append(lines, fmt.Sprintf("  and %d more, which --verbose lists", len(r.NeverFired)-i))
			break
		}
		lines = append(lines, fmt.Sprintf("  %-5s  %s  %s", q.List, q.Rule, p.place(policy.Rule{File: q.File, Line: q.Line})))
	}
	lines = append(append(lines, ""), approvalLines(r.Past)...)
	for _, gap := range r.Gaps {
		lines = append(lines, "Note: "+gap)
	}
	return lines
}

func approvalLines(past coverage.Past) []string {
	answered := past.Approved + past.Refused
	lines := []string{"Approval rate: not known, since the transcripts show no answered prompt."}
	switch {
	case past.Rate != nil:
		lines[0] = fmt.Sprintf("Approval rate: %.0f%%. Of %d prompts, %d approved and %d refused.", *past.Rate*100, answered, past.Approved, past.Refused)
	case past.MaybeAsked > 0:
		lines = []string{
			fmt.Sprintf("Approval rate: not known. The transcripts show %d approved and %d refused.", past.Approved, past.Refused),
			fmt.Sprintf("  If the policy was then as it is here, %d more were approved, which makes %.0f%%.", past.MaybeAsked, 100*float64(past.Approved+past.MaybeAsked)/float64(answered+past.MaybeAsked)),
		}
	}
	if past.Unrecorded > 0 {
		lines = append(lines, fmt.Sprintf("  Calls that ran with no record of whether anyone was asked: %d.", past.Unrecorded))
	}
	return append(lines, "  Transcripts don't show whether a prompt was read before it was answered.")
}

// counts lists names by their counts, the largest first.
func counts(byName map[string]int) string {
	names := slices.SortedFunc(maps.Keys(byName), func(a, b string) int { return cmp.Or(byName[b]-byName[a], cmp.Compare(a, b)) })
	for i, name := range names {
		names[i] = fmt.Sprintf("%s %d", name, byName[name])
	}
	return strings.Join(names, ", ")
}
