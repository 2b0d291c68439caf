package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// examples lays out command lines for a command's help.
func examples(lines ...string) string { return "  " + strings.Join(lines, "\n  ") }

// addGroup lists commands under a heading of the help, in the order given.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// addStockCommands adds cobra's help and completion, with examples.
func addStockCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = examples("countersign help team add")
		case "completion":
			cmd.Example = examples("source <(countersign completion bash)")
			for _, shell := range cmd.Commands() {
				shell.Example = examples(shell.CommandPath() + " > countersign-completion")
			}
		}
	}
}

// misuse adds the next step to an error about flags or arguments.
func misuse(cmd *cobra.Command, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\nUsage: %s\nSee `%s --help`", err, cmd.UseLine(), cmd.CommandPath())
}

// explainMisuse has cmd, and each command below it, say how it is used when its arguments are wrong.
func explainMisuse(cmd *cobra.Command) {
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error { return misuse(cmd, check(cmd, args)) }
	}
	for _, sub := range cmd.Commands() {
		explainMisuse(sub)
	}
}

// completeByName has the shell complete each argument and flag of cmd, and of the commands below it,
// by what its help calls it: folders for a folder, files for a file, and otherwise nothing.
func completeByName(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if _, done := cmd.GetFlagCompletionFunc(flag.Name); !done && flag.NoOptDefVal == "" {
			name, _ := pflag.UnquoteUsage(flag)
			cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag.Name, completion(name)))
		}
	})
	if cmd.ValidArgsFunction == nil && cmd.ValidArgs == nil {
		cmd.ValidArgsFunction = completion(strings.FieldsFunc(cmd.Use, func(r rune) bool { return strings.ContainsRune(" [].", r) })...)
	}
	for _, sub := range cmd.Commands() {
		completeByName(sub)
	}
}

func completion(names ...string) cobra.CompletionFunc {
	named := func(these ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(these, name) })
	}
	switch {
	case named("DIR", "folder"):
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case named("ARG", "file", "binary"):
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	}
	return cobra.NoFileCompletions
}
