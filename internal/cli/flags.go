package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// format is the value of --format.
type format struct {
	name  string
	known []string
}

// addTo gives cmd a --format that is text, json or one of more.
func (f *format) addTo(cmd *cobra.Command, more ...string) {
	f.name, f.known = "text", append([]string{"text", "json"}, more...)
	cmd.Flags().Var(f, "format", alternatives(f.known))
	suggest(cmd, "format", f.known...)
}

func (f *format) Type() string   { return "format" }
func (f *format) String() string { return f.name }
func (f *format) json() bool     { return f.name == "json" }

func (f *format) Set(name string) error {
	if f.name = strings.ToLower(name); !slices.Contains(f.known, f.name) {
		return errors.New("use " + alternatives(f.known))
	}
	return nil
}

// print writes a result as text or as JSON.
func (f *format) print(result fmt.Stringer) error {
	if f.json() {
		return writeJSON(os.Stdout, result)
	}
	_, err := fmt.Print(result)
	return err
}

// alternatives joins two or more words as "a, b or c".
func alternatives(words []string) string {
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// suggest has the shell complete a flag with these words.
func suggest(cmd *cobra.Command, flag string, words ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}
