package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"countersign/internal/config"
	"countersign/internal/setup"
)

func uninstallCommand() *cobra.Command {
	var r rewiring
	r.plan = func() ([]setup.Step, error) {
		if len(r.agents) > 0 {
			return setup.Uninstall(r.agents, false)
		}
		return setup.Uninstall(agents(), true)
	}
	cmd := &cobra.Command{
		Use:     "uninstall",
		Short:   "Take the gate out of the agent, and keep the ledger",
		Example: examples("countersign uninstall", "countersign uninstall --agent codex --dry-run"),
		Args:    cobra.NoArgs,
	}
	r.addFlags(cmd)
	r.agents.addTo(cmd, "all")
	cmd.RunE = func(*cobra.Command, []string) error {
		done, err := r.run("The gate is not wired: nothing to change.")
		if done {
			fmt.Printf("Done. Restart the agent. The ledger, and any held calls and team keys, stay in %s.\n", config.StateDir())
		}
		return err
	}
	return cmd
}
