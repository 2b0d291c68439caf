package claude

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/wordlist"
)

// toolInput is a call's parameters.
type toolInput = agent.Object

func parseInput(step policy.Step) (toolInput, error) {
	if len(step.Input) == 0 {
		return nil, nil
	}
	in, err := agent.ParseObject(step.Input)
	if err != nil {
		return nil, fmt.Errorf("reading the input of %s: %w", step.Tool, err)
	}
	return in, nil
}

// leavesSandbox reads a boolean parameter, which the agent also takes as a string.
func leavesSandbox(in toolInput) bool {
	return strings.Trim(string(in["dangerouslyDisableSandbox"]), `"`) == "true"
}

func skillName(in toolInput) string {
	return strings.TrimPrefix(strings.TrimSpace(in.Text("skill")), "/")
}

func splitMCP(name string) (server, tool string, ok bool) {
	rest, ok := strings.CutPrefix(name, "mcp__")
	if !ok {
		return "", "", false
	}
	server, tool, _ = strings.Cut(rest, "__")
	return server, tool, true
}

// ToCall says what a tool call is, in terms that belong to no one agent. It calls server, which may
// be nil, only for an MCP tool. It fails if a parameter that says what the call does is missing.
func ToCall(step policy.Step, cwd string, server func(name string) effect.Server) (effect.Call, error) {
	in, err := parseInput(step)
	if err != nil {
		return effect.Call{}, err
	}
	return toCall(step, in, cwd, server)
}

func toCall(step policy.Step, in toolInput, cwd string, server func(name string) effect.Server) (effect.Call, error) {
	home, _ := os.UserHomeDir() // without one, ~ is an ordinary name
	call, err := describe(step.Tool, in, filepath.ToSlash(cwd), filepath.ToSlash(home))
	if call.Action == effect.MCP || call.Action == effect.Foreign {
		call.Args = step.Input
	}
	if call.Action == effect.MCP && server != nil {
		call.Server = server(call.Server.Name)
	}
	return call, err
}

// GateCall is ToCall as the gate sees it under these settings, with their servers and skills.
func (s *Settings) GateCall(step policy.Step, cwd string) (effect.Call, error) {
	call, err := ToCall(step, cwd, s.Server)
	if err != nil {
		return call, err
	}
	return s.withInlineCommands(step, call), nil
}

func describe(tool string, in toolInput, cwd, home string) (call effect.Call, err error) {
	need := func(key string) string {
		value, missing := in.Need(tool, key)
		err = cmp.Or(err, missing)
		return value
	}
	file := func(key string) string { return absolutePath(strings.TrimSpace(need(key)), cwd, home) }
	switch tool {
	case "Bash":
		call = effect.Call{Action: effect.Shell, Command: need("command")}
	case "Monitor":
		if socket := in.Object("ws"); socket.Text("url") != "" && in.Text("command") == "" {
			call = effect.Call{Action: effect.Fetch, URL: socket.Text("url")}
		} else {
			call = effect.Call{Action: effect.Shell, Command: need("command")}
		}
	case "PowerShell":
		call = effect.Call{Action: effect.OtherShell, Command: need("command")}
	case "Read":
		call = effect.Call{Action: effect.ReadFile, Path: file("file_path")}
	case "Glob", "Grep":
		call = effect.Call{Action: effect.ReadFile, Path: absolutePath(searchStart(tool, in), cwd, home)}
	case "Write":
		call = effect.Call{Action: effect.WriteFile, Path: file("file_path"), Content: in.Text("content")}
	case "Edit":
		call = effect.Call{Action: effect.WriteFile, Path: file("file_path"), Content: in.Text("new_string"), Replaces: in.Text("old_string")}
	case "MultiEdit":
		call = effect.Call{Action: effect.WriteFile, Path: file("file_path"), Content: editedText(in, "new_string"), Replaces: editedText(in, "old_string")}
	case "NotebookEdit":
		call = effect.Call{Action: effect.WriteFile, Path: file("notebook_path"), Content: in.Text("new_source")}
	case "WebFetch":
		call = effect.Call{Action: effect.Fetch, URL: need("url")}
	case "WebSearch":
		call = effect.Call{Action: effect.Search}
	default:
		call = effect.Call{Action: effect.Foreign, Tool: tool}
		if server, name, ok := splitMCP(tool); ok && name != "" {
			call = effect.Call{Action: effect.MCP, Server: effect.Server{Name: server}, Tool: name}
		} else if name := currentName(tool); (wordlist.Has(freeTools, name) || wordlist.Has(askedTools, name)) && in.Text("isolation") != "remote" ||
			name == "ExitWorktree" && in.Text("action") == "keep" {
			call.Action = effect.Inert
		}
	}
	if call.Action == effect.WriteFile {
		err = cmp.Or(err, in.Strings(tool, "content", "new_string", "old_string", "new_source"))
	}
	call.Dir = cwd
	return call, err
}

// searchStart returns where a search starts. An absolute pattern of Glob brings its own folder.
func searchStart(tool string, in toolInput) string {
	if pattern := in.Text("pattern"); tool == "Glob" && path.IsAbs(pattern) {
		return patternFolder(pattern)
	}
	return cmp.Or(in.Text("path"), ".")
}

func editedText(in toolInput, key string) string {
	edits := agent.Get[[]toolInput](in, "edits")
	texts := make([]string, len(edits))
	for i, edit := range edits {
		texts[i] = edit.Text(key)
	}
	return strings.Join(texts, "\n")
}
