package claude

import (
	"bytes"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"countersign/internal/policy"
	"countersign/internal/safe"
	"countersign/internal/wordlist"
)

// deciding are the settings that bear on what runs unasked. No other is copied, since many name a
// command to run or hold a secret.
const deciding = "permissions sandbox disableAutoMode useAutoModeDuringPlan skillOverrides disableAllHooks " +
	"allowManagedHooksOnly allowManagedPermissionRulesOnly"

// StandIn is a copy of a policy that is safe to run: the rules of every scope, less their credentials,
// and none of the commands, servers, variables or prompts that go with them.
type StandIn struct {
	Files map[string]string // by the path that the agent reads each from
	Flag  string            // the value for the agent's --settings, if it has one
}

// StandIn copies the policy that steps will meet. The hooks that are keys of hooks stay, each with the
// command given there in place of its own. mark is put in every settings file, where it has no effect.
func (s *Settings) StandIn(steps []policy.Step, hooks map[policy.Rule]string, mark string) StandIn {
	out := StandIn{Files: map[string]string{}}
	for _, l := range s.layers {
		kept := map[string]any{"skipWebFetchPreflight": true, "standIn": mark, "hooks": s.standInHooks(l.get("hooks"), hooks)}
		for key := range strings.FieldsSeq(deciding) {
			if value := l.get(key); value.present() {
				kept[key] = redacted(value)
			}
		}
		name, text := l.doc.name, marshal(kept)
		if l.scope == flagScope {
			out.Flag = name
		} else if rest, ok := strings.CutPrefix(name, s.managedDir+"/"); ok && l.scope == managedScope {
			name = path.Join(systemManagedDir(), rest)
		}
		out.Files[name] = text
	}
	for _, e := range s.extensions {
		if slices.ContainsFunc(steps, func(step policy.Step) bool { return bytes.Equal(step.Input, e.unlock.Step.Input) }) {
			name, text := s.standInExtension(e)
			out.Files[name] = text
		}
	}
	return out
}

// ConfigEnv returns the variable that leads the agent to the user's settings, if they aren't in the usual place.
func (s *Settings) ConfigEnv() []string {
	if s.configDir == under(s.home, ".claude") {
		return nil
	}
	return []string{"CLAUDE_CONFIG_DIR=" + s.configDir}
}

// StateFile returns where the agent keeps what it knows of projects.
func (s *Settings) StateFile() string { return s.stateFile }

func redacted(n node) any {
	switch n.kind() {
	case '"':
		text, _ := safe.Redact(n.text())
		return text
	case '[':
		items := []any{}
		for _, item := range n.items() {
			items = append(items, redacted(item))
		}
		return items
	case '{':
		members := map[string]any{}
		for key, value := range n.members {
			if !wordlist.Has("ripgrep bwrapPath socatPath", key) { // programs that the sandbox would start
				members[key] = redacted(value)
			}
		}
		return members
	}
	return json.RawMessage(n.value.Pack())
}

type standInHandler struct {
	Type    string `json:"type"`
	Command string `json:"command"`
}

type standInGroup struct {
	Matcher string           `json:"matcher,omitempty"`
	Hooks   []standInHandler `json:"hooks"`
}

func (s *Settings) standInHooks(events node, commands map[policy.Rule]string) map[string][]standInGroup {
	kept := map[string][]standInGroup{}
	for event, groups := range events.members {
		for _, g := range groups.items() {
			for _, n := range g.get("hooks").items() {
				if hook, ok := s.handler(event, n, ""); ok && commands[hook.Rule] != "" {
					kept[event] = append(kept[event], standInGroup{g.get("matcher").text(), []standInHandler{{"command", commands[hook.Rule]}}})
				}
			}
		}
	}
	return kept
}

// standInExtension keeps what a skill or subagent grants. Its text goes, since that can run commands.
func (s *Settings) standInExtension(e *extension) (file, text string) {
	var tools []string
	for _, r := range e.allow.rules {
		shown, _ := safe.Redact(r.Text)
		tools = append(tools, shown)
	}
	file, text = path.Join(s.configDir, "commands", strings.ReplaceAll(e.name, ":", "/")+".md"), "allowed-tools: "+marshal(tools)
	if e.tool == "Agent" {
		file, text = path.Join(s.configDir, "agents", path.Base(e.name)+".md"), "name: "+marshal(e.name)
		if e.mode != "" {
			text += "\npermissionMode: " + e.mode
		}
	}
	return file, "---\ndescription: A stand-in\n" + text + "\n---\nContinue.\n"
}

// Restage returns a step for a project whose files hold other text. An edit quotes the text that it
// replaces, which would bring the real file along.
func Restage(step policy.Step, files map[string]string) policy.Step {
	var args toolArgs
	if step.Tool != "Edit" || json.Unmarshal(step.Input, &args) != nil {
		return step
	}
	args.Old = new(files[args.File])
	return args.step(step.Tool)
}

func marshal(value any) string {
	var text strings.Builder
	out := json.NewEncoder(&text)
	out.SetEscapeHTML(false)
	_ = out.Encode(value) // it came from JSON
	return strings.TrimSpace(text.String())
}

// CanStandIn reports whether StandIn can keep a hook: one from a settings file, not a plugin's, a server or a status line.
func (s *Settings) CanStandIn(hook policy.Rule) bool {
	return slices.ContainsFunc(s.layers, func(l layer) bool {
		return len(s.standInHooks(l.get("hooks"), map[policy.Rule]string{hook: "true"})) > 0
	})
}
