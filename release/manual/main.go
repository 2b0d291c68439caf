// Manual writes a man page for each command into a folder. It is a program of its own because the
// Markdown library would add to the start-up of every hook call.
package main

import (
	"log"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"countersign/internal/cli"
)

var indented = regexp.MustCompile(`(?m)^  `)

// asMarkdown prepares help text for cobra, which reads it as Markdown and would run a table together.
func asMarkdown(cmd *cobra.Command) {
	cmd.Long = indented.ReplaceAllString(cmd.Long, "\t")
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage = strings.ReplaceAll(flag.Usage, "`", "") })
	for _, sub := range cmd.Commands() {
		asMarkdown(sub)
	}
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual FOLDER")
	}
	root := cli.Root()
	root.DisableAutoGenTag = true
	asMarkdown(root)
	header := &doc.GenManHeader{Section: "1", Source: "countersign " + cli.Version, Manual: "User Commands"}
	if err := doc.GenManTree(root, header, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
