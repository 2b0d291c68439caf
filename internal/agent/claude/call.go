package claude

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/policy"
)

const (
	// freeTools run without a rule, and touch only the conversation. The calls that a subagent, a
	// skill or a scheduled prompt goes on to make are decided one by one; see also inline.go.
	freeTools = "Agent TodoWrite TaskCreate TaskGet TaskUpdate TaskList TaskStop TaskOutput BashOutput KillShell " +
		"ToolSearch ListAgents SendMessage ReportFindings ScheduleWakeup CronCreate CronDelete CronList EnterPlanMode " +
		"EnterWorktree ListMcpResourcesTool RefreshMcpTools ReadNotifications StructuredOutput LSP"
	// askedTools are as harmless, but the agent asks about them.
	askedTools = "Skill SlashCommand Workflow AskUserQuestion ExitPlanMode"
	// foreignTools exist in some set-ups and reach beyond the machine, in ways that aren't modelled.
	foreignTools = "Artifact RemoteTrigger Projects"
)

// toolInput is a call's parameters. It is a map because keys must match exactly, as they do for the
// agent: decoding into a struct would let "Command" stand in for "command".
type toolInput map[string]json.RawMessage

func parseInput(step policy.Step) (toolInput, error) {
	var in toolInput
	if len(step.Input) > 0 && json.Unmarshal(step.Input, &in) != nil {
		return nil, fmt.Errorf("the input of %s is not a JSON object", step.Tool)
	}
	return in, nil
}

// text returns a string parameter, or "" if there is none.
func (in toolInput) text(key string) (value string) {
	if json.Unmarshal(in[key], &value) != nil {
		return ""
	}
	return value
}

// flag reads a boolean parameter, which the agent also takes as a string.
func (in toolInput) flag(key string) bool { return strings.Trim(string(in[key]), `"`) == "true" }

func (in toolInput) skill() string {
	return strings.TrimPrefix(strings.TrimSpace(in.text("skill")), "/")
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
	home, _ := os.UserHomeDir() // without one, ~ is an ordinary name
	call, err := in.call(step.Tool, filepath.ToSlash(cwd), filepath.ToSlash(home))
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

func (in toolInput) call(tool, cwd, home string) (call effect.Call, err error) {
	need := func(key string) string {
		value := in.text(key)
		if value == "" && string(in[key]) != `""` {
			err = fmt.Errorf("the input of %s needs a string %q", tool, key)
		}
		return value
	}
	file := func(key string) string { return absolutePath(strings.TrimSpace(need(key)), cwd, home) }
	switch tool {
	case "Bash":
		call = effect.Call{Action: effect.Shell, Command: need("command")}
	case "Monitor":
		var socket toolInput
		if json.Unmarshal(in["ws"], &socket) == nil && socket.text("url") != "" && in.text("command") == "" {
			call = effect.Call{Action: effect.Fetch, URL: socket.text("url")}
		} else {
			call = effect.Call{Action: effect.Shell, Command: need("command")}
		}
	case "PowerShell":
		call = effect.Call{Action: effect.OtherShell, Command: need("command")}
	case "Read":
		call = effect.Call{Action: effect.ReadFile, Path: file("file_path")}
	case "Glob", "Grep":
		call = effect.Call{Action: effect.ReadFile, Path: absolutePath(in.searched(tool), cwd, home)}
	case "Write":
		call = effect.Call{Action: effect.WriteFile, Path: file("file_path"), Content: in.text("content")}
	case "Edit":
		call = effect.Call{Action: effect.WriteFile, Path: file("file_path"), Content: in.text("new_string"), Replaces: in.text("old_string")}
	case "MultiEdit":
		call = effect.Call{Action: effect.WriteFile, Path: file("file_path"), Content: in.editedText("new_string"), Replaces: in.editedText("old_string")}
	case "NotebookEdit":
		call = effect.Call{Action: effect.WriteFile, Path: file("notebook_path"), Content: in.text("new_source")}
	case "WebFetch":
		call = effect.Call{Action: effect.Fetch, URL: need("url")}
	case "WebSearch":
		call = effect.Call{Action: effect.Search}
	default:
		call = effect.Call{Action: effect.Foreign, Tool: tool}
		if server, name, ok := splitMCP(tool); ok && name != "" {
			call = effect.Call{Action: effect.MCP, Server: effect.Server{Name: server}, Tool: name}
		} else if name := currentName(tool); (among(name, freeTools) || among(name, askedTools)) && in.text("isolation") != "remote" ||
			name == "ExitWorktree" && in.text("action") == "keep" {
			call.Action = effect.Inert
		}
	}
	call.Dir = cwd
	return call, err
}

// searched returns where a search starts. An absolute pattern of Glob brings its own folder.
func (in toolInput) searched(tool string) string {
	if pattern := in.text("pattern"); tool == "Glob" && path.IsAbs(pattern) {
		return patternFolder(pattern)
	}
	return cmp.Or(in.text("path"), ".")
}

func (in toolInput) editedText(key string) string {
	var edits []toolInput
	if json.Unmarshal(in["edits"], &edits) != nil {
		return ""
	}
	texts := make([]string, len(edits))
	for i, edit := range edits {
		texts[i] = edit.text(key)
	}
	return strings.Join(texts, "\n")
}
