package cli

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"countersign/internal/agent"
	"countersign/internal/dialog"
	"countersign/internal/run"
	"countersign/internal/supervise"
)

func dialogCommand() *cobra.Command {
	var named agentFlag
	cmd := &cobra.Command{
		Use:     "dialog",
		Short:   "Show held calls inside the agent (an MCP server that the agent starts)",
		Example: examples("countersign dialog --agent claude    # as init registers it"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if supervise.Confined() {
				return run.HandOverDialog()
			}
			if supervise.Current() == "" { // a run's supervisor does
				defer watchTeam(cmd.Context())()
			}
			return serveDialog(os.Stdin, os.Stdout, os.Getppid(), surroundings().Run, named.one())
		},
	}
	named.addTo(cmd, agents()[0].ID())
	return cmd
}

func serveDialog(in io.Reader, out io.Writer, parent int, run string, client agent.Agent) error {
	_, mayDecline := client.(agent.Decliner)
	return dialog.Server{Desk: openDesk(parent), Run: run, Signer: signer(), MayDecline: mayDecline, Reveal: drillVerdict}.Serve(in, out)
}
