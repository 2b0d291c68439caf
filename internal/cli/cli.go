// Package cli holds the commands, their flags and their exit codes.
package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// exitUsage is the exit code of an error that carries none of its own.
const exitUsage = 3

// exitError ends the program with a code, and prints err unless it is nil.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

// Main runs the command that args name, and returns its exit code.
func Main(args []string) int {
	if filepath.Base(args[0]) == scriptName {
		return exitCode(runAsScript(args[1:]))
	}
	if len(args) >= 2 && args[1] == "hook" { // runs before every tool call, so it skips building the other commands
		if hook := hookCommand(); hook.ParseFlags(args[2:]) == nil && hook.Flags().NArg() == 0 {
			return exitCode(hook.RunE(hook, nil))
		}
	}
	root := bareRoot()
	if len(args) >= 2 && args[1] == "check" { // as does this, which must be quick too
		root.AddCommand(checkCommand())
	} else {
		root = Root()
	}
	if len(args) >= 2 && strings.HasPrefix(args[1], cobra.ShellCompRequestCmd) {
		completeByName(root)
	}
	root.SetArgs(args[1:])
	return exitCode(root.Execute())
}

func bareRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "countersign",
		Short: "Check a coding agent's permission policy, and gate its risky calls",
		Long: `Countersign proves that a coding agent's pre-approved calls can't carry a secret out, or shows
how they can. Its gate holds a risky call until a person types a fact about what the call will do.`,
		Example: examples(
			"countersign check     # the verdict for the project in this folder",
			"countersign fix       # the cheapest edit that gives PROOF",
			"countersign init      # wire the gate into the agent"),
		Version:       Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(misuse)
	return root
}

// Root returns the tree of commands, from which the man pages are made too.
func Root() *cobra.Command {
	root := bareRoot()
	addGroup(root, "Check a policy", checkCommand(), explainCommand(), fixCommand(), tidyCommand(), replayCommand(), boundaryCommand(), coverageCommand())
	addGroup(root, "Set up the gate", initCommand(), doctorCommand(), acceptCommand(), uninstallCommand())
	addGroup(root, "Work behind it", reviewCommand(), execCommand(), runCommand(), stopCommand(), resumeCommand())
	addGroup(root, "Look back", logCommand(), statsCommand(), drillCommand())
	addGroup(root, "Sign with a second person", serveCommand(), teamCommand(), verifyCommand())
	addGroup(root, "Called by the agent", hookCommand(), dialogCommand(), alertCommand())
	root.AddCommand(versionCommand())
	root.SetVersionTemplate(thisBuild().String())
	addStockCommands(root)
	explainMisuse(root)
	return root
}

// exitCode prints err, which names its cause and the next step, and returns the code that it carries.
func exitCode(err error) int {
	if err == nil {
		return 0
	}
	exit := exitError{code: exitUsage, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "countersign:", exit.err)
	}
	return exit.code
}
