package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"
)

// TestExamples checks that every command has an example, and that each is a call that it would accept.
func TestExamples(t *testing.T) {
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		calls := exampleCalls(t, cmd.Example)
		if len(calls) == 0 && !cmd.Hidden {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, args := range calls {
			found, rest, err := Root().Find(args)
			if err == nil {
				err = found.ParseFlags(rest)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err != nil || !strings.HasPrefix(found.CommandPath(), cmd.CommandPath()) {
				t.Errorf("the example %q of %s: %v", args, cmd.CommandPath(), err)
			}
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(Root())
}

// exampleCalls returns the arguments of each call of countersign in a script.
func exampleCalls(t *testing.T, script string) (calls [][]string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatalf("%q: %v", script, err)
	}
	for node := range syntax.Preorder(file) {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() == "countersign" {
			args := []string{}
			for _, word := range call.Args[1:] {
				args = append(args, script[word.Pos().Offset():word.End().Offset()])
			}
			calls = append(calls, args)
		}
	}
	return calls
}
