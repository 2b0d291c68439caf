// Manual writes a man page for each command into a folder. It is a program of its own because the
// Markdown library would add to the start-up of every hook call.
package main

import (
	"fmt"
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

const files = `
# FILES
**~/.config/countersign/config.toml**
: Your settings, under $XDG_CONFIG_HOME if that is set. Nothing needs any.

**.countersign.toml**
: A project's settings. They loosen the gate only after countersign accept.

**~/.local/state/countersign**
: The ledger and the held calls, under $XDG_STATE_HOME if that is set.

**/usr/share/doc/countersign/README.md**
: The whole manual, as the Debian package installs it.
`

// commands lists the commands under the headings that the help gives them.
func commands(root *cobra.Command) string {
	var text strings.Builder
	text.WriteString("\n\n# COMMANDS\n")
	for _, group := range root.Groups() {
		fmt.Fprintf(&text, "## %s\n", strings.TrimSuffix(group.Title, ":"))
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID && !cmd.Hidden {
				fmt.Fprintf(&text, "**%s**\n: %s.\n\n", cmd.Name(), cmd.Short)
			}
		}
	}
	return text.String()
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual FOLDER")
	}
	root := cli.Root()
	root.DisableAutoGenTag = true
	asMarkdown(root)
	root.Long += commands(root) + files
	header := &doc.GenManHeader{Section: "1", Source: "countersign " + cli.Version, Manual: "User Commands"}
	if err := doc.GenManTree(root, header, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
