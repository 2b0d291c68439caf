package record

import (
	"encoding/json"
	"path"
	"regexp"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/shell"
)

// SecretsWritten returns the text that a call puts in files of secrets, for safe.Values to hide.
func SecretsWritten(call effect.Call, label effect.Label, b *boundary.Boundary) (written []string) {
	for _, part := range call.Parts {
		if part.Action == effect.WriteFile && b.Secret(part.Path) {
			written = append(written, part.Content, part.Replaces)
		}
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
