package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"countersign/internal/agent/claude"
	"countersign/internal/report"
)

// policyFlags are the flags of the commands that read an agent's policy.
type policyFlags struct {
	mode, format string
	settings     []string
}

func (f *policyFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.mode, "mode", "", "permission `mode`: "+strings.Join(claude.Modes, ", ")+" (default: what the settings select)")
	cmd.Flags().StringVar(&f.format, "format", "text", "text or json")
	cmd.Flags().StringArrayVar(&f.settings, "settings", nil, "a settings `file` that the agent is started with")
}

func (f *policyFlags) validate() error {
	if err := claude.CheckMode(f.mode); f.mode != "" && err != nil {
		return err
	}
	if f.format != "text" && f.format != "json" {
		return fmt.Errorf("there is no format %q; use text or json", f.format)
	}
	return nil
}

// scan reads the policy of dir, and returns the modes to judge it in.
func (f *policyFlags) scan(dir string) (*claude.Settings, []string, error) {
	settings, err := claude.Scan(realPath(dir), f.options())
	if err != nil {
		return nil, nil, err
	}
	if f.mode != "" {
		return settings, []string{f.mode}, nil
	}
	return settings, settings.Modes(), nil
}

func checkCommand() *cobra.Command {
	var flags policyFlags
	var verbose bool
	cmd := &cobra.Command{
		Use:   "check [DIR...]",
		Short: "Prove that pre-approved calls can't carry a secret out, or show how they can",
		Long: `Check reads all that decides what Claude Code may do in each folder, and gives a verdict.

  PROOF         exit 0  every path crosses a gate, under the assumptions listed
  BYPASS        exit 1  here are calls that the agent runs unasked
  INCONCLUSIVE  exit 2  neither; it says what is unknown

Exit 3 is a usage error. It runs nothing from the project and uses no network.`,
		Example: "  countersign check\n  countersign check ~/src/* --mode default --format json",
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if err := flags.validate(); err != nil {
				return err
			}
			if len(dirs) == 0 {
				dirs = []string{"."}
			}
			projects, err := checkAll(dirs, &flags)
			if err != nil {
				return err
			}
			if flags.format == "json" {
				err = report.JSON(cmd.OutOrStdout(), projects)
			} else {
				err = report.Text(cmd.OutOrStdout(), projects, report.Style{Colour: colour(cmd.OutOrStdout()), Verbose: verbose})
			}
			if err != nil {
				return err
			}
			return exitError{code: verdictCode(report.Worst(projects))}
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "show every witness, cause and source")
	return cmd
}

func checkAll(dirs []string, flags *policyFlags) ([]report.Project, error) {
	projects, errs := make([]report.Project, len(dirs)), make([]error, len(dirs))
	slots := make(chan struct{}, 2*runtime.NumCPU())
	var wg sync.WaitGroup
	for i, dir := range dirs {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() {
				// Go exits 2 on a panic, which would read as a verdict.
				if failure := recover(); failure != nil {
					errs[i] = fmt.Errorf("checking %s failed: %v; please report this\n%s", dir, failure, debug.Stack())
				}
				<-slots
			}()
			projects[i], errs[i] = checkOne(dir, flags)
		})
	}
	wg.Wait()
	return projects, cmp.Or(errs...)
}

func checkOne(dir string, flags *policyFlags) (report.Project, error) {
	p, err := loadProject(dir, false)
	if err != nil {
		return report.Project{}, err
	}
	go p.labeller.GitConfig() // git starts while the settings are read
	settings, modes, err := flags.scan(dir)
	if err != nil {
		return report.Project{}, err
	}
	checker, err := p.checker(settings)
	if err != nil {
		return report.Project{}, err
	}
	out := report.Project{Dir: dir, Boundary: p.boundary, Config: p.config.Files}
	for _, mode := range modes {
		out.Results = append(out.Results, checker.Check(settings.Policy(mode)))
	}
	return out, nil
}

// colour reports whether w is a terminal whose user hasn't turned colour off.
func colour(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(f.Fd()))
}
