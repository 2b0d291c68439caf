package claude

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/policy"
	"countersign/internal/wordlist"
)

const (
	// DialogServer is the name under which the dialog is an MCP server.
	DialogServer = "countersign"
	hookTimeout  = 600 // seconds; the hook gives up before then
	hookRecovery = agent.Recovery + "settings.json."
)

// HookHandler is the gate's entry in a list of PreToolUse hooks.
type HookHandler struct {
	Type      string `json:"type"`
	Command   string `json:"command"`
	Timeout   int    `json:"timeout"`
	OnFailure string `json:"onFailure"` // without it, the call runs if the hook's shell is killed
}

// GateHook returns the hook that runs the program self.
func GateHook(self string) HookHandler {
	return HookHandler{"command", hookCommand(self), hookTimeout, "block"}
}

// hookCommand checks for an empty file, as a failed download leaves: a shell takes that for a script that succeeds.
func hookCommand(program string) string {
	return fmt.Sprintf("%s hook && [ -s %[1]s ] || { [ $? = 2 ] || echo '%s' >&2; exit 2; }", agent.Quote(program), hookRecovery)
}

func hookList() agent.HookList { return agent.HookList{Event: preToolUse, Command: hookCommand} }

// ServerEntry is the dialog's entry among MCP servers.
type ServerEntry struct {
	Type    string   `json:"type"`
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

// GateDialog returns the server that runs the program self, with no wrapper: it finds its calls by its parent.
func GateDialog(self string) ServerEntry { return ServerEntry{"stdio", self, []string{"dialog"}} }

// wiredHook is a hook with exactly the gate's command line, whatever program that names.
type wiredHook struct {
	program        string
	group, handler node
}

func wiredHooks(settings node) (found []wiredHook) {
	for _, group := range settings.get("hooks", preToolUse).items() {
		for _, handler := range group.get("hooks").items() {
			if program, ok := agent.Program(handler.get("command").text(), hookCommand); ok {
				found = append(found, wiredHook{program, group, handler})
			}
		}
	}
	return found
}

// faults returns the ways in which the hook differs from what init writes, each of which lets calls by.
func (h wiredHook) faults(self string) (faults []agent.Finding) {
	add := func(name, format string, args ...any) {
		faults = append(faults, finding(agent.Broken, name, h.handler.get("command").rule(""), fmt.Sprintf(format, args...), agent.RunInit))
	}
	if fault := agent.NotSelf(h.program, self); fault != "" {
		add("binary", "%s", fault)
	}
	if matcher := h.group.get("matcher"); matcher.present() && (matcher.kind() != '"' || matcher.text() != "" && matcher.text() != "*") {
		add("matcher", "the hook's matcher is %q, so other tools go by it", matcher.text())
	}
	if timeout := h.handler.get("timeout"); timeout.present() && timeout.number() < hookTimeout {
		add("timeout", "the hook's timeout is under %d seconds, so the agent would stop it while a call is held", hookTimeout)
	}
	if h.handler.get("type").text() != "command" || h.handler.get("onFailure").text() != "block" {
		add("hook", `the hook lacks "type": "command" or "onFailure": "block", so a call can run without its say`)
	}
	for key, value := range h.handler.members {
		if !wordlist.Has("type command timeout onFailure", key) && (key != "statusMessage" || value.kind() != '"') {
			add("hook", "the hook has %q, which may change when or how it runs", key)
		}
	}
	return faults
}

func finding(level agent.Level, name string, at policy.Rule, what, fix string) agent.Finding {
	return agent.Finding{Level: level, Name: name, What: what, Fix: fix, File: at.File, Line: at.Line}
}

// Gated reports, without running anything, whether the program self is wired as the hook for all tools,
// with nothing in the settings that turns it off or answers for the user. Whether the gate's own config
// is watch-only is for the caller to ask. Ours are the rules of the policy's Hooks that only run self.
func (s *Settings) Gated(self string) (ok bool, ours []policy.Rule) {
	w, ours := s.wiring(self)
	return !slices.ContainsFunc(w.Findings, func(f agent.Finding) bool { return f.Level == agent.Broken }), ours
}

func (s *Settings) wiring(self string) (w agent.Wiring, ours []policy.Rule) {
	var faults []agent.Finding
	for _, l := range s.layers {
		for _, h := range wiredHooks(l.node) {
			command := h.handler.get("command")
			if agent.SameProgram(h.program, self) && !h.handler.get("args").present() {
				ours = append(ours, command.rule(preToolUse+" hook: "+command.text()))
			}
			if bad := append(h.faults(self), s.switchedOff(l.scope)...); len(bad) > 0 {
				faults = append(faults, bad...)
			} else if w.Hook == "" {
				w.Hook = command.text()
				w.Findings = append(w.Findings, finding(agent.Fine, "wiring", command.rule(""), "the hook is wired for all tools", ""))
			}
		}
	}
	if w.Hook == "" && len(faults) == 0 {
		faults = append(s.switchedOff(userScope), agent.Finding{
			Level: agent.Broken, Name: agent.Unwired, What: "no settings file that the agent accepts has the gate's hook", Fix: agent.RunInit,
		})
	}
	for _, f := range faults {
		if w.Hook != "" { // one sound hook is a gate, whatever a second does
			f.Level = agent.Warning
		}
		w.Findings = append(w.Findings, f)
	}
	w.Findings = append(w.Findings, s.hindrances()...)

	fault := agent.Finding{Level: agent.Warning, Name: "dialog", Fix: agent.RunInit}
	switch server := s.server(DialogServer); {
	case server == nil:
		fault.What = "the dialog is not among the agent's MCP servers"
	case server.off:
		fault.What, fault.Fix = "the dialog's MCP server is turned off", "enable it with /mcp, or allow it in allowedMcpServers and deniedMcpServers"
	case !isDialog(server.config, self):
		fault = finding(agent.Warning, "dialog", server.config.rule(""), "the MCP server called countersign is not this program's dialog", "remove it, and "+fault.Fix)
	default:
		command := server.config.get("command")
		w.Dialog = []string{command.text(), "dialog"}
		return w, append(ours, command.rule("MCP server "+server.Name+": "+server.Launch))
	}
	fault.What += ", so held calls wait for `countersign review`"
	w.Findings = append(w.Findings, fault)
	return w, ours
}

func isDialog(config node, self string) bool {
	for key, value := range config.members {
		for range value.members { // such as variables in "env"
			return false
		}
		if !wordlist.Has("type command args env", key) {
			return false
		}
	}
	program := config.get("command").text()
	return cmp.Or(config.get("type").text(), "stdio") == "stdio" && slices.Equal(config.get("args").texts(), []string{"dialog"}) &&
		path.IsAbs(program) && agent.SameProgram(program, self)
}

// switchedOff names the setting that turns off a scope's hooks, if one does.
func (s *Settings) switchedOff(from scope) []agent.Finding {
	if s.hooksRun(from) {
		return nil
	}
	key, fix := "disableAllHooks", "remove it"
	at := s.setting(userScope, key)
	if !at.isTrue() {
		key, fix = "allowManagedHooksOnly", "have an administrator put the hook in the managed settings"
		at = s.setting(managedScope, key)
	}
	return []agent.Finding{finding(agent.Broken, key, at.rule(""), key+" turns the hook off", fix)}
}

// hindrances returns what gets round a hook that is soundly wired.
func (s *Settings) hindrances() (found []agent.Finding) {
	const moving = "CLAUDE_CONFIG_DIR CLAUDE_PROJECT_DIR CLAUDE_CODE_SIMPLE CLAUDE_CODE_SAFE_MODE CLAUDE_CODE_SHELL_PREFIX"
	for _, l := range s.layers {
		for name, value := range l.get("env").members {
			if wordlist.Has(moving, name) || agent.Steers(name) {
				found = append(found, finding(agent.Broken, "env", value.rule(""),
					"env."+name+" changes how the hook runs, or where it finds its config and state", `remove it from "env"`))
			}
		}
	}
	for _, hook := range s.hooks {
		if event, _, _ := strings.Cut(hook.Rule.Text, " hook: "); event == "Elicitation" || event == "ElicitationResult" {
			found = append(found, finding(agent.Broken, "elicitation", hook.Rule, "an "+event+" hook can answer the dialog in your place", "remove that hook"))
		}
	}
	for _, source := range s.sources {
		if source.Status == "skipped" {
			found = append(found, finding(agent.Warning, "settings", policy.Rule{File: source.Name, Line: source.Line},
				"the agent skips this whole file, with any hook in it: "+source.Detail, "mend it"))
		}
	}
	return found
}
