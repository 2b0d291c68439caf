package codex

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/jsonedit"
)

const (
	dialogServer = "countersign"
	// mark ends the header of each table that init adds, and only those are taken out again. The agent
	// keeps comments when it rewrites the file, but may put its own tables between ours.
	mark = " # from countersign init"
	// sparePlaces is how many hooks can be put before ours. The agent's trust goes by a hook's place in the list.
	sparePlaces = 3
	// dialogVariables are those that the dialog needs. The agent gives a server few others.
	dialogVariables = `["XDG_CONFIG_HOME", "XDG_STATE_HOME", "COUNTERSIGN_RUN", "COUNTERSIGN_CONFINED"]`
)

// hookCommand is for the user's own shell, whichever that is. A shell takes an empty file for a script
// that succeeds. A hook starts in the session's folder, which its payload doesn't name.
func hookCommand(program string) string {
	return fmt.Sprintf("test -s %s && exec %[1]s hook --agent codex --project .; echo '%sconfig.toml, usually in ~/.codex, with the other tables that name countersign.' >&2; exit 2", agent.Quote(program), agent.Recovery)
}

// handler is the hook's entry. Without onFailure, the call runs after a crash, a kill or a time-out.
func handler(program string) map[string]any {
	return map[string]any{"type": "command", "command": hookCommand(program), "timeout": int64(agent.HookTimeout.Seconds()), "onFailure": "block"}
}

// encode returns JSON with sorted keys. For a string or a number, that is TOML too.
func encode(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // all that it is given has a JSON form
	return strings.TrimSuffix(text.String(), "\n")
}

func handlerPairs(program string) (pairs []string) {
	h := handler(program)
	for _, key := range slices.Sorted(maps.Keys(h)) {
		pairs = append(pairs, key+" = "+encode(h[key]))
	}
	return pairs
}

func dialogPairs(program string) []string {
	return []string{"command = " + encode(program), `args = ["dialog", "--agent", "codex"]`, "env_vars = " + dialogVariables}
}

// trustedHash is what the agent stores when a person trusts the hook. Until then it skips the hook, in silence.
func trustedHash(program string) string {
	h := handler(program)
	h["async"] = false
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(encode(map[string]any{"event_name": "pre_tool_use", "hooks": []any{h}}))))
}

// stateKeys returns the names that the agent has for a hook in the user's file. It follows links in
// the folder's path only if CODEX_HOME gave it.
func stateKeys(group, hook int) []string {
	key := func(folder string) string {
		return fmt.Sprintf("%s/config.toml:pre_tool_use:%d:%d", folder, group, hook)
	}
	return slices.Compact([]string{key(userFolder()), key(boundary.RealPath(userFolder()))})
}

// Files implements agent.Setup.
func (Agent) Files(self string) []agent.File {
	return []agent.File{{
		Path: userFolder() + "/config.toml", Detail: hookCommand(self),
		What: "the PreToolUse hook for all tools, the agent's trust in it, and the MCP server that shows held calls",
		Add: func(text []byte, v jsonedit.Vacancy) ([]byte, jsonedit.Vacancy, error) {
			text, err := addWiring(text, self)
			return text, v, err
		},
		Remove: func(text []byte, _ jsonedit.Vacancy) ([]byte, error) { return removeWiring(text) },
	}}
}

// addWiring starts each new line with its line break, so that taking it out leaves the text as it was.
func addWiring(text []byte, self string) ([]byte, error) {
	c, err := parseConfig(text)
	if err != nil {
		return nil, err
	}
	if w := c.wiring(self); w.Hook == hookCommand(self) && len(w.Findings) == 1 {
		return text, nil
	}
	if text, err = removeWiring(text); err != nil {
		return nil, err
	}
	c, _ = parseConfig(text) // removeWiring has tried it
	var lines []string
	table := func(header string, pairs ...string) { lines = append(append(lines, "", header+mark), pairs...) }
	table("[mcp_servers."+dialogServer+"]", dialogPairs(self)...)
	table("[[hooks.PreToolUse]]")
	table("[[hooks.PreToolUse.hooks]]", handlerPairs(self)...)
	for later := range 1 + sparePlaces {
		for _, key := range stateKeys(len(c.Hooks.PreToolUse)+later, 0) {
			header := "[hooks.state." + encode(key) + "]"
			text = removeTables(text, regexp.QuoteMeta(header), stateKey) // it is left from a hook that is gone
			table(header, "trusted_hash = "+encode(trustedHash(self)))
		}
	}
	newline := "\n"
	if bytes.Contains(text, []byte("\r\n")) {
		newline = "\r\n"
	}
	at := len(bytes.TrimRight(text, "\r\n"))
	text = slices.Concat(text[:at], []byte(newline+strings.Join(lines, newline)), text[at:])
	if _, err := parseConfig(text); err != nil {
		return nil, fmt.Errorf("the gate's tables don't fit in it; write hooks and mcp_servers as [tables], not inline, "+
			"and call no other server %s", dialogServer)
	}
	return text, nil
}

func removeWiring(text []byte) ([]byte, error) {
	if !bytes.Contains(text, []byte(mark)) {
		return text, nil
	}
	text = removeTables(text, `\[(?:mcp_servers|\[hooks)\.[^\r\n]*\]`+mark, anyKey)
	// These tables end the file, so a line that the user has appended to it follows one of them.
	text = removeTables(text, `\[hooks\.state\.[^\r\n]*\]`+mark, stateKey)
	if _, err := parseConfig(text); err != nil {
		return nil, fmt.Errorf("without the gate's tables it isn't valid: %w", err)
	}
	return text, nil
}

// Patterns for the start of a line in a table.
const (
	stateKey = `(?:trusted_hash|enabled)[ \t]*=`
	anyKey   = `[\w"'\]]` // or a line of a long list
)

// removeTables takes out each table with that header, as far as its lines start with key, and the
// blank line before it. Comments after the last of those stay.
func removeTables(text []byte, header, key string) []byte {
	const (
		newline = `(?:\r?\n)`
		comment = newline + `[ \t]*(?:#[^\r\n]*)?` // or a blank line
	)
	pair := newline + `[ \t]*` + key + `[^\r\n]*`
	return regexp.MustCompile(`(?:\A|`+newline+`{1,2})`+header+`(?:(?:`+comment+`)*`+pair+`)*`).ReplaceAll(text, nil)
}

// Probe implements agent.Setup.
func (Agent) Probe(dir, command string) (input []byte, env []string) {
	return agent.ShellPayload(preToolUse, "Bash", dir, command), nil
}

// wiredHook is a hook with exactly the gate's command line, whatever program that names.
type wiredHook struct {
	program string
	keys    []string
	intact  bool
}

func (c config) wiredHooks() (found []wiredHook) {
	for i, group := range c.Hooks.PreToolUse {
		for j, h := range group.Hooks {
			command, _ := h["command"].(string)
			if program, ok := agent.Program(command, hookCommand); ok {
				found = append(found, wiredHook{program, stateKeys(i, j), group.Matcher == nil && encode(h) == encode(handler(program))})
			}
		}
	}
	return found
}

// wiring looks at the user's file alone.
func (c config) wiring(self string) (w agent.Wiring) {
	for _, h := range c.wiredHooks() {
		if !w.CheckHook(c.file, h.program, self, h.intact) {
			continue
		}
		switch {
		case c.disables(h):
			w.Add(agent.Broken, "disabled", c.file, "hooks.state turns the hook off", agent.RunInit)
		case slices.ContainsFunc(h.keys, func(key string) bool { return c.Hooks.State[key].Hash != trustedHash(h.program) }):
			w.Add(agent.Broken, "trust", c.file, "the agent doesn't trust the hook, and so skips it, as can happen when hooks before it are added or removed", agent.RunInit)
		default:
			w.Hook = hookCommand(h.program)
			w.Add(agent.Fine, "wiring", c.file, "the hook is wired for all tools, and trusted", "")
		}
	}
	if len(w.Findings) == 0 {
		w.Add(agent.Broken, agent.Unwired, c.file, "the user's config.toml doesn't have the gate's hook", agent.RunInit)
	}
	if s := c.Servers[dialogServer]; !off(s.Enabled) && agent.SameProgram(s.Command, self) && slices.Equal(s.Args, []string{"dialog", "--agent", "codex"}) {
		w.Dialog = append([]string{s.Command}, s.Args...)
	} else {
		w.Add(agent.Warning, "dialog", c.file, "the dialog is not among the agent's MCP servers, so held calls wait for `countersign review`", agent.RunInit)
	}
	return w
}

func (c config) disables(h wiredHook) bool {
	return slices.ContainsFunc(h.keys, func(key string) bool { return off(c.Hooks.State[key].Enabled) })
}

// Inspect implements agent.Setup. It takes the project to be trusted, which is the worse case.
func (Agent) Inspect(self, dir string) (agent.Wiring, error) {
	w := readConfig(userFolder() + "/config.toml").wiring(self)
	var switchedOff string
	for _, c := range configs(dir) {
		if c.err != nil {
			w.Add(agent.Broken, "settings", c.file, "this file can't be read: "+c.err.Error(), "mend it")
		}
		if c.ManagedOnly && c.managed() {
			w.Add(agent.Broken, "allow_managed_hooks_only", c.file, "allow_managed_hooks_only turns the hook off", "have an administrator put the hook in that file")
		}
		if setting := cmp.Or(c.Features.Hooks, c.Features.Old); off(setting) {
			switchedOff = c.file
		} else if setting != nil {
			switchedOff = ""
		}
	}
	if switchedOff != "" {
		w.Add(agent.Broken, "features.hooks", switchedOff, "features.hooks = false turns the hook off", "remove it")
	}
	w.CheckEnvFile(userFolder()+"/.env", func(name string) bool { return name == "SHELL" })
	return w, nil
}
