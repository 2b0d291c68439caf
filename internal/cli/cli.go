// Package cli holds the commands, their flags and their exit codes.
package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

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
	root := &cobra.Command{
		Use:           "countersign",
		Short:         "Check a coding agent's permission policy, and gate its risky calls",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(boundaryCommand(), coverageCommand())
	root.AddCommand(checkCommand(), explainCommand(), fixCommand(), tidyCommand(), execCommand(), reviewCommand(), hookCommand(), dialogCommand())
	root.AddCommand(serveCommand(), teamCommand(), verifyCommand())
	root.AddCommand(initCommand(), uninstallCommand(), doctorCommand(), acceptCommand(), logCommand(), statsCommand(), drillCommand(), alertCommand())
	root.AddCommand(replayCommand())
	root.AddCommand(runCommand(), stopCommand(), resumeCommand())
	root.SetArgs(args[1:])
	return exitCode(root.Execute())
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
