package cli

import (
	"errors"
	"fmt"
	"os"

	"countersign/internal/config"
	"countersign/internal/setup"

	"github.com/spf13/cobra"
)

// selfPath returns the path by which an agent's settings should name this program.
func selfPath() (string, error) {
	self, err := os.Executable()
	if path, ready := setup.Lasting(realPath(self)); ready {
		return path, err
	}
	return realPath(self), err
}

// rewiring is a run of init or uninstall.
type rewiring struct {
	yes, dryRun bool
	agents      agentFlag
	plan        func() ([]setup.Step, error)
}

func (r *rewiring) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "don't ask first")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "show the changes, and make none")
}

func initCommand() *cobra.Command {
	var r rewiring
	var watch bool
	r.plan = func() ([]setup.Step, error) {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		return setup.Install(realPath(self), r.agents.orFound(), watch)
	}
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Wire the gate into the agent, for every project",
		Long: `Init adds the gate's hook and dialog to your own settings for each agent that you have. It shows
the changes and asks first. Run it again after moving the binary; uninstall takes it out.`,
		Example: examples("countersign init", "countersign init --watch    # try it first: nothing is blocked", "countersign init --agent claude --yes"),
		Args:    cobra.NoArgs,
	}
	r.addFlags(cmd)
	r.agents.addTo(cmd, "those that you have")
	cmd.Flags().BoolVar(&watch, "watch", false, "record what would be held, and block nothing")
	cmd.RunE = func(*cobra.Command, []string) error {
		if done, err := r.run("The gate is wired already: nothing to change."); !done {
			return err
		}
		fmt.Println("Done. Restart the agent, and run `countersign doctor` in a project to prove that the gate is alive.")
		fmt.Println("Before you remove or move the program, run `countersign uninstall`: without it, the agent's calls are blocked.")
		if watch {
			fmt.Println("It is watch-only: `countersign log --outcome watched` shows what it would hold, and `countersign init` makes it hold.")
		} else if c, err := config.User(); err == nil && c.Gate.Watch {
			fmt.Printf("It blocks nothing until you remove gate.watch from %s.\n", config.UserFile())
		}
		return nil
	}
	return cmd
}

// run shows the changes, asks, and reports whether it made them. With none to make, it prints idle.
func (r *rewiring) run(idle string) (done bool, _ error) {
	if _, err := os.UserHomeDir(); err != nil {
		return false, fmt.Errorf("%w; set it to your home folder", err)
	}
	edits, err := r.plan()
	if err != nil {
		return false, exitError{1, fmt.Errorf("%w. Nothing was changed", err)}
	}
	if len(edits) == 0 {
		fmt.Println(idle)
		return false, nil
	}
	for _, e := range edits {
		fmt.Println(e)
	}
	if r.dryRun {
		fmt.Println("This was a dry run: nothing was changed.")
		return false, nil
	}
	if !r.yes {
		if !confirm("Make these changes?") {
			return false, exitError{1, errors.New("nothing was changed; answer y, or pass --yes")}
		}
		if edits, err = r.plan(); err != nil { // a running agent may have written to its files meanwhile
			return false, exitError{1, err}
		}
	}
	for _, e := range edits {
		if err := e.Apply(); err != nil {
			return false, exitError{1, err}
		}
	}
	return true, nil
}
