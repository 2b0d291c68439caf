package cli

import (
	"cmp"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"countersign/internal/agent/claude"
	"countersign/internal/check"
	"countersign/internal/fix"
	"countersign/internal/plural"
	"countersign/internal/policy"
	"countersign/internal/report"
	"countersign/internal/safe"
	"countersign/internal/textfile"
)

// fixReport is what fix has to say, already redacted.
type fixReport struct {
	Schema  int           `json:"schema"`
	Before  check.Verdict `json:"before"`
	Verdict check.Verdict `json:"verdict"` // after the edit
	Moves   []fixLine     `json:"moves"`
	Diff    string        `json:"diff"`
	fixCost
	History   int       `json:"history_calls"`
	Unweighed int       `json:"history_calls_left_out,omitempty"`
	Left      []fixLine `json:"left,omitempty"` // what no edit of the project's settings can mend
	Gate      *fixCost  `json:"with_gate,omitempty"`
	Written   bool      `json:"written"`

	verbose bool
}

type fixLine struct {
	Kind  fix.Kind `json:"kind,omitempty"`
	Can   string   `json:"can,omitempty"`
	Rule  string   `json:"rule,omitempty"`
	Place string   `json:"place,omitempty"`
	What  string   `json:"what"`
	Next  string   `json:"next,omitempty"` // the step that would settle it
}

type fixCost struct {
	Touched int `json:"rules_touched"`
	Prompts int `json:"extra_prompts"`
}

func fixCommand() *cobra.Command {
	var flags policyFlags
	var regions []string
	var write, verbose bool
	cmd := &cobra.Command{
		Use:   "fix [DIR]",
		Short: "Find the cheapest edit that turns the verdict into PROOF",
		Long: `Fix looks for the edit of the project's settings that gives a PROOF for the fewest extra prompts
on the agent's past work here, and prints it. It never widens anything.

It exits as check would after the edit: 0 if that is enough, and otherwise 1 or 2.`,
		Example: "  countersign fix\n  countersign fix --write --mode default --region credential-egress",
		Args:    cobra.MaximumNArgs(1),
		RunE: inProject(false, func(cmd *cobra.Command, p *project) error {
			fixer, unweighed, err := p.fixer(&flags, regions, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			plans, err := fixer.Find()
			if err != nil {
				return err
			}
			out, plan := p.fixReport(plans), plans.Best
			out.Unweighed, out.verbose = unweighed, verbose
			for _, past := range fixer.History {
				out.History += past.Count
			}
			if write && len(plan.Changes) > 0 {
				err = fix.Write(plan.Changes, func() error { return fixer.Verify(plan.Verdict) })
				out.Written = err == nil
			}
			return cmp.Or[error](err, flags.format.print(out), exitError{code: plan.Verdict.ExitCode()})
		}),
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&write, "write", false, "make the edit, check again from disk, and undo it if the verdict isn't the promised one")
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "show the diff of a long edit too")
	cmd.Flags().StringArrayVar(&regions, "region", nil, "prove only this `region` (may be repeated)")
	suggest(cmd, "region", stockRegions()...)
	return cmd
}

// fixer also returns how many past calls there was no room to cost a plan on.
func (p *project) fixer(flags *policyFlags, regions []string, progress io.Writer) (f *fix.Fixer, unweighed int, err error) {
	settings, _, err := flags.scan(p.dir)
	if err != nil {
		return nil, 0, err
	}
	f = &fix.Fixer{Dir: p.dir, Options: flags.options(), Mode: flags.mode, Regions: regions, Sandbox: runtime.GOOS == "darwin" || installed("bwrap") && installed("socat")}
	if f.Checker, err = p.checker(settings); err != nil {
		return nil, 0, err
	}
	for _, region := range regions {
		if names := f.Checker.RegionNames(); !slices.Contains(names, region) {
			return nil, 0, fmt.Errorf("there is no region %q; use one of: %s", region, strings.Join(names, ", "))
		}
	}
	// Installing the gate changes the user's own set-up, so it is offered, and left to init.
	if promise, _ := p.promise(); promise != nil && f.Checker.Gate == nil {
		f.Offer = p.checkerWith(promise, f.Checker.Own)
	}
	f.History, unweighed = fix.History(withProgress(claude.Transcripts(p.dir, f.Options), progress), settings, p.dir)
	return f, unweighed, nil
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func (p *project) fixReport(plans fix.Plans) *fixReport {
	plan := plans.Best
	out := &fixReport{Schema: 1, Before: plans.Now.Verdict, Verdict: plan.Verdict, Moves: []fixLine{}, Diff: p.diff(plan.Changes), fixCost: fixCost{plan.Touched, plan.Prompts}}
	for _, m := range plan.Moves {
		line := fixLine{Kind: m.Kind, Rule: report.Redact(m.Rule.Text), Place: p.place(m.Rule), What: report.Redact(m.What)}
		if m.Kind != fix.Setting {
			line.Can = m.Why.String()
		}
		out.Moves = append(out.Moves, line)
	}
	for _, c := range plan.Left {
		line := fixLine{Rule: report.Redact(c.Rule.Text), Place: p.place(c.Rule), What: report.Redact(c.What), Next: report.Redact(c.Fix)}
		if c.Power < check.Screened {
			line.What = strings.TrimSuffix("can "+c.Power.String()+": "+line.What, ": ")
		}
		out.Left = append(out.Left, line)
	}
	if plans.Gated != nil {
		out.Gate = &fixCost{plans.Gated.Touched, plans.Gated.Prompts}
	}
	return out
}

// place returns where a rule stands, as file:line.
func (p *project) place(rule policy.Rule) string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d", p.boundary.Short(rule.File), rule.Line), ":0")
}

// diff shows changes as a unified diff, with no credential in it.
func (p *project) diff(changes []claude.Change) string {
	var text strings.Builder
	for _, c := range changes {
		name := p.boundary.Short(c.File)
		_, hunks, _ := strings.Cut(string(diff.Diff("a/"+name, textfile.Decode(c.Old), "b/"+name, c.New)), "\n")
		for line := range strings.Lines(hunks) {
			// A rule's quotes are escaped in the file, which would hide a quoted credential.
			if plain := strings.ReplaceAll(line, `\"`, `"`); safe.HoldsSecret(plain) {
				line = report.Redact(plain)
			}
			text.WriteString(safe.Text(strings.Replace(line, "\r\n", "\n", 1)))
		}
	}
	return text.String()
}

// shortPlan is how many moves are shown with their diff, which has most of them twice.
const shortPlan = 12

func (r *fixReport) String() string {
	var w strings.Builder
	line := func(format string, args ...any) { w.WriteString(safe.Line(fmt.Sprintf(format, args...)) + "\n") }
	list := func(lines ...fixLine) {
		for _, l := range lines {
			if !r.verbose {
				l.Rule = report.Cut(l.Rule, 60)
			}
			line("  %s", strings.TrimLeft(strings.TrimSpace(l.Place+"  "+l.Rule)+": "+l.What, ": "))
			if l.Next != "" {
				line("    → %s", l.Next)
			}
		}
	}
	switch {
	case r.Before == check.Proof:
		line("PROOF already: there is nothing to fix.")
	case len(r.Moves) > shortPlan && !r.verbose:
		for power := range check.Unknown + 1 {
			if moves := r.movesFor(power.String()); len(moves) > 0 {
				line("%s can %s", plural.Of(len(moves), "rule"), power)
				list(moves...)
			}
		}
		if settings := r.movesFor(""); len(settings) > 0 {
			line("Settings")
			list(settings...)
		}
		line("")
		line("%s becomes %s. --verbose shows the diff.", r.Before, r.Verdict)
	case len(r.Moves) > 0:
		fmt.Fprintf(&w, "%s\n%s becomes %s\n", r.Diff, r.Before, r.Verdict)
		list(r.Moves...)
		line("")
	}
	if len(r.Moves) > 0 {
		line("Cost: %s.", r.cost(r.fixCost))
		if r.History == 0 {
			line("There are no transcripts here to count prompts on, or to narrow rules by.")
		} else if r.Unweighed > 0 {
			line("Another %d past calls were too many to count.", r.Unweighed)
		}
		if unknown := r.movesFor(check.Unknown.String()); len(unknown) > 0 {
			line("Gated only for being unknown: %d. To keep any, `check --verbose` has the label to add first.", len(unknown))
		}
	}
	if len(r.Left) > 0 {
		line("No edit of the project's settings is enough for a PROOF. It stays %s because of:", r.Verdict)
		list(r.Left...)
	}
	if r.Gate != nil {
		line("With the gate in (countersign init, then fix again), a PROOF costs %s.", r.cost(*r.Gate))
	}
	if r.Written {
		line("Written, and checked again from disk: %s.", r.Verdict)
	} else if len(r.Moves) > 0 {
		line("Nothing was written. Add --write to make this edit.")
	}
	return w.String()
}

func (r *fixReport) movesFor(power string) []fixLine {
	return slices.DeleteFunc(slices.Clone(r.Moves), func(l fixLine) bool { return l.Can != power })
}

func (r *fixReport) cost(c fixCost) string {
	changes := plural.Of(c.Touched, "change")
	if r.History == 0 {
		return changes
	}
	return fmt.Sprintf("%s in %s, and %s", plural.Of(c.Prompts, "more prompt"), plural.Of(r.History, "past call"), changes)
}
