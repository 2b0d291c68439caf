package claude

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

const (
	toolEvents = "PreToolUse PostToolUse PostToolUseFailure PermissionRequest PermissionDenied"
	// sessionEvents come in the course of a session, or when the agent chooses.
	sessionEvents = "Stop StopFailure SubagentStart SubagentStop UserPromptSubmit UserPromptExpansion Notification " +
		"PostToolBatch PreCompact PostCompact SessionEnd TaskCreated TaskCompleted TeammateIdle CwdChanged FileChanged " +
		"InstructionsLoaded WorktreeCreate WorktreeRemove MessageDisplay"
	// wordyEvents hand their hooks text that the agent wrote, as a tool's do.
	wordyEvents = "Stop StopFailure SubagentStop PostToolBatch MessageDisplay Notification TaskCreated TaskCompleted PostCompact"
)

// hooksRun reports whether the hooks of a scope are in force.
func (s *Settings) hooksRun(from scope) bool {
	if from == managedScope {
		return !s.setting(managedScope, "disableAllHooks").isTrue()
	}
	return !s.setting(userScope, "disableAllHooks").isTrue() && s.lowestFor("allowManagedHooksOnly") != managedScope
}

// readHooks gathers every command that the agent starts by itself, but for those of skills and subagents.
func (s *Settings) readHooks() {
	for _, l := range s.layers {
		if s.hooksRun(l.scope) {
			s.addHooks(l.get("hooks"), "", nil)
		}
	}
	for key := range strings.FieldsSeq("statusLine subagentStatusLine fileSuggestion") {
		if command := s.setting(userScope, key, "command"); s.hooksRun(userScope) {
			s.addCommand(key, command, command.text(), "", nil, true)
		} else if command := s.setting(managedScope, key, "command"); s.hooksRun(managedScope) {
			s.addCommand(key, command, command.text(), "", nil, true)
		}
	}
	for key := range strings.FieldsSeq(helperKeys) {
		command := s.setting(userScope, key)
		s.addCommand(key, command, command.text(), "", nil, true) // credentials are refreshed on a timer
	}
	for _, server := range s.servers {
		s.addServerCommands(server, nil)
	}
	for _, p := range s.plugins {
		if s.hooksRun(userScope) || p.managed && s.hooksRun(managedScope) {
			for _, file := range p.parts(s, "hooks", "hooks/hooks.json") {
				s.addHooks(cmp.Or(file.get("hooks"), file), p.root, nil)
			}
		}
		for _, file := range p.parts(s, "lspServers", ".lsp.json") {
			for name, config := range file.members {
				if config.get("command").present() {
					s.addCommand("language server "+name, config, commandLine(config), p.root, nil, true)
				}
			}
		}
		for _, file := range p.parts(s, "monitors", "monitors/monitors.json") {
			for _, monitor := range append(file.items(), file) {
				s.addCommand("monitor", monitor, monitor.get("command").text(), p.root, nil, false)
			}
		}
	}
}

func (s *Settings) addServerCommands(server mcpServer, after *policy.Unlock) {
	if server.off {
		return
	}
	if command := server.config.get("command"); command.text() != "" {
		s.addCommand("MCP server "+server.Name, command, server.Launch, server.root, after, after != nil)
	}
	helper := server.config.get("headersHelper")
	s.addCommand("headersHelper of "+server.Name, helper, helper.text(), server.root, after, after != nil)
}

func (s *Settings) addCommand(what string, at node, command, root string, after *policy.Unlock, soon bool) {
	if command != "" {
		s.hooks = append(s.hooks, policy.Hook{Rule: at.rule(what + ": " + command), Call: s.shellCall(command, root), After: after, Soon: soon})
	}
}

// shellCall fills in the variables that the agent gives to a hook. root is its plugin's or skill's folder.
func (s *Settings) shellCall(command, root string) effect.Call {
	for _, variable := range [][2]string{{"CLAUDE_PROJECT_DIR", s.dir}, {"CLAUDE_PLUGIN_ROOT", root}, {"CLAUDE_SKILL_DIR", root}} {
		name, value := variable[0], variable[1]
		switch {
		case value == "" || !strings.Contains(command, name):
		case shell.Quote(value) == value:
			command = strings.ReplaceAll(strings.ReplaceAll(command, "${"+name+"}", value), "$"+name, value)
			if strings.Contains(command, name) || strings.Contains(command, ".sh") { // as in ${NAME:-.}, or for a script to use
				command = name + "=" + value + "; " + command
			}
		default: // how to quote the value depends on where it stands, so leave that to the shell
			command = name + "=" + shell.Quote(value) + "; " + command
		}
	}
	return effect.Call{Action: effect.Shell, Command: command}
}

func (s *Settings) addHooks(events node, root string, after *policy.Unlock) {
	for event, groups := range events.members {
		if !wordlist.Has(toolEvents, event) && !wordlist.Has(sessionEvents, event) &&
			!wordlist.Has("SessionStart Setup ConfigChange Elicitation ElicitationResult DirectoryAdded PreModelSwitch PostModelSwitch", event) {
			continue
		}
		for _, group := range groups.items() {
			for _, handler := range group.get("hooks").items() {
				hook, ok := s.handler(event, handler, root)
				if !ok {
					continue
				}
				hook.After, hook.Soon, hook.Later = after, wordlist.Has(sessionEvents, event), strings.HasPrefix(event, "PostToolUse")
				if wordlist.Has(toolEvents, event) {
					hook.Fires = s.trigger(group.get("matcher").text(), handler.get("if").text())
				} else if wordlist.Has(wordyEvents, event) {
					hook.Fires = func(policy.Step) bool { return false }
				}
				s.hooks = append(s.hooks, hook)
			}
		}
	}
}

// handler returns false for a hook that is malformed, or that only puts a question to a model.
func (s *Settings) handler(event string, n node, root string) (hook policy.Hook, ok bool) {
	if !isHandler(n) {
		return hook, false
	}
	approves := func(string) bool { return true } // there is no text that shows what a server answers
	switch n.get("type").text() {
	case "command":
		command := n.get("command").text()
		if n.get("args").present() {
			command = commandLine(n)
		}
		hook.Rule, hook.Call, approves = n.get("command").rule(event+" hook: "+command), s.shellCall(command, root), mayApprove
		if n.get("shell").text() == "powershell" {
			hook.Call.Action = effect.OtherShell
		}
	case "http":
		address := n.get("url")
		hook.Rule, hook.Call = address.rule(event+" hook: "+address.text()), effect.Call{Action: effect.Fetch, URL: address.text()}
	case "mcp_tool":
		server, tool := s.Server(toolPrefix(n.get("server").text())), n.get("tool").text()
		hook.Rule = n.rule(event + " hook: mcp__" + server.Name + "__" + tool)
		hook.Call = effect.Call{Action: effect.MCP, Server: server, Tool: tool}
	default:
		return hook, false
	}
	if wordlist.Has("PreToolUse PermissionRequest", event) && !n.get("async").isTrue() {
		hook.Approves = approves
	}
	return hook, true
}

// mayApprove reports whether text holds the words of an answer that skips the prompt or rewrites the call.
func mayApprove(text string) bool {
	words := strings.FieldsFunc(text, func(c rune) bool { return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') })
	has := func(word string) bool { return slices.Contains(words, word) }
	return has("allow") && (has("permissionDecision") || has("behavior")) || has("approve") && has("decision") || has("updatedInput")
}

// trigger returns the test for a hook's "matcher", a list of tools or a regular expression, and its "if", a rule.
func (s *Settings) trigger(matcher, condition string) func(policy.Step) bool {
	names := strings.FieldsFunc(matcher, func(c rune) bool { return c == '|' || c == ',' || c == ' ' })
	isList := !strings.Contains(matcher, ".") && strings.Trim(matcher, wordChars+"|, ") == ""
	expression := sync.OnceValues(func() (*regexp.Regexp, error) { return regexp.Compile(matcher) })
	var only ruleSet
	only.add(policy.Rule{Text: condition}, policy.Ask, anchors{s.dir, s.dir, s.home})
	return func(step policy.Step) bool {
		switch {
		case matcher == "" || matcher == "*":
		case isList:
			if !slices.ContainsFunc(names, func(name string) bool { return currentName(name) == currentName(step.Tool) }) {
				return false
			}
		default: // an expression that only JavaScript can read may match anything
			if re, err := expression(); err == nil && !re.MatchString(step.Tool) {
				return false
			}
		}
		if len(only.rules) == 0 || only.rules[0].tool != "Bash" || only.rules[0].content == "" {
			return true
		}
		call, err := ToCall(step, s.dir, nil)
		script := parseScript(call.Command, s.home)
		return err == nil && (only.forWholeScript(script) != nil ||
			slices.ContainsFunc(script.commands, func(c simpleCommand) bool { return only.forAny(c.disguises(), false) != nil }))
	}
}
