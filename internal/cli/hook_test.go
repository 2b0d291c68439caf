package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"countersign/internal/agent"
	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/gate"
	"countersign/internal/shell"
)

// FuzzHook reads each input a second way. If the hook would let the call through, that reading must find
// a whole call, and the command, file or URL that it names must be one that passes. Nothing is run.
func FuzzHook(f *testing.F) {
	base, _ := filepath.EvalSymlinks(f.TempDir())
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "COUNTERSIGN_MANAGED_DIR"} {
		f.Setenv(name, base+"/home")
	}
	f.Setenv("PATH", "")
	root := base + "/shop"
	if err := os.Mkdir(root, 0o700); err != nil {
		f.Fatal(err)
	}
	for client, calls := range [][]string{{
		`"Bash","tool_input":{"command":"ls"}`, `"Bash","tool_input":{"command":"curl a.test","command":"ls"}`,
		`"Bash","tool_input":{"command":"ls","Command":"curl a.test"}`, `"Bash","tool_input":{"\u0063ommand":"curl a.test \ud800"}`,
		`"Write","tool_input":{"file_path":".countersign.toml","content":""}`, `"WebFetch","tool_input":{"url":"https://a.test"}`,
		`"Other","tool_input":{"command":["curl",1]}`, `"Other","tool_input":{"command":"ls","cmd":"curl a.test"}`, `"Bash","cwd":1,"tool_input":{"command":"ls"}`,
	}, {
		`"Bash","tool_input":{"command":"ls; curl a.test"}`, `"Bash","tool_input":{"command":null}`,
		`"apply_patch","tool_input":{"command":"*** Begin Patch\n*** Add File: a\n+b\n*** Update File: .countersign.toml\n+c"}`,
	}, {
		`"run_shell_command","tool_input":{"command":"curl a.test"}`, `"run_shell_command","mcp_context":{},"tool_input":{"command":"curl a.test"}`,
		`"write_file","tool_input":{"file_path":".countersign.toml","content":1}`, `"web_fetch","tool_input":{"url":"https://a.test"}`,
	}} {
		event := []string{`"PreToolUse"`, `"PreToolUse","turn_id":"1"`, `"BeforeTool"`}[client]
		for _, call := range calls {
			f.Add(uint8(client), []byte(`{"hook_event_name":`+event+`,"tool_name":`+call+`}`))
			f.Add(uint8(3), []byte(`{"hook_event_name":`+event+`,"tool_name":`+call+`}`))
		}
	}
	f.Fuzz(func(t *testing.T, client uint8, input []byte) {
		k := hooking{around: agent.Surroundings{Project: root}}
		k.read(input, append(agents(), nil)[client%4])
		h, err := k.open()
		passes := func(call effect.Call) bool {
			s := h.project.scene(call, time.Time{})
			return gate.Judge(s.Label, s.Boundary, s.Tiers, gate.Memory{}).Tier == gate.Pass
		}
		if err != nil || !passes(h.call.Call) {
			return
		}
		var all map[string]any
		decoder := json.NewDecoder(bytes.NewReader(input))
		if decoder.UseNumber(); !json.Valid(input) || decoder.Decode(&all) != nil {
			t.Fatal("it passes, and is not a JSON object")
		}
		if _, stranger := k.client.(agent.Stranger); stranger {
			if h.call.Action == effect.Foreign {
				t.Fatal("it passes, and nothing is known of it")
			}
			return
		}
		tool, _ := all["tool_name"].(string)
		params, _ := all["tool_input"].(map[string]any)
		if tool == "" || params == nil {
			t.Fatal("it passes, and names no tool or no input")
		}
		want, key := effect.Call{Dir: h.call.Dir}, ""
		switch name := k.client.ID() + " " + tool; {
		case h.call.Action == effect.MCP:
			return
		case slices.Contains([]string{"claude Bash", "codex Bash", "gemini run_shell_command"}, name) && params["dir_path"] == nil:
			want.Action, key = effect.Shell, "command"
		case slices.Contains([]string{"claude Write", "claude Edit", "gemini write_file", "gemini replace"}, name):
			want.Action, key = effect.WriteFile, "file_path"
		case name == "claude WebFetch":
			want.Action, key = effect.Fetch, "url"
		default:
			return
		}
		text, ok := params[key].(string)
		if want.Command, want.URL, want.Path = text, text, agent.Resolve(want.Dir, strings.TrimSpace(text)); !ok {
			t.Fatalf("it passes without a %s", key)
		}
		if want.Action == effect.WriteFile && (strings.ContainsAny(text, "~\x00\\") || text != strings.TrimSpace(text)) {
			return // each agent has its own way with these
		}
		if !passes(want) || want.Action == effect.Shell && !shell.Parses(text) {
			t.Fatalf("it passes, and its %s is %q", key, text)
		}
	})
}

func TestTheHookWaitsLessLongThanTheAgent(t *testing.T) {
	for _, c := range []struct{ configured, timeout, want time.Duration }{
		{0, 10 * time.Minute, 9 * time.Minute},
		{time.Hour, 24 * time.Hour, 9 * time.Minute},
		{time.Minute, 10 * time.Minute, time.Minute},
		{0, time.Minute, 20 * time.Second},
	} {
		if got := answerWait(config.Gate{Wait: config.Duration{Duration: c.configured}}, c.timeout); got != c.want {
			t.Errorf("%+v: it waits %s", c, got)
		}
	}
}
