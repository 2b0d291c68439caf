package record

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// SecretsWritten returns the text that a call puts in files or stores of secrets, for safe.Values to hide.
func SecretsWritten(call effect.Call, label effect.Label, b *boundary.Boundary) (written []string) {
	if call.Command == "" && call.Action != effect.MCP { // its text is only a path or a URL
		return nil
	}
	for _, part := range call.Parts {
		if part.Action == effect.WriteFile && b.Secret(part.Path) {
			written = append(written, part.Content, part.Replaces)
		}
	}
	for _, cmd := range label.Commands {
		written = append(written, storedPairs(cmd.Args)...)
	}
	for _, e := range label.Effects {
		if e.Kind != effect.Write || e.Scope == effect.Touch || !b.Secret(e.Target) {
			continue
		}
		if e.Command != nil {
			written = append(written, spelledOut(e.Command)...)
		} else if call.Action == effect.MCP {
			var args any
			_ = json.Unmarshal(call.Args, &args) // the hook has parsed it
			written = append(written, textsBesides(path.Base(e.Target), args)...)
		}
	}
	return written
}

// storedPairs returns what a command such as "fly secrets set NAME=value" gives to a store of secrets.
func storedPairs(args []string) (pairs []string) {
	const programs = "fly flyctl heroku dokku vault bao supabase kubectl oc doppler infisical railway"
	if len(args) == 0 || !wordlist.Has(programs, path.Base(args[0])) {
		return nil
	}
	at := slices.IndexFunc(args, func(arg string) bool { return wordlist.Has("secret secrets config:set kv variables", arg) })
	if at < 0 || slices.Contains(args, "--") { // a command follows that
		return nil
	}
	for _, arg := range args[at:] {
		if strings.Contains(arg, "=") && (arg[0] != '-' || strings.HasPrefix(arg, "--from-literal=")) {
			pairs = append(pairs, arg)
		}
	}
	return pairs
}

// spelledOut returns the data in a command's own text. Other programs' arguments may be code, so only
// their assignments count, as in sed 's/^KEY=.*/KEY=value/'.
func spelledOut(cmd *shell.Command) []string {
	data := []string{cmd.Printed}
	if len(cmd.Args) == 0 {
		return data
	}
	switch path.Base(cmd.Args[0]) {
	case "echo", "printf":
		return cmd.Args[1:]
	case "cat", "tee":
		return []string{cmd.Input}
	}
	assignment := regexp.MustCompile(`\b[A-Z][A-Z0-9_]*=['"]?[^\s'"]+`)
	for _, text := range append([]string{cmd.Input}, cmd.Args...) {
		data = append(data, assignment.FindAllString(text, -1)...)
	}
	return data
}

// textsBesides returns the strings in a tool's arguments, but for the path of the file called name.
func textsBesides(name string, args any) (texts []string) {
	switch args := args.(type) {
	case string:
		if path.Base(args) != name {
			return []string{args}
		}
	case []any:
		for _, item := range args {
			texts = append(texts, textsBesides(name, item)...)
		}
	case map[string]any:
		for _, item := range args {
			texts = append(texts, textsBesides(name, item)...)
		}
	}
	return texts
}
