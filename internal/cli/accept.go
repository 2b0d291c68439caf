package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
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
	files := p.config.Files
	if len(files) == 0 || filepath.Base(files[len(files)-1]) != config.ProjectFile {
		return exitError{1, fmt.Errorf("this project has no %s; run this in one that has", config.ProjectFile)}
	}
	file := files[len(files)-1]
	text, err := os.ReadFile(file) // what is shown is what is accepted, whatever the file becomes meanwhile
	if err != nil {
		return err
	}
	fmt.Println(safe.Line(file))
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		fmt.Println("  |", safe.Text(strings.TrimRight(line, "\r\n")))
	}
	switch {
	case !p.config.Unaccepted:
		fmt.Println("All of it is in force already: there is nothing to accept.")
		return nil
	case !atTerminal():
		return exitError{1, errors.New("not accepted: a person runs this in a terminal of their own, outside the agent and with no pipe")}
	case !confirm("This file loosens the gate for this project. Accept it?"):
		return exitError{1, errors.New("not accepted, so only what tightens the gate is in force")}
	}
	if err := config.Accept(filepath.Dir(file), text); err != nil {
		return err
	}
	fmt.Println("Accepted, until the file changes.")
	return nil
}
