package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"countersign/internal/config"
	"countersign/internal/safe"
)

func acceptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "accept [DIR]",
		Short: "Read a project's " + config.ProjectFile + ", and let this version of it loosen the gate",
		Long: `A project's .countersign.toml can tighten the gate at once. It loosens it only after you have read
and accepted that version of the file, here, at a terminal.`,
		Example: examples("countersign accept", "countersign accept ~/src/shop"),
		Args:    cobra.MaximumNArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return accept(append(args, ".")[0]) },
	}
}

func accept(dir string) error {
	p, err := openProject(dir)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(p.config.Files, func(file string) bool { return filepath.Base(file) == config.ProjectFile }) {
		return exitError{1, fmt.Errorf("this project has no %s; run this in one that has", config.ProjectFile)}
	}
	if len(p.config.Unaccepted) == 0 {
		fmt.Println("All of this project's config is in force already: there is nothing to accept.")
	}
	for _, proposal := range p.config.Unaccepted { // what is shown is what is accepted, whatever the file becomes meanwhile
		fmt.Println(safe.Line(proposal.File))
		for line := range strings.Lines(string(proposal.Text)) {
			fmt.Println("  |", safe.Text(strings.TrimRight(line, "\r\n")))
		}
		switch {
		case !atTerminal():
			return exitError{1, errors.New("not accepted: a person runs this in a terminal of their own, outside the agent and with no pipe")}
		case !confirm("This file loosens the gate for this project. Accept it?"):
			return exitError{1, errors.New("not accepted, so only what tightens the gate is in force")}
		}
		if err := proposal.Accept(); err != nil {
			return err
		}
		fmt.Println("Accepted, until the file changes.")
	}
	return nil
}
