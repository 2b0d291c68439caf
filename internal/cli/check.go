package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"countersign/internal/check"
	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/policy"
	"countersign/internal/report"
	"countersign/internal/safe"
)

// checkFlags are the flags of check.
type checkFlags struct {
	policyFlags
	verbose          bool
	ref, mandateFile string
	mandates         []check.Mandate
}

func checkCommand() *cobra.Command {
	var flags checkFlags
	cmd := &cobra.Command{
		Use:   "check [DIR...]",
		Short: "Prove that pre-approved calls can't carry a secret out, or show how they can",
		Long: `Check reads all that decides what Claude Code may do in each folder, and gives a verdict.

  PROOF         exit 0  every path crosses a gate, under the assumptions listed
  BYPASS        exit 1  here are calls that the agent runs unasked
  INCONCLUSIVE  exit 2  neither; it says what is unknown

Exit 3 is a usage error. A finding that the config accepts, or that --since shows to be no worse,
keeps its verdict but doesn't set the exit code. Check runs nothing from the project and uses no network.`,
		Example: "  countersign check\n  countersign check ~/src/* --mode default --format json\n  countersign check --since origin/main --format sarif",
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if len(dirs) == 0 {
				dirs = []string{"."}
			}
			// An unset variable in a CI step mustn't turn into a check of something else.
			for _, name := range []string{"since", "mandate"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
					return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
				}
			}
			if err := flags.readMandates(); err != nil {
				return err
			}
			return flags.checkAll(dirs, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags.add(cmd, "sarif", "markdown", "html")
	cmd.Flags().BoolVarP(&flags.verbose, "verbose", "v", false, "show every witness, cause and source")
	cmd.Flags().BoolVar(&flags.confined, "confined", false, "give the verdict for an agent that countersign run confines")
	cmd.Flags().StringVar(&flags.ref, "since", "", "fail only on what is worse than at this `commit`")
	cmd.Flags().StringVar(&flags.mandateFile, "mandate", "", "also look for ungated writes beyond the outputs that this `file` declares")
	return cmd
}

func (f *checkFlags) readMandates() (err error) {
	if f.mandateFile != "" {
		f.mandates, err = check.ReadMandates(f.mandateFile)
	}
	for i := range f.mandates {
		f.mandates[i].File = realPath(f.mandateFile)
	}
	return err
}

// checkAll checks folders side by side, and reports them in order. One that can't be checked doesn't stop the rest.
func (f *checkFlags) checkAll(dirs []string, stdout, stderr io.Writer) error {
	out := report.New(stdout, report.Style{Format: f.format.name, Several: len(dirs) > 1, Colour: colour(stdout), Verbose: f.verbose})
	if len(dirs) == 1 {
		p, err := f.checkOne(dirs[0])
		if err != nil {
			return err
		}
		out.Add(p)
		return closed(out)
	}
	if f.format.name == "sarif" { // which has one run for each repository
		tops := map[string]string{}
		for _, dir := range dirs {
			tops[dir] = git.Root(realPath(dir))
		}
		slices.SortStableFunc(dirs, func(a, b string) int { return cmp.Compare(tops[a], tops[b]) })
	}
	started := make(chan func() (report.Project, error), 4*runtime.GOMAXPROCS(0))
	go func() {
		for _, dir := range dirs {
			result := sync.OnceValues(func() (report.Project, error) { return f.checkOne(dir) })
			started <- result
			go result() //nolint:errcheck // it is asked again below
		}
	}()
	for _, dir := range dirs {
		if p, err := (<-started)(); err != nil {
			fmt.Fprintln(stderr, "countersign:", safe.Text(err.Error()))
			out.Fail(dir, err)
		} else {
			out.Add(p)
		}
	}
	return closed(out)
}

func closed(out *report.Report) error {
	code, err := out.Close()
	return cmp.Or[error](err, exitError{code: code})
}

// survive turns a panic into an error. Go would exit 2, which reads as a verdict.
func survive(dir string, err *error) {
	if failure := recover(); failure != nil {
		*err = fmt.Errorf("checking %s failed: %v; please report this\n%s", dir, failure, debug.Stack())
	}
}

func (f *checkFlags) checkOne(dir string) (out report.Project, err error) {
	defer survive(dir, &err)
	p, err := loadProject(dir, false)
	if err != nil {
		return out, err
	}
	out, err = checkProject(p, &f.policyFlags, f.mandates)
	if out.Dir = dir; err == nil && f.ref != "" {
		out.Since, err = f.since(out)
	}
	return out, err
}

func checkProject(p *project, flags *policyFlags, mandates []check.Mandate) (report.Project, error) {
	// These get ready while the settings are read.
	go p.labeller.GitConfig()
	go effect.Prepare()
	settings, modes, err := flags.scan(p.dir)
	if err != nil {
		return report.Project{}, err
	}
	checker, err := p.checker(settings)
	if err != nil {
		return report.Project{}, err
	}
	adjust := func(*policy.Policy) {}
	if flags.confined {
		if adjust, err = p.underRun(checker); err != nil {
			return report.Project{}, err
		}
	}
	out := report.Project{Dir: p.dir, Boundary: p.boundary, Config: p.config.Files, Accepted: p.config.Accepted}
	policies := make([]*policy.Policy, len(modes))
	for i, mode := range modes {
		policies[i] = settings.Policy(mode)
		adjust(policies[i])
	}
	policies[0].Sources = append(policies[0].Sources, uncheckedPolicies(p.dir)...)
	checker.Mandates = mandates
	out.Results = checker.Check(policies...)
	out.Scripts = checker.Scripts()
	return out, nil
}

// colour reports whether w is a terminal whose user hasn't turned colour off.
func colour(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(f.Fd()))
}
