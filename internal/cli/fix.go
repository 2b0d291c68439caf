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
	"countersign/internal/effect"
	"countersign/internal/fix"
	"countersign/internal/policy"
	"countersign/internal/safe"
)

// fixReport is what fix has to say, already redacted.
type fixReport struct {
	Schema  int           `json:"schema"`
	Before  check.Verdict `json:"before"`
	Verdict check.Verdict `json:"verdict"` // after the edit
	Moves   []fixLine     `json:"moves"`
	Diff    string        `json:"diff"`
	Touched int           `json:"rules_touched"`
	History int           `json:"history_calls"`
	Prompts int           `json:"extra_prompts"`
	Left    []fixLine     `json:"left,omitempty"` // what no edit of the project's settings can mend
	Gate    *fixCost      `json:"with_gate,omitempty"`
	Written bool          `json:"written"`
}

type fixLine struct {
	Rule  string `json:"rule,omitempty"`
	Place string `json:"place,omitempty"`
	What  string `json:"what"`
}

type fixCost struct {
	Touched int `json:"rules_touched"`
	Prompts int `json:"extra_prompts"`
}

func fixCommand() *cobra.Command {
	var flags policyFlags
	var regions []string
	var write bool
	cmd := &cobra.Command{
		Use:   "fix [DIR]",
		Short: "Find the cheapest edit that turns the verdict into PROOF",
		Long: `Fix looks for the edit of the project's settings that gives a PROOF for the fewest extra prompts
on the agent's past work here, and prints it. It never widens anything.

It exits as check would after the edit: 0 if that is enough, and otherwise 1 or 2.`,
		Example: "  countersign fix\n  countersign fix --write --mode default --region credential-egress",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.validate(); err != nil {
				return err
			}
			p, err := loadProject(append(args, ".")[0], false)
			if err != nil {
				return err
			}
			fixer, err := p.fixer(&flags, regions, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			now, plan, err := fixer.Find()
			if err != nil {
				return err
			}
			out := p.fixReport(fixer, now, plan)
			if write && len(plan.Changes) > 0 {
				err = fix.Write(plan.Changes, func() error { return fixer.Verify(plan.Verdict) })
				out.Written = err == nil
			}
			if flags.format.json() {
				err = cmp.Or(err, writeJSON(cmd.OutOrStdout(), out))
			} else {
				out.print(cmd.OutOrStdout())
			}
			if err != nil {
				return err
			}
			return exitError{code: verdictCode(plan.Verdict)}
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&write, "write", false, "make the edit, check again from disk, and undo it if the verdict isn't the promised one")
	cmd.Flags().StringArrayVar(&regions, "region", nil, "prove only this `region` (may be repeated)")
	suggest(cmd, "region", stockRegions()...)
	return cmd
}

func (p *project) fixer(flags *policyFlags, regions []string, progress io.Writer) (*fix.Fixer, error) {
	settings, _, err := flags.scan(p.dir)
	if err != nil {
		return nil, err
	}
	f := &fix.Fixer{Dir: p.dir, Options: flags.options(), Mode: flags.mode, Regions: regions, Sandbox: runtime.GOOS == "darwin" || installed("bwrap") && installed("socat")}
	if f.Checker, err = p.checker(settings); err != nil {
		return nil, err
	}
	for _, region := range regions {
		if names := f.Checker.RegionNames(); !slices.Contains(names, region) {
			return nil, fmt.Errorf("there is no region %q; use one of: %s", region, strings.Join(names, ", "))
		}
	}
	f.Installed = f.Checker.Gate != nil
	f.History = p.pastCalls(progress)
	return f, nil
}

// maxPast bounds the distinct calls that a plan is costed on.
const maxPast = 20_000

// pastCalls returns the calls that the agent has made here. A file's content has no bearing on a
// decision, so calls that differ only in that are one.
func (p *project) pastCalls(progress io.Writer) (calls []fix.Past) {
	index := map[string]int{}
	for past := range withProgress(claude.Transcripts(p.dir, claude.OptionsFromEnv()), progress) {
		call, err := claude.ToCall(past.Step, p.dir, nil)
		if err != nil || past.Fate == claude.Invalid || call.Action == effect.Inert {
			continue
		}
		key := past.Tool + " " + call.Command + call.Path + call.URL
		if i, seen := index[key]; seen {
			calls[i].Count++
		} else if len(calls) < maxPast {
			index[key], calls = len(calls), append(calls, fix.Past{Step: past.Step, Count: 1})
		}
	}
	return calls
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func (p *project) fixReport(fixer *fix.Fixer, now, plan *fix.Plan) *fixReport {
	out := &fixReport{Schema: 1, Before: now.Verdict, Verdict: plan.Verdict, Moves: []fixLine{}, Diff: p.diff(plan.Changes), Touched: plan.Touched, Prompts: plan.Prompts}
	for _, past := range fixer.History {
		out.History += past.Count
	}
	for _, m := range plan.Moves {
		out.Moves = append(out.Moves, fixLine{redacted(m.Rule.Text), p.place(m.Rule), redacted(m.What)})
	}
	for _, c := range plan.Left {
		line := fixLine{redacted(c.Rule.Text), p.place(c.Rule), redacted(strings.Trim(c.What+"; "+c.Fix, "; "))}
		if c.Power < check.Screened {
			line.What = strings.TrimSuffix("can "+c.Power.String()+": "+line.What, ": ")
		}
		out.Left = append(out.Left, line)
	}
	// Installing the gate changes the user's own set-up, so it is offered, and left to init.
	if promise, _ := p.promise(); promise != nil && !fixer.Installed && now.Verdict != check.Proof {
		gated := *fixer
		gated.Checker = &check.Checker{Labeller: p.labeller, Boundary: p.boundary, Regions: p.config.Regions, Gate: promise, Own: fixer.Checker.Own}
		if _, other, err := gated.Find(); err == nil && other.Better(plan) && other.Verdict == check.Proof {
			out.Gate = &fixCost{other.Touched, other.Prompts}
		}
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
		_, hunks, _ := strings.Cut(string(diff.Diff("a/"+name, c.Old, "b/"+name, c.New)), "\n")
		for line := range strings.Lines(hunks) {
			// A rule's quotes are escaped in the file, which would hide a quoted credential.
			if _, secrets := safe.Redact(strings.ReplaceAll(line, `\"`, `"`)); len(secrets) > 0 {
				line = redacted(strings.ReplaceAll(line, `\"`, `"`))
			}
			text.WriteString(safe.Text(strings.Replace(line, "\r\n", "\n", 1)))
		}
	}
	return text.String()
}

func (r *fixReport) print(w io.Writer) {
	lines := func(list []fixLine) {
		for _, l := range list {
			fmt.Fprintln(w, " ", safe.Line(strings.TrimLeft(strings.TrimSpace(l.Place+"  "+l.Rule)+": "+l.What, ": ")))
		}
	}
	switch {
	case r.Before == check.Proof:
		fmt.Fprintln(w, "PROOF already: there is nothing to fix.")
	case len(r.Moves) > 0:
		fmt.Fprintf(w, "%s\n%s becomes %s\n", r.Diff, r.Before, r.Verdict)
		lines(r.Moves)
		fmt.Fprintln(w, "\nCost:", r.cost(fixCost{r.Touched, r.Prompts}))
	}
	if len(r.Left) > 0 {
		fmt.Fprintf(w, "No edit of the project's settings is enough for a PROOF. It stays %s because of:\n", r.Verdict)
		lines(r.Left)
	}
	if r.Gate != nil {
		fmt.Fprintf(w, "With the gate installed (countersign init, then fix again), a PROOF costs less: %s\n", r.cost(*r.Gate))
	}
	if r.Written {
		fmt.Fprintf(w, "Written, and checked again from disk: %s.\n", r.Verdict)
	} else if len(r.Moves) > 0 {
		fmt.Fprintln(w, "Nothing was written. Add --write to make this edit.")
	}
}

func (r *fixReport) cost(c fixCost) string {
	if r.History == 0 {
		return fmt.Sprintf("%d touched, counting rules and settings. There are no transcripts to count prompts on.", c.Touched)
	}
	return fmt.Sprintf("%d more prompts in the last %d calls; %d touched, counting rules and settings.", c.Prompts, r.History, c.Touched)
}
